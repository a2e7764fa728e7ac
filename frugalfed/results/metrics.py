"""What scoring adds up to, in a form that sites can send and the server can sum."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import NonNegativeInt

from frugalfed.core.arrays import Floats, Integers, NamedArrays
from frugalfed.core.settings import Params
from frugalfed.protocol.sums import Schema, Term, Total

# Even steps in log-odds, since a confident model's probabilities crowd at 0 and 1.
EDGES = 1 / (1 + np.exp(-np.linspace(-9.5, 9.5, 39)))
BINS = len(EDGES) + 1

Counts = list[list[NonNegativeInt]]


class Tally(Params):
    confusion: Counts  # [true class][predicted class]
    positives: Counts  # [class][bin]: that class's probability, on its own images
    negatives: Counts  # the same, on the other classes' images

    @classmethod
    def of(cls, probs: Floats, labels: Integers, answers: Integers | None = None) -> Self:
        """[N, C] probabilities and [N] true classes. The answers are by default the likeliest."""
        classes = probs.shape[1]
        confusion = np.zeros((classes, classes), np.int64)
        np.add.at(confusion, (labels, probs.argmax(axis=1) if answers is None else answers), 1)
        histograms = np.zeros((2, classes, BINS), np.int64)
        is_own = (labels[:, None] == np.arange(classes)).astype(int)
        np.add.at(histograms, (is_own, np.arange(classes), EDGES.searchsorted(probs)), 1)
        return cls(
            confusion=confusion.tolist(),
            positives=histograms[1].tolist(),
            negatives=histograms[0].tolist(),
        )

    @staticmethod
    def terms(classes: int) -> Schema:
        return {
            "confusion": Term.counts(classes, classes),
            "positives": Term.counts(classes, BINS),
            "negatives": Term.counts(classes, BINS),
        }

    def sums(self) -> NamedArrays:
        return {name: np.array(value) for name, value in self}

    @classmethod
    def from_sums(cls, sums: NamedArrays) -> Self:
        return cls(**{name: sums[name].tolist() for name in cls.model_fields})

    @classmethod
    def total(cls, tallies: Iterable["Tally"], classes: int) -> Self:
        total = Total(cls.terms(classes))
        for tally in tallies:
            total.add(tally.sums())
        return cls.from_sums(total.sums)

    @property
    def images(self) -> int:
        return sum(map(sum, self.confusion))

    def is_possible(self, classes: int) -> bool:
        tables = ((self.confusion, classes), (self.positives, BINS), (self.negatives, BINS))
        if any([len(row) for row in rows] != [width] * classes for rows, width in tables):
            return False
        own, positives, negatives = (np.sum(rows, axis=1) for rows, _ in tables)
        return bool((positives == own).all() and (negatives == own.sum() - own).all())

    def areas(self) -> list[float | None]:
        """Each class's one-versus-rest ROC area, with scores in one bin counting as ties."""
        rows = zip(self.positives, self.negatives, strict=True)
        return [_area(np.array(own), np.array(others)) for own, others in rows]


def exact_areas(probs: Floats, labels: Integers) -> list[float | None]:
    """As `Tally.areas`, where every image's score is at hand."""
    from sklearn.metrics import roc_auc_score  # slow to import

    return [
        float(roc_auc_score(own, scores)) if 0 < (own := labels == index).sum() < len(own) else None
        for index, scores in enumerate(probs.T)
    ]


def _area(positives: Integers, negatives: Integers) -> float | None:
    """From counts per rising score. Ties count half."""
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else None
