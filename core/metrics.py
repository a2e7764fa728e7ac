"""Accuracy and AUC from sums, so that sites can report them without per-image values."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt

from frugalfed.core.arrays import Floats, Integers
from frugalfed.core.settings import Params


class Tally(Params):
    """What scoring a set of images adds up to. Tallies of different sites can be summed."""

    confusion: list[list[NonNegativeInt]]  # [true class][predicted class]
    pairs: list[NonNegativeInt]  # per class: positives times negatives
    ranked_pairs: list[NonNegativeFloat]  # those that rank the positive higher; ties count half

    @classmethod
    def of(cls, probs: Floats, labels: Integers) -> Self:
        """[N, C] probabilities and [N] true classes."""
        classes = probs.shape[1]
        confusion = np.zeros((classes, classes), np.int64)
        np.add.at(confusion, (labels, probs.argmax(axis=1)), 1)
        pairs, ranked_pairs = [], []
        for index in range(classes):
            positives = probs[labels == index, index]
            negatives = np.sort(probs[labels != index, index])
            below = np.searchsorted(negatives, positives, side="left").sum()
            up_to = np.searchsorted(negatives, positives, side="right").sum()
            pairs.append(len(positives) * len(negatives))
            ranked_pairs.append(float(below + up_to) / 2)
        return cls(confusion=confusion.tolist(), pairs=pairs, ranked_pairs=ranked_pairs)

    @classmethod
    def total(cls, tallies: Iterable["Tally"], classes: int) -> Self:
        confusion = np.zeros((classes, classes), np.int64)
        pairs, ranked = np.zeros(classes, np.int64), np.zeros(classes)
        for tally in tallies:
            confusion += tally.confusion
            pairs += tally.pairs
            ranked += tally.ranked_pairs
        return cls(confusion=confusion.tolist(), pairs=pairs.tolist(), ranked_pairs=ranked.tolist())

    @property
    def images(self) -> int:
        return sum(map(sum, self.confusion))

    def figures(self) -> dict[str, Any]:
        """Accuracy, mean recall and mean one-versus-rest AUC; None where no image defines one.

        In a sum of tallies, AUC compares only images of the same site.
        """
        rows = list(enumerate(self.confusion))
        correct = sum(row[index] for index, row in rows)
        recalls = [row[index] / sum(row) for index, row in rows if sum(row)]
        areas = [
            won / pairs for won, pairs in zip(self.ranked_pairs, self.pairs, strict=True) if pairs
        ]
        return {
            "accuracy": correct / self.images if self.images else None,
            "balanced_accuracy": sum(recalls) / len(recalls) if recalls else None,
            "auc": sum(areas) / len(areas) if areas else None,
        }
