"""What takes every image's probabilities: curves, thresholds, calibration and abstention."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax

from frugalfed.core.arrays import Floats, Integers, Mask
from frugalfed.results.by_patient import ByPatient
from frugalfed.results.evaluation import Figure, share, wilson
from frugalfed.targets.decision import Aim, logs_of

ROUNDING = 1e-9
CALIBRATION_BINS = 10
PRIOR_PENALTY = 0.5  # a normal prior with variance 1, so that few images move a value little


@dataclass(frozen=True)
class Curve:
    """One class against the rest, at falling thresholds. At the first, nothing is found."""

    thresholds: Floats
    sensitivity: Floats
    specificity: Floats
    precision: Floats

    @classmethod
    def of(cls, scores: Floats, own: Mask) -> Self:
        """Both sides need an image."""
        from sklearn.metrics import precision_recall_curve, roc_curve  # slow to import

        false, true, thresholds = roc_curve(own, scores.astype(float), drop_intermediate=False)
        precision, _, _ = precision_recall_curve(own, scores.astype(float))
        return cls(thresholds, true, 1 - false, precision[::-1])

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.sensitivity) @ self.precision[1:])

    def best(self, aim: Aim, target: float) -> int:
        """The point that reaches the target, and does best on the other figure."""
        reached = np.flatnonzero(getattr(self, aim) >= target - ROUNDING)
        other = self.sensitivity if aim == "specificity" else self.specificity
        tied = reached[other[reached] == other[reached].max()]
        return int(tied[getattr(self, aim)[tied].argmax()])

    def threshold(self, point: int) -> float:
        """Halfway to the next score, so that rounding moves no image across it."""
        edges = np.append(self.thresholds, 0)
        return 2.0 if point == 0 else float(edges[point : point + 2].mean())


def fewest_for(target: float) -> int:
    """Images that it takes to show such a specificity or sensitivity: 10 for 90%."""
    return math.ceil(1 / (1 - target) - ROUNDING)


def sensitivity_at(
    specificity: float, scores: Floats, own: Mask, patients: Integers
) -> Figure | None:
    """The interval adds, in squares, the errors of the sensitivity and of the threshold."""
    if not own.any() or (~own).sum() < fewest_for(specificity):
        return None
    curve = Curve.of(scores, own)
    found = scores >= curve.thresholds[curve.best("specificity", specificity)]
    fixed = share(ByPatient.of(found[own], patients[own]))
    others = ByPatient.of(found[~own], patients[~own])
    count = others.images / others.design_effect
    true = wilson(specificity * count, count)
    assert fixed is not None
    assert true is not None
    low, high = (curve.sensitivity[curve.best("specificity", at)] for at in (true.high, true.low))
    below = math.hypot(fixed.value - fixed.low, fixed.value - low)
    above = math.hypot(fixed.high - fixed.value, high - fixed.value)
    value = fixed.value
    return Figure(value=value, low=max(0, value - below), high=min(1, value + above))


def reliability(confidence: Floats, right: Mask) -> tuple[Floats, Floats, Integers]:
    """Per tenth of confidence that has answers: its mean, the share that is right, their number."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    _, own, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return np.bincount(own, confidence) / counts, np.bincount(own, right) / counts, counts


def calibration_error(confidence: Floats, right: Mask) -> float:
    """The mean gap between the answers' confidence and their accuracy (Guo et al., 2017)."""
    claimed, found, counts = reliability(confidence, right)
    return float(np.average(np.abs(claimed - found), weights=counts))


def fit_calibration(probs: Floats, labels: Integers, with_offsets: bool) -> tuple[float, Floats]:
    """The likeliest temperature and [C] class offsets, both held gently towards no change."""
    from scipy.optimize import minimize  # slow to import

    classes = probs.shape[1]
    logs = logs_of(probs)
    truth = np.eye(classes)[labels]

    def loss(values: Floats) -> tuple[float, Floats]:
        scaled = logs * np.exp(-values[0])
        fitted = log_softmax(scaled + values[1:], axis=1)
        errors = np.exp(fitted) - truth
        slope = np.append(-(errors * scaled).sum(), errors.sum(axis=0))
        total = PRIOR_PENALTY * values @ values - (fitted * truth).sum()
        return float(total), slope + 2 * PRIOR_PENALTY * values

    free = (None, None)
    bounds = [free] + [free if with_offsets else (0, 0)] * classes
    best = minimize(loss, np.zeros(1 + classes), jac=True, method="L-BFGS-B", bounds=bounds).x
    return math.exp(best[0]), best[1:]
