"""The figures that a tally gives, each with a 95% interval."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import Self

import numpy as np

from frugalfed.core.arrays import Floats, Integers
from frugalfed.core.settings import Params
from frugalfed.results.metrics import Tally, exact_areas

Z = NormalDist().inv_cdf(0.975)
HEADLINE = ("accuracy", "balanced_accuracy", "auc")


class Figure(Params):
    value: float
    low: float
    high: float


def wilson(hits: float, count: int) -> Figure | None:
    """A share, with Wilson's score interval."""
    if not count:
        return None
    middle = (hits + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return Figure(value=hits / count, low=max(0, middle - half), high=min(1, middle + half))


def mean_of(figures: Sequence[Figure], independent: bool) -> Figure:
    """Independent errors add in squares; others may all point one way."""
    value, order = fmean(each.value for each in figures), 2 if independent else 1
    below = float(np.linalg.norm([each.value - each.low for each in figures], order))
    above = float(np.linalg.norm([each.high - each.value for each in figures], order))
    return Figure(value=value, low=value - below / len(figures), high=value + above / len(figures))


class ClassFigures(Params):
    images: int
    sensitivity: Figure | None
    specificity: Figure | None
    auc: Figure | None


class Evaluation(Params):
    """None stands for too few images to tell. Means are over the classes that have a figure."""

    images: int
    accuracy: Figure | None
    balanced_accuracy: Figure | None
    auc: Figure | None
    per_class: dict[str, ClassFigures]
    confusion: list[list[int]]

    @classmethod
    def exact(cls, probs: Floats, labels: Integers, classes: Sequence[str]) -> Self:
        return cls.of(Tally.of(probs, labels), classes, exact_areas(probs, labels))

    @classmethod
    def of(
        cls, tally: Tally, classes: Sequence[str], areas: Sequence[float | None] | None = None
    ) -> Self:
        confusion, per_class = np.array(tally.confusion), {}
        for at, (name, area) in enumerate(zip(classes, areas or tally.areas(), strict=True)):
            own, hits = int(confusion[at].sum()), int(confusion[at, at])
            others, alarms = int(confusion.sum()) - own, int(confusion[:, at].sum()) - hits
            # An area varies no more than a share of the smaller side's images would.
            fewer = min(own, others)
            per_class[name] = ClassFigures(
                images=own,
                sensitivity=wilson(hits, own),
                specificity=wilson(others - alarms, others),
                auc=None if area is None else wilson(area * fewer, fewer),
            )
        recalls = [each.sensitivity for each in per_class.values() if each.sensitivity]
        aucs = [each.auc for each in per_class.values() if each.auc]
        return cls(
            images=tally.images,
            accuracy=wilson(int(confusion.trace()) + tally.pooled_correct, tally.images),
            balanced_accuracy=mean_of(recalls, independent=True) if len(recalls) > 1 else None,
            auc=mean_of(aucs, independent=False) if aucs else None,
            per_class=per_class,
            confusion=tally.confusion,
        )

    def headline(self) -> dict[str, float | None]:
        return {name: (figure := getattr(self, name)) and figure.value for name in HEADLINE}
