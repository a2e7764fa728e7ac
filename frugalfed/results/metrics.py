"""What scoring adds up to, in a form that sites can send and the server can sum."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from pydantic import NonNegativeInt

from frugalfed.core.arrays import Floats, Integers, Mask, NamedArrays
from frugalfed.core.settings import Params
from frugalfed.protocol.sums import Schema, Term, Total

# Even steps in log-odds, since a confident model's probabilities crowd at 0 and 1.
EDGES = 1 / (1 + np.exp(-np.linspace(-9.5, 9.5, 39)))
BINS = len(EDGES) + 1

Counts = list[list[NonNegativeInt]]


def sendable(labels: Integers, least: int, totals: Sequence[int] = ()) -> tuple[Mask, Mask]:
    """The images whose class may have figures of its own, and those that are pooled.

    Nothing rests on fewer than `least` images: smaller classes are pooled, and a pool that is too
    small as well is left out. Where only a total is seen, `totals` counts its images per class.
    """
    counts = np.array(totals) if totals else np.bincount(labels)
    shown = counts[labels] >= least
    return shown, ~shown & (counts[counts < least].sum() >= least)


class Tally(Params):
    confusion: Counts  # [true class][predicted class]
    positives: Counts  # [class][bin]: that class's probability, on its own images
    negatives: Counts  # the same, on the other classes' images
    pooled: NonNegativeInt = 0  # images of classes too small for a row of their own
    pooled_correct: NonNegativeInt = 0

    @classmethod
    def of(
        cls,
        probs: Floats,
        labels: Integers,
        least: int = 1,
        answers: Integers | None = None,
        totals: Sequence[int] = (),
    ) -> Self:
        """[N, C] probabilities and [N] true classes. `least` and `totals` are as in `sendable`."""
        classes, predicted = probs.shape[1], probs.argmax(axis=1) if answers is None else answers
        shown, pooled = sendable(labels, least, totals)
        pool = (predicted == labels)[pooled]
        confusion = np.zeros((classes, classes), np.int64)
        np.add.at(confusion, (labels[shown], predicted[shown]), 1)
        histograms = np.zeros((2, classes, BINS), np.int64)
        is_own = (labels[shown, None] == np.arange(classes)).astype(int)
        np.add.at(histograms, (is_own, np.arange(classes), EDGES.searchsorted(probs[shown])), 1)
        return cls(
            confusion=confusion.tolist(),
            positives=histograms[1].tolist(),
            negatives=histograms[0].tolist(),
            pooled=len(pool),
            pooled_correct=int(pool.sum()),
        )

    @staticmethod
    def terms(classes: int) -> Schema:
        return {
            "confusion": Term.counts(classes, classes),
            "positives": Term.counts(classes, BINS),
            "negatives": Term.counts(classes, BINS),
            "pooled": Term.counts(),
            "pooled_correct": Term.counts(),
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
        return sum(map(sum, self.confusion)) + self.pooled

    def is_possible(self, classes: int) -> bool:
        tables = ((self.confusion, classes), (self.positives, BINS), (self.negatives, BINS))
        if any([len(row) for row in rows] != [width] * classes for rows, width in tables):
            return False
        own, positives, negatives = (np.sum(rows, axis=1) for rows, _ in tables)
        agree = (positives == own).all() and (negatives == own.sum() - own).all()
        return bool(agree) and self.pooled_correct <= self.pooled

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
