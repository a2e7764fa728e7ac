"""What a new decision changes, in counts of cases: as a table, and in a sentence."""

from collections.abc import Mapping, Sequence

from frugalfed.assess.cases import ScoredCases
from frugalfed.core.arrays import Integers
from frugalfed.report.figures import with_interval
from frugalfed.results.by_patient import ByPatient
from frugalfed.results.evaluation import share

CELLS = ("Missed", "False alarms", "Sensitivity now", "Specificity now")


class PointCost:
    """Each case's answer `before` an operating point for the class `name`, and `after`."""

    def __init__(
        self,
        cases: ScoredCases,
        classes: Sequence[str],
        name: str,
        before: Integers,
        after: Integers,
    ) -> None:
        self._name = name
        at = classes.index(name)
        own = cases.labels == at
        both = before, after
        self._found = [ByPatient.of(each[own] == at, cases.patients[own]) for each in both]
        self._cleared = [ByPatient.of(each[~own] != at, cases.patients[~own]) for each in both]
        self._right = [ByPatient.of(each == cases.labels, cases.patients) for each in both]

    def __str__(self) -> str:
        missed = _failures(self._found)
        alarms = _failures(self._cleared)
        return (
            f"Missed {self._name} goes from {missed[0]} to {missed[1]} of {self._found[0].images}, "
            f"and false alarms from {alarms[0]} to {alarms[1]} of {self._cleared[0].images}."
        )

    def cells(self) -> list[str]:
        """One row of a table of several findings, under `CELLS`."""
        found = [
            "{} to {} of {}".format(*_failures(sums), sums[0].images)
            for sums in (self._found, self._cleared)
        ]
        return [*found, *(with_interval(share(sums[1])) for sums in (self._found, self._cleared))]

    def rows(self) -> list[list[str]]:
        rows = [["Figure", "Without the point", "With it"]]
        for name, sums in (
            (f"Missed {self._name}", self._found),
            ("False alarms", self._cleared),
            ("Wrong answers", self._right),
        ):
            rows.append([f"{name}, of {sums[0].images}", *map(str, _failures(sums))])
        for name, sums in (
            ("Sensitivity", self._found),
            ("Specificity", self._cleared),
            ("Accuracy", self._right),
        ):
            rows.append([name, *(with_interval(share(each)) for each in sums)])
        return rows


def finding_rows(
    costs: Mapping[str, PointCost], thresholds: Mapping[str, float]
) -> list[list[str]]:
    rows = [[name, f"{thresholds[name]:.3g}", *cost.cells()] for name, cost in costs.items()]
    return [["Finding", "Threshold", *CELLS], *rows]


def _failures(sums: Sequence[ByPatient]) -> list[int]:
    return [each.images - each.gained for each in sums]
