import numpy as np
import pytest

from frugalfed import InputError
from frugalfed.targets.answers import answers_of
from frugalfed.targets.decision import Calibration, Decision, OperatingPoint

CLASSES = ("a", "b", "c")
RAW = np.float32([[0.6, 0.3, 0.1], [0.1, 0.5, 0.4], [0.7, 0.15, 0.15]])
POINT = OperatingPoint(name="c", threshold=0.3, aim="specificity", target=0.9, images=50)
FAVOURS_B = Calibration(temperature=2, offsets=(0, 1, 0), images=50)


def chosen(decision):
    return answers_of(RAW, CLASSES, decision).chosen.tolist()


def test_a_temperature_of_two_takes_square_roots():
    found = answers_of(RAW, CLASSES, Decision(calibration=Calibration(temperature=2)))
    np.testing.assert_allclose(found.probabilities, RAW**0.5 / (RAW**0.5).sum(1)[:, None], 1e-6)


def test_calibrating_changes_an_answer_only_if_asked():
    assert chosen(Decision()) == chosen(Decision().calibrated(FAVOURS_B, None)) == [0, 1, 0]
    assert chosen(Decision().calibrated(FAVOURS_B, None, decide=True)) == [1, 1, 1]


def test_an_operating_point_keeps_its_answers_under_new_probabilities():
    pointed = Decision().with_point(POINT)
    calibrated = pointed.calibrated(FAVOURS_B, None)
    assert answers_of(RAW, CLASSES, calibrated).probabilities[1, 2] < POINT.threshold
    assert chosen(pointed) == chosen(calibrated) == [0, 2, 0]
    answered = answers_of(RAW, CLASSES, pointed, abstain_below=0.65).answered
    assert answered.tolist() == [False, True, True]


def test_a_true_class_mix_moves_the_probabilities_by_bayes_rule_and_no_answer():
    even = Decision(mix=(1 / 3,) * 3)
    assert "equally common" in even.assumption(CLASSES)
    true = even.for_named_mix({"c": 1, "b": 8, "a": 1}, CLASSES)
    found = answers_of(RAW, CLASSES, true)
    np.testing.assert_allclose(found.probabilities[0], np.array([0.6, 2.4, 0.1]) / 3.1, 1e-6)
    assert found.chosen.tolist() == [0, 1, 0]
    assert found.confidence[0] == pytest.approx(0.6 / 3.1)
    assert "a 10%, b 80%, c 10%" in true.assumption(CLASSES)
    back = answers_of(RAW, CLASSES, true.for_mix([1, 1, 1]))
    np.testing.assert_allclose(back.probabilities, RAW, 1e-6)


@pytest.mark.parametrize(
    ("mix", "message"),
    [({"a": 1, "b": 1}, "lacks c"), ({"d": 1}, "no class d"), ({"a": 0}, "above 0")],
)
def test_a_wrong_class_mix_is_refused(mix, message):
    with pytest.raises(InputError, match=message):
        Decision(mix=(0.5, 0.25, 0.25)).for_named_mix(mix, CLASSES)
