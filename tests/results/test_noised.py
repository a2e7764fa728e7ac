"""Scores from noised counts."""

import numpy as np
import pytest
from scipy.special import expit, ndtr

from frugalfed.protocol.private_counts import finding_cells, finding_weights
from frugalfed.results.evaluation import wilson
from frugalfed.results.noised import NoisedFindings, NoisedLabels, NoisedScores, noised_share


def test_with_no_noise_the_interval_is_wilsons():
    found = noised_share(17, 3, deviation=0).model_dump()
    assert found == pytest.approx(wilson(17, 20).model_dump(), abs=0.001)


@pytest.mark.parametrize(("patients", "deviation"), [(75, 0.9), (75, 3), (400, 3)])
def test_intervals_hold_the_truth(patients, deviation):
    rng = np.random.default_rng(0)
    mix, truth = np.array([0.55, 0.3, 0.15]), np.array([0.95, 0.7, 0.5])
    held = {"accuracy": [], "balanced": [], "rarest": []}
    for _ in range(500):
        counts = rng.poisson(patients * mix)
        right = rng.binomial(counts, truth)
        sent = np.array([right, counts - right]) + rng.normal(0, deviation, (2, 3))
        scores = NoisedScores(
            classes=["a", "b", "c"], right=sent[0], wrong=sent[1], deviation=deviation
        )
        figures = scores.accuracy, scores.balanced_accuracy, scores.sensitivity["c"]
        for name, figure, true in zip(held, figures, (mix @ truth, truth.mean(), 0.5), strict=True):
            if figure is not None:
                held[name].append(figure.low <= true <= figure.high)
    assert min(map(len, held.values())) > 300
    assert all(0.93 <= np.mean(each) < 1 for each in held.values())


@pytest.mark.parametrize(("patients", "noise"), [(75, 0.9), (600, 0.9), (600, 3)])
def test_intervals_of_findings_hold_the_truth(patients, noise):
    rng = np.random.default_rng(0)
    gaps = np.array([1, 2.5, 0.5])  # between the two sides' scores, in deviations
    weights = finding_weights(3)
    known = {"classes": [*"abc"], "deviations": noise / weights[:, 0, 0]}
    held = {"auc": [], "good auc": [], "sensitivity": [], "specificity": []}
    truths = *ndtr(gaps[:2] / 2**0.5), ndtr(gaps[0] / 2), ndtr(gaps[0] / 2)
    for _ in range(500):
        labels = (rng.random((patients, 3)) < [0.4, 0.2, 0.02]) * 1
        probs = expit(gaps * (rng.normal(size=labels.shape) + gaps * (labels - 0.5)))
        total = finding_cells(probs, labels).sum(axis=0) + rng.normal(0, noise, weights.size)
        present, absent = (total.reshape(weights.shape) / weights).tolist()
        scores = NoisedFindings(present=present, absent=absent, **known)
        aucs = scores.aucs
        figures = aucs["a"], aucs["b"], scores.sensitivity["a"], scores.specificity["a"]
        for name, figure, true in zip(held, figures, truths, strict=True):
            if figure is not None:
                held[name].append(figure.low <= true <= figure.high)
    assert min(map(len, held.values())) > 300
    assert min(map(np.mean, held.values())) >= 0.93
    assert aucs["a"].high - aucs["a"].low < 6 * (noise / patients) ** 0.5


def test_a_class_that_the_noise_hides_has_no_figure_and_neither_has_the_mean():
    scores = NoisedScores(classes=("a", "b"), right=(41, 1.5), wrong=(-1, 0.5), deviation=1)
    assert scores.sensitivity["a"].value == scores.sensitivity["a"].high == 1
    assert scores.sensitivity["b"] is scores.balanced_accuracy is None
    assert scores.patients == 42


def test_more_noise_makes_more_classes_too_thin_to_learn():
    def thin(noise):
        counts = {"classes": ("a", "b", "c"), "patients": (200, 20, 3), "deviation": 1}
        return NoisedLabels(**counts, noise=noise).thin_classes

    assert (thin(0.67), thin(2.2)) == (("c",), ("b", "c"))
