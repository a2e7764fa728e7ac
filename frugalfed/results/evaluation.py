"""The figures that a tally gives, each with a 95% interval."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import ClassVar, Self

import numpy as np

from frugalfed.core.arrays import Floats, Integers, NamedArrays
from frugalfed.core.settings import Params
from frugalfed.results.by_patient import ByPatient, across_classes, of_answers
from frugalfed.results.metrics import Tally, exact_areas

Z = NormalDist().inv_cdf(0.975)
HEADLINE = ("accuracy", "balanced_accuracy", "auc")
FEW = 10  # cases of a class, below which its figures are only a hint


class Figure(Params):
    value: float
    low: float
    high: float


def wilson(hits: float, count: float) -> Figure | None:
    """A share, with Wilson's score interval."""
    if not count:
        return None
    middle = (hits + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(max(0, hits * (count - hits)) / count + Z**2 / 4) / (count + Z**2)
    return Figure(value=hits / count, low=max(0, middle - half), high=min(1, middle + half))


def share(sums: ByPatient) -> Figure | None:
    return _allowing_for(sums, sums.gained, sums.images)


def _allowing_for(patients: ByPatient | None, hits: int, count: int) -> Figure | None:
    """Wilson's interval, on as many independent images as these are worth."""
    effect = 1 if patients is None else patients.design_effect
    found = wilson(hits / effect, count / effect)
    return found and found.model_copy(update={"value": hits / count})


def mean_of(figures: Sequence[Figure], independent: bool, effect: float = 1) -> Figure:
    """Independent errors add in squares; others may all point one way. `effect` scales them."""
    value, order = fmean(each.value for each in figures), 2 if independent else 1
    below = float(np.linalg.norm([each.value - each.low for each in figures], order))
    above = float(np.linalg.norm([each.high - each.value for each in figures], order))
    scale = math.sqrt(effect) / len(figures)
    low = max(value - below * scale, fmean(each.low for each in figures))
    high = min(value + above * scale, fmean(each.high for each in figures))
    return Figure(value=value, low=low, high=high)


def score_text(accuracy: float | None, auc: float | None) -> str:
    """The leading figure for a line of text, if there is one. Findings have no accuracy."""
    if accuracy is not None:
        return f"accuracy {accuracy:.1%}"
    return "" if auc is None else f"mean AUC {auc:.1%}"


class ClassFigures(Params):
    images: int
    sensitivity: Figure | None
    specificity: Figure | None
    auc: Figure | None


class Scores(Params):
    """What every kind of label has. None stands for too few cases to tell."""

    lead: ClassVar[str]  # the figure that stands for all
    images: int  # the cases that were scored
    accuracy: Figure | None
    balanced_accuracy: Figure | None
    auc: Figure | None

    @property
    def leading(self) -> Figure | None:
        figure: Figure | None = getattr(self, self.lead)
        return figure

    @property
    def only_class(self) -> str | None:
        """The class of all the cases, if they have but one."""
        return None

    @property
    def is_whole(self) -> bool:
        """Whether the classes' figures cover every case. A stored run's may not."""
        return True

    def given(self) -> Self:
        """Without the figures that are of only some of its cases."""
        return self

    def headline(self) -> dict[str, float | None]:
        return {name: (figure := getattr(self, name)) and figure.value for name in HEADLINE}


class Evaluation(Scores):
    """Of one class per case. Means are over the classes that have a figure."""

    lead: ClassVar = "accuracy"
    per_class: dict[str, ClassFigures]
    confusion: list[list[int]]

    @classmethod
    def exact(
        cls,
        probs: Floats,
        labels: Integers,
        classes: Sequence[str],
        patients: Integers | None = None,
        answers: Integers | None = None,
    ) -> Self:
        """`answers` are the likeliest classes, unless an operating point says otherwise."""
        answers = probs.argmax(axis=1) if answers is None else answers
        sums = None if patients is None else of_answers(answers, labels, patients, len(classes))
        tally = Tally.of(probs, labels, answers=answers)
        return cls.of(tally, classes, exact_areas(probs, labels), sums)

    @classmethod
    def of(
        cls,
        tally: Tally,
        classes: Sequence[str],
        areas: Sequence[float | None] | None = None,
        by_patient: Integers | None = None,
    ) -> Self:
        """`by_patient` is from `of_answers`. Without it, images count as independent."""
        confusion, per_class, count = np.array(tally.confusion), {}, len(classes)
        sums = [] if by_patient is None else [ByPatient(*row) for row in by_patient.tolist()]
        for at, (name, area) in enumerate(zip(classes, areas or tally.areas(), strict=True)):
            own, hits = int(confusion[at].sum()), int(confusion[at, at])
            others, alarms = int(confusion.sum()) - own, int(confusion[:, at].sum()) - hits
            sides = sums[1 + at :: count]
            of_own, of_others = sides or (None, None)
            # An area varies no more than a share of the smaller side's images would.
            fewer = min(own, others, *(side.fewest_independent for side in sides))
            per_class[name] = ClassFigures(
                images=own,
                sensitivity=_allowing_for(of_own, hits, own),
                specificity=_allowing_for(of_others, others - alarms, others),
                auc=None if area is None else wilson(area * fewer, fewer),
            )
        recalls = [each.sensitivity for each in per_class.values() if each.sensitivity]
        aucs = [each.auc for each in per_class.values() if each.auc]
        effect = across_classes(sums[0], sums[1 : 1 + count]) if sums else 1
        right = int(confusion.trace())
        return cls(
            images=tally.images,
            accuracy=_allowing_for(sums[0] if sums else None, right, tally.images),
            balanced_accuracy=mean_of(recalls, True, effect) if len(recalls) > 1 else None,
            auc=mean_of(aucs, independent=False) if aucs else None,
            per_class=per_class,
            confusion=tally.confusion,
        )

    @classmethod
    def of_sums(cls, sums: NamedArrays, classes: Sequence[str]) -> Self:
        """As sites send them."""
        return cls.of(Tally.from_sums(sums), classes, by_patient=sums["by_patient"])

    @property
    def right(self) -> int:
        """How many of the images the model got right."""
        return round(self.accuracy.value * self.images) if self.accuracy else 0

    @property
    def untested(self) -> list[str]:
        """The classes that no scored case has."""
        return [name for name, each in self.per_class.items() if not each.images]

    @property
    def only_class(self) -> str | None:
        whole = (name for name, each in self.per_class.items() if 0 < each.images == self.images)
        return next(whole, None)

    @property
    def is_whole(self) -> bool:
        return sum(map(sum, self.confusion)) == self.images

    @classmethod
    def empty(cls, classes: Sequence[str]) -> Self:
        return cls.of(Tally.total([], len(classes)), classes)

    def given(self) -> Self:
        if self.is_whole:
            return self
        kept = {"images": self.images, "accuracy": self.accuracy}
        return self.empty(list(self.per_class)).model_copy(update=kept)
