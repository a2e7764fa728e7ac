import numpy as np
import pytest

from frugalfed import InputError
from frugalfed.targets.answers import answers_of
from frugalfed.targets.decision import Calibration, Decision, OperatingPoint
from frugalfed.targets.target import FINDINGS

NAMES = ("a", "b")
RAW = np.float32([[0.8, 0.4], [0.2, 0.1], [0.6, 0.9]])
RARE = Decision.of_balanced_findings([0.2, 0.5])


def answers(decision, abstain_below=0):
    return answers_of(RAW, NAMES, decision, abstain_below, FINDINGS)


def point(name, threshold):
    return OperatingPoint(name=name, threshold=threshold, aim="sensitivity", target=0.9, images=9)


def test_a_rare_finding_shows_its_risk_and_is_answered_from_its_prevalence_on():
    found = answers(RARE)
    np.testing.assert_allclose(found.probabilities[0], [0.5, 0.4], 1e-6)  # odds of 4 times 1/4
    assert found.chosen.tolist() == [[1, 0], [0, 0], [1, 1]]
    assert RARE.thresholds(NAMES) == pytest.approx({"a": 0.2, "b": 0.5})
    assert RARE.rule(NAMES, findings=True).endswith("a 0.2, b 0.5")


def test_each_finding_keeps_its_own_point_under_new_probabilities():
    pointed = RARE.with_finding_point(point("b", 0.3)).with_finding_point(point("a", 0.4))
    assert pointed.thresholds(NAMES) == pytest.approx({"a": 0.4, "b": 0.3})
    other = pointed.calibrated(Calibration(temperature=(3, 0.5), offsets=(1, -2)), None)
    other = Decision.model_validate_json(other.model_dump_json())
    for decision in (pointed, other):
        found = answers(decision)
        assert found.chosen.tolist() == [[1, 1], [0, 0], [0, 1]]
        reached = found.probabilities >= [*decision.thresholds(NAMES).values()]
        assert (found.chosen == reached).all()


def test_a_case_is_left_to_a_person_unless_a_point_found_something():
    assert answers(RARE, 0.7).answered.tolist() == [False, True, False]
    pointed = RARE.with_finding_point(point("b", 0.8))
    assert answers(pointed, 0.7).answered.tolist() == [False, True, True]


def test_a_true_prevalence_moves_one_findings_probabilities_and_no_answer():
    true = RARE.for_named_mix({"b": 0.1}, NAMES)
    np.testing.assert_allclose(answers(true).probabilities[2], [3 / 11, 0.5], 1e-6)
    assert (answers(true).chosen == answers(RARE).chosen).all()
    assert "a 20%, b 10%" in true.assumption(NAMES)
    with pytest.raises(InputError, match="b=5%"):
        RARE.for_named_mix({"b": 10}, NAMES)


def test_a_decision_of_one_class_is_hashed_as_it_always_was():
    decision = Decision(calibration=Calibration(temperature=2), mix=(0.5, 0.5))
    stored = '{"calibration":{"temperature":2.0},"mix":[0.5,0.5]}'
    assert decision.model_dump_json(exclude_defaults=True) == stored
