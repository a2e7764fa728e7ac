"""Which labels look mistaken, and how far annotators agree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.metrics import cohen_kappa_score

from frugalfed.core.arrays import Floats, Integers
from frugalfed.results.by_patient import ByPatient
from frugalfed.results.evaluation import Figure, share

PENALTY = 0.8  # as the ridge strategy has it, on features of length near 1


def left_out_scores(features: Floats, labels: Integers, classes: int) -> Floats:
    """[N, D] -> [N, C]: what a ridge head on all other images' labels gives each image."""
    centred = features.astype(np.float64) - features.mean(axis=0)
    variance = centred.var(axis=0)
    centred /= np.sqrt((variance + 1e-3 * np.median(variance) + 1e-8) * centred.shape[1])
    left, sizes, _ = np.linalg.svd(np.c_[centred, np.ones(len(labels))], full_matrices=False)
    kept, targets = sizes**2 / (sizes**2 + PENALTY), np.eye(classes)[labels]
    fitted, leverage = (left * kept) @ (left.T @ targets), (left**2 @ kept)[:, None]
    scores: Floats = (fitted - leverage * targets) / (1 - leverage)
    return scores


def doubts(features: Floats, labels: Integers, classes: int) -> tuple[Floats, Integers]:
    """By how much another class outscores each image's label, and which class that is."""
    scores, rows = left_out_scores(features, labels, classes), np.arange(len(labels))
    own = scores[rows, labels]
    scores[rows, labels] = -np.inf
    return scores.max(axis=1) - own, scores.argmax(axis=1)


@dataclass(frozen=True)
class Agreement:
    people: tuple[str, str]
    images: int
    same: Figure | None
    kappa: float | None  # Cohen's. None if both gave one and the same class throughout


def agreements(
    readings: Mapping[str, Mapping[str, str]], patient_of: Mapping[str, int]
) -> Iterator[Agreement]:
    """Of each pair with images in common. `readings` has each person's label for each image."""
    for (first, ours), (second, theirs) in combinations(sorted(readings.items()), 2):
        if common := sorted(ours.keys() & theirs.keys() & patient_of.keys()):
            a, b = (np.array([each[image] for image in common]) for each in (ours, theirs))
            kappa = float(cohen_kappa_score(a, b)) if len({*a, *b}) > 1 else None
            same = share(ByPatient.of(a == b, np.array([patient_of[image] for image in common])))
            yield Agreement((first, second), len(common), same, kappa)
