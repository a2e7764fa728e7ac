import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from frugalfed.results.evaluation import Evaluation, wilson
from frugalfed.results.metrics import Tally, exact_areas

PROBS = np.array([[0.7, 0.2, 0.1], [0.3, 0.5, 0.2], [0.4, 0.4, 0.2], [0.1, 0.3, 0.6]])
LABELS = np.array([0, 0, 1, 2])


def noisy_scores(count, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count)
    odds = np.exp(3 * (rng.normal(size=(count, 3)) + np.eye(3)[labels]))
    return odds / odds.sum(axis=1, keepdims=True), labels


def test_auc_is_the_mean_of_one_versus_rest_areas():
    assert exact_areas(PROBS, LABELS) == pytest.approx([0.75, 2 / 3, 1])
    assert Evaluation.exact(PROBS, LABELS, "abc").auc.value == pytest.approx(0.8056, abs=5e-5)


def test_figures_agree_with_scikit_learn_when_scores_tie():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 4, (200, 4))
    probs, labels = counts / counts.sum(axis=1, keepdims=True), rng.integers(4, size=200)
    figures = Evaluation.exact(probs, labels, "abcd").headline()
    assert figures["auc"] == pytest.approx(roc_auc_score(labels, probs, multi_class="ovr"))
    assert figures["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(labels, probs.argmax(axis=1))
    )


def test_sites_that_each_hold_one_class_add_up_to_the_pooled_auc():
    probs, labels = noisy_scores(600)
    total = Tally.total([Tally.of(probs[labels == at], labels[labels == at]) for at in range(3)], 3)
    assert total == Tally.of(probs, labels)
    assert total.areas() == pytest.approx(exact_areas(probs, labels), abs=0.003)


def test_sensitivity_and_specificity():
    first = Evaluation.exact(PROBS, LABELS, "abc").per_class["a"]  # predicted: a, b, a, c
    assert (first.sensitivity.value, first.specificity.value) == (1 / 2, 1 / 2)


@pytest.mark.parametrize(("hits", "count"), [(0, 5), (5, 5), (81, 263)])
def test_intervals_agree_with_scipy(hits, count):
    ours, theirs = wilson(hits, count), binomtest(hits, count).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs))


@pytest.mark.system
def test_intervals_cover_the_truth():
    truth = Evaluation.exact(*noisy_scores(100_000), "abc").headline()
    samples = [Evaluation.exact(*noisy_scores(40, seed), "abc") for seed in range(1, 301)]
    for name, value in truth.items():
        figures = [getattr(each, name) for each in samples]
        assert np.mean([each.low <= value <= each.high for each in figures]) > 0.92


def test_a_class_with_no_image_is_left_out():
    figures = Evaluation.exact(PROBS[:3], LABELS[:3], "abc").headline()
    assert figures == pytest.approx({"accuracy": 1 / 3, "balanced_accuracy": 0.25, "auc": 0.5})


def test_no_images_give_no_figures():
    assert set(Evaluation.of(Tally.total([], 3), "abc").headline().values()) == {None}
