"""The figures of a model of findings. Each finding is scored on the cases where it is known."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np

from frugalfed.core.arrays import Integers
from frugalfed.results.areas import area_with_interval
from frugalfed.results.by_patient import ByPatient, across_classes
from frugalfed.results.evaluation import FEW, ClassFigures, Figure, Scores, mean_of, share


class FindingFigures(ClassFigures):
    """`images` counts the cases with the finding. A "cannot tell" is in neither count."""

    without: int

    @property
    def found(self) -> int:
        return round(self.sensitivity.value * self.images) if self.sensitivity else 0

    @property
    def false_alarms(self) -> int:
        return round((1 - self.specificity.value) * self.without) if self.specificity else 0


class FindingsEvaluation(Scores):
    """Means are over the findings that have cases on both sides.

    There is no accuracy, since a model that never finds a rare finding would have a high one.
    """

    lead: ClassVar = "auc"
    kind: Literal["findings"] = "findings"
    sensitivity: Figure | None
    specificity: Figure | None
    per_class: dict[str, FindingFigures]

    @classmethod
    def of(
        cls,
        cases: int,
        counts: Sequence[tuple[Integers, Integers]],
        by_patient: Integers,
        findings: Sequence[str],
    ) -> Self:
        """`counts` has each finding's cases per rising score, with it and without it.

        `by_patient` is the `per_finding` of the right answers.
        """
        sides = Sides(by_patient)
        per_class = {}
        for name, ranked, present, absent in zip(
            findings, counts, sides.present, sides.absent, strict=True
        ):
            independent = present.fewest_independent, absent.fewest_independent
            per_class[name] = FindingFigures(
                images=present.images,
                without=absent.images,
                sensitivity=share(present),
                specificity=share(absent),
                auc=area_with_interval(*ranked, independent),
            )
        each = per_class.values()
        aucs = [own.auc for own in each if own.auc]
        sensitivity, specificity, balanced = sides.means(
            [own.sensitivity for own in each], [own.specificity for own in each]
        )
        return cls(
            images=cases,
            accuracy=None,
            balanced_accuracy=balanced,
            auc=mean_of(aucs, True, sides.overlap) if aucs else None,
            sensitivity=sensitivity,
            specificity=specificity,
            per_class=per_class,
        )

    @property
    def untested(self) -> list[str]:
        """The findings that no scored case has, or that all have."""
        return [name for name, each in self.per_class.items() if each.auc is None]

    @property
    def too_few(self) -> list[str]:
        """The other findings whose figures rest on very few cases."""
        sides = {name: min(each.images, each.without) for name, each in self.per_class.items()}
        return [name for name, fewer in sides.items() if 0 < fewer < FEW]


class Sides:
    """The sums of `per_finding`, by name."""

    def __init__(self, sums: Integers) -> None:
        present, absent = ([ByPatient(*row) for row in side] for side in sums.tolist())
        self._all_present, *self.present = present
        self._all_absent, *self.absent = absent

    @property
    def overlap(self) -> float:
        """The most that patients with several findings can widen a mean, as a variance."""
        apart = sum(each.images_squared for each in self.present)
        return max(1, self._all_present.images_squared / max(1, apart))

    def means(
        self, on_present: Sequence[Figure | None], on_absent: Sequence[Figure | None]
    ) -> tuple[Figure, Figure, Figure] | tuple[None, None, None]:
        """The mean of each side's figures, and of both, over the findings that have both."""
        pairs = [(a, b) for a, b in zip(on_present, on_absent, strict=True) if a and b]
        if not pairs:
            return None, None, None
        first, second = zip(*pairs, strict=True)
        present = mean_of(first, True, across_classes(self._all_present, self.present))
        absent = mean_of(second, True, across_classes(self._all_absent, self.absent))
        return present, absent, mean_of([present, absent], independent=True)


def per_finding(values: Integers, labels: Integers, patients: Integers) -> Integers:
    """[N, C] values -> [2, 1 + C, 8]: where a finding is present, and where it is absent.

    Each side has the sums over all findings, and then each finding's.
    """
    owners = np.broadcast_to(patients[:, None], labels.shape)
    sides = []
    for known in (labels == 1, labels == 0):
        columns = zip(values.T, known.T, strict=True)
        each = [ByPatient.of(own[rows], patients[rows]) for own, rows in columns]
        sides.append([ByPatient.of(values[known], owners[known]), *each])
    return np.array(sides)
