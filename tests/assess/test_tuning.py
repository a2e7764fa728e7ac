import numpy as np
import pytest
from scipy.special import softmax

from frugalfed.assess.cases import ScoredCases
from frugalfed.assess.costs import PointCost
from frugalfed.assess.trial import Trial
from frugalfed.assess.tuning import calibrated, with_point
from frugalfed.core.errors import InputError
from frugalfed.targets.answers import answers_of
from frugalfed.targets.decision import Calibration, Decision


def overconfident(counts, seed=0):
    """Its logits are three times what they should be where the classes are equally common."""
    labels = np.repeat(range(3), counts)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 3))
    logits = 1.2 * (noise + 1.2 * np.eye(3)[labels])
    return ScoredCases(softmax(3 * logits, axis=1), labels, np.arange(len(labels)))


def chosen(decision, cases):
    return answers_of(cases.raw, "abc", decision).chosen


@pytest.mark.parametrize("offsets", [(), (0.5, 0, -0.5)])
def test_calibrating_changes_no_answer_even_for_a_class_that_the_images_lack(offsets):
    before = Decision().calibrated(Calibration(temperature=0.8, offsets=offsets), None, decide=True)
    tuned = calibrated(before, overconfident([150, 50, 0]), "abc")
    others = overconfident([300, 300, 300], seed=1)
    assert (chosen(tuned.decision, others) == chosen(before, others)).all()
    old, new = (Trial(others, "abc", each).calibration_error for each in (before, tuned.decision))
    assert old > 0.15
    assert new < 0.06


def test_answers_follow_the_class_mix_only_when_asked_and_never_without_a_class():
    cases = overconfident([240, 30, 30])
    tuned = calibrated(Decision(), cases, "abc", change_answers=True)
    assert np.sum(chosen(tuned.decision, cases) == 0) > np.sum(chosen(Decision(), cases) == 0) + 30
    assert tuned.decision.mix == pytest.approx((0.8, 0.1, 0.1))
    with pytest.raises(InputError, match="none of c"):
        calibrated(Decision(), overconfident([150, 50, 0]), "abc", change_answers=True)


def test_a_threshold_is_judged_on_patients_that_did_not_choose_it():
    """A threshold for nine of the ten falls just below 0.25. Without that image, it is higher."""
    scores = np.array([0.05, 0.25, 0.4, 0.45, *[0.8] * 6, *[0.1] * 17, 0.2, 0.35, 0.35])
    raw = np.c_[1 - scores, np.zeros(30), scores]
    cases = ScoredCases(raw, np.repeat([2, 0], [10, 20]), np.arange(30))
    tuned = with_point(Decision(), cases, "abc", "c", "sensitivity", 0.9)
    assert tuned.decision.point.threshold == pytest.approx(0.225)
    cost = PointCost(cases, "abc", "c", raw.argmax(axis=1), chosen(tuned.decision, cases))
    assert str(cost) == "Missed c goes from 4 to 1 of 10, and false alarms from 0 to 2 of 20."
    assert tuned.chosen[:10].tolist() == [0, 0, *[2] * 8]


def test_a_page_with_an_operating_point_gives_one_accuracy_and_the_points_cost():
    cases = overconfident([200, 60, 40])
    decision = with_point(Decision(), cases, "abc", "c", "sensitivity", 0.95).decision
    accuracy = np.mean(chosen(decision, cases) == cases.labels)
    assert accuracy < np.mean(chosen(Decision(), cases) == cases.labels) - 0.05
    blocks = Trial(cases, "abc", decision).blocks([])
    good, _, cost, sure = (next(blocks) for _ in range(4))
    assert good.lead == f"It is right for {accuracy:.0%} of cases."
    assert sure.lead.endswith(f"and {accuracy:.0%} right.")
    assert " to 2 of 40, and false alarms from " in cost.lead
