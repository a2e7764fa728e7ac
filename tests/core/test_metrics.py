import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from frugalfed.core.metrics import Tally

PROBS = np.array([[0.7, 0.2, 0.1], [0.3, 0.5, 0.2], [0.4, 0.4, 0.2], [0.1, 0.3, 0.6]])
LABELS = np.array([0, 0, 1, 2])


def test_auc_is_the_mean_of_one_versus_rest_areas():
    tally = Tally.of(PROBS, LABELS)
    assert np.divide(tally.ranked_pairs, tally.pairs) == pytest.approx([0.75, 2 / 3, 1])
    assert tally.figures()["auc"] == pytest.approx(0.8056, abs=5e-5)


def test_figures_agree_with_scikit_learn_when_scores_tie():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 4, (200, 4))
    probs, labels = counts / counts.sum(axis=1, keepdims=True), rng.integers(4, size=200)
    figures = Tally.of(probs, labels).figures()
    assert figures["auc"] == pytest.approx(roc_auc_score(labels, probs, multi_class="ovr"))
    assert figures["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(labels, probs.argmax(axis=1))
    )


def test_a_class_with_no_image_is_left_out():
    figures = Tally.of(PROBS[:3], LABELS[:3]).figures()
    assert figures == pytest.approx({"accuracy": 1 / 3, "balanced_accuracy": 0.25, "auc": 0.5})


def test_tallies_of_sites_add_up():
    total = Tally.total([Tally.of(PROBS[:2], LABELS[:2]), Tally.of(PROBS[2:], LABELS[2:])], 3)
    assert total.confusion == Tally.of(PROBS, LABELS).confusion


def test_no_images_give_no_figures():
    assert set(Tally.total([], 3).figures().values()) == {None}
