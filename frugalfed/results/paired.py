"""Two models on the same images: the change in each score, with a 95% interval."""

import math
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from frugalfed.core.arrays import Integers
from frugalfed.core.settings import Params
from frugalfed.results.by_patient import ByPatient, across_classes, per_class
from frugalfed.results.evaluation import Figure, Scores, Z, mean_of
from frugalfed.results.findings import Sides


def difference(sums: ByPatient) -> Figure | None:
    """Bonett and Price's (2012) interval, on as many independent images as these are worth."""
    if not sums.images:
        return None
    effect = sums.design_effect
    count = sums.images / effect + 2
    gained, lost = ((each / effect + 1) / count for each in (sums.gained, sums.lost))
    half = Z * math.sqrt((gained + lost - (gained - lost) ** 2) / count)
    low, high = max(-1, gained - lost - half), min(1, gained - lost + half)
    return Figure(value=sums.mean, low=min(low, sums.mean), high=max(high, sums.mean))


def changes(
    answers: Integers, others: Integers, labels: Integers, patients: Integers, classes: int
) -> Integers:
    """The sums of where `answers` are right and `others` wrong, and the other way round."""
    values = (answers == labels).astype(int) - (others == labels)
    return per_class(values, labels, patients, classes)


class Paired(Params):
    """One model's scores, less the other's."""

    images: int
    accuracy: Figure | None
    balanced_accuracy: Figure | None
    sensitivity: dict[str, Figure | None]
    specificity: dict[str, Figure | None] = Field(default_factory=dict)  # of findings

    @classmethod
    def of(cls, sums: Integers, classes: Sequence[str]) -> Self:
        whole, *parts = (ByPatient(*row) for row in sums.tolist())
        each = dict(zip(classes, map(difference, parts), strict=True))
        known, effect = [*filter(None, each.values())], across_classes(whole, parts)
        return cls(
            images=whole.images,
            accuracy=difference(whole),
            balanced_accuracy=mean_of(known, True, effect) if len(known) > 1 else None,
            sensitivity=each,
        )

    @classmethod
    def of_findings(cls, sums: Integers, findings: Sequence[str], cases: int) -> Self:
        sides = Sides(sums)
        sensitivity = [difference(each) for each in sides.present]
        specificity = [difference(each) for each in sides.absent]
        return cls(
            images=cases,
            accuracy=None,
            balanced_accuracy=sides.means(sensitivity, specificity)[-1],
            sensitivity=dict(zip(findings, sensitivity, strict=True)),
            specificity=dict(zip(findings, specificity, strict=True)),
        )

    @property
    def score(self) -> Literal["accuracy", "balanced_accuracy"]:
        """The one that models are judged by. Findings have no accuracy."""
        return "balanced_accuracy" if self.specificity else "accuracy"

    @property
    def score_name(self) -> str:
        return self.score.replace("_", " ")

    @property
    def leading(self) -> Figure | None:
        """The change in that score."""
        figure: Figure | None = getattr(self, self.score)
        return figure


class OverAlone(Params):
    """The federation's model against a site's own on its hold-out, or the total of such pairs."""

    together: float  # the score of each, which `gain` names
    alone: float
    gain: Paired

    @classmethod
    def between(cls, together: Scores, gain: Paired) -> Self | None:
        """From the figures of the federation's model, and its gain on the same cases."""
        if (score := getattr(together, gain.score)) is None or gain.leading is None:
            return None
        return cls(together=score.value, alone=score.value - gain.leading.value, gain=gain)

    @property
    def change(self) -> Figure:
        assert self.gain.leading is not None
        return self.gain.leading

    @property
    def better(self) -> Literal["together", "alone"] | None:
        """If the interval can tell."""
        gain = self.change
        return "together" if gain.low > 0 else "alone" if gain.high < 0 else None
