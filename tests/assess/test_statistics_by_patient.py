import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from frugalfed.results import curves
from frugalfed.results.by_patient import of_answers
from frugalfed.results.evaluation import Evaluation
from frugalfed.results.metrics import Tally
from frugalfed.results.paired import Paired, changes

TRIALS = 500


def hold_out(seed, patients, one_class=True):
    """Two equally good models. A patient has 1 to 7 images, which share most of their noise."""
    rng = np.random.default_rng(seed)
    whose = np.repeat(range(patients), rng.integers(1, 8, patients))
    drawn = rng.choice(3, patients if one_class else len(whose), p=[0.5, 0.3, 0.2])
    labels, ease = drawn[whose] if one_class else drawn, rng.normal(1.6, 1, patients)[whose, None]

    def model():
        noise = rng.normal(size=(patients, 3))[whose] + 0.5 * rng.normal(size=(len(whose), 3))
        return softmax(ease * np.eye(3)[labels] + noise, axis=1)

    return model(), model(), labels, whose


def figures_of(probs, labels, patients):
    sums = None if patients is None else of_answers(probs.argmax(axis=1), labels, patients, 3)
    scored = Evaluation.of(Tally.of(probs, labels), "abc", by_patient=sums)
    rare = scored.per_class["c"]
    return [scored.accuracy, scored.balanced_accuracy, rare.sensitivity, rare.specificity, rare.auc]


@pytest.mark.system
@pytest.mark.parametrize(("patients", "one_class"), [(25, True), (100, True), (50, False)])
def test_intervals_cover_the_truth_and_equal_models_are_seldom_told_apart(patients, one_class):
    def measured(probs, labels, whose):
        at_90 = curves.sensitivity_at(0.9, probs[:, 2], labels == 2, whose)
        return [*figures_of(probs, labels, whose), at_90]

    probs, _, labels, whose = hold_out(0, 40_000, one_class)
    truth = [each.value for each in measured(probs, labels, whose)]
    covered, naive, apart = [], [], []
    for seed in range(1, TRIALS + 1):
        probs, other, labels, whose = hold_out(seed, patients, one_class)
        pairs = zip(measured(probs, labels, whose), truth, strict=True)
        covered.append([f.low <= true <= f.high if f else np.nan for f, true in pairs])
        alone = figures_of(probs, labels, None)[0]
        naive.append(alone.low <= truth[0] <= alone.high)
        paired = Paired.of(changes(probs.argmax(1), other.argmax(1), labels, whose, 3), "abc")
        apart.append(
            [not f.low <= 0 <= f.high for f in (paired.accuracy, paired.balanced_accuracy)]
        )
    assert min(np.nanmean(covered, axis=0)) >= 0.93
    assert max(np.mean(apart, axis=0)) <= 0.07
    assert np.mean(naive) < 0.9  # so the patients do matter here


def test_pairing_finds_a_gain_that_separate_intervals_hide():
    labels, before = np.zeros(200, int), np.repeat([0, 1], [120, 80])
    after = np.repeat([0, 1], [132, 68])
    gain = Paired.of(changes(after, before, labels, np.arange(200), 2), "ab").accuracy
    # (13 - 1) / 202, less and plus 1.96 * sqrt((14 / 202 - (12 / 202)²) / 202)
    assert (gain.value, gain.low, gain.high) == pytest.approx((0.06, 0.0240, 0.0948), abs=1e-4)


def test_one_image_a_patient_changes_no_interval():
    probs, _, labels, _ = hold_out(1, 30)
    assert figures_of(probs, labels, np.arange(len(labels))) == figures_of(probs, labels, None)


def test_curves_and_thresholds_agree_with_scikit_learn_when_scores_tie():
    probs, _, labels, whose = hold_out(2, 80)
    scores, own = probs[:, 2].round(2), labels == 2
    curve = curves.Curve.of(scores, own)
    precision, recall, _ = precision_recall_curve(own, scores)
    assert curve.precision == pytest.approx(precision[::-1])
    assert curve.sensitivity == pytest.approx(recall[::-1])
    assert curve.average_precision == pytest.approx(average_precision_score(own, scores))
    false, true, _ = roc_curve(own, scores, drop_intermediate=False)
    for target in (0.5, 0.9, 0.95):
        best = true[1 - false >= target].max()
        found = scores >= curve.threshold(curve.best("specificity", target))
        assert found[own].mean() == best
        assert 1 - found[~own].mean() >= target
        assert curves.sensitivity_at(target, scores, own, whose).value == best
        found = scores >= curve.threshold(curve.best("sensitivity", target))
        assert found[own].mean() >= target
        assert found[~own].mean() == false[true >= target].min()


def test_calibration_undoes_a_temperature_and_a_prior():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)  # drawn from their softmax
    overconfident = softmax(3 * (logits - [1, 0, -1]), axis=1)
    temperature, offsets = curves.fit_calibration(overconfident, labels, with_offsets=True)
    assert (temperature, *offsets) == pytest.approx((3, 1, 0, -1), abs=0.15)
    before, after = (
        curves.calibration_error(each.max(axis=1), each.argmax(axis=1) == labels)
        for each in (overconfident, softmax(np.log(overconfident) / temperature + offsets, axis=1))
    )
    assert before > 0.15
    assert after < 0.02
