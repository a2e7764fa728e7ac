"""A model of findings on labelled cases."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from statistics import fmean
from typing import Any

from frugalfed.assess.costs import finding_rows
from frugalfed.assess.each_finding import OneFinding, each_finding
from frugalfed.assess.trial import OPTIMISTIC, Trial
from frugalfed.report import answers, card, charts
from frugalfed.report.figures import listed
from frugalfed.report.page import Answer, Block, Table
from frugalfed.results import curves
from frugalfed.targets.labels import UNLABELLED
from frugalfed.targets.target import FINDINGS


class FindingTrial(Trial):
    target = FINDINGS
    right_name = "Right in every finding"

    @cached_property
    def _findings(self) -> dict[str, OneFinding]:
        return each_finding(self.cases, self.classes, self.decision)

    @property
    def thresholds(self) -> Mapping[str, float]:
        return self.decision.thresholds(self.classes)

    @cached_property
    def _errors(self) -> dict[str, float]:
        known = {name: one for name, one in self._findings.items() if len(one.answers)}
        return {name: one.error_of(one.probabilities) for name, one in known.items()}

    @property
    def calibration_error(self) -> float:
        """The mean over the findings."""
        return fmean(self._errors.values())

    def as_json(self) -> dict[str, Any]:
        more = {"thresholds": self.thresholds, "calibration_errors": self._errors}
        return super().as_json() | more

    def _confidence_row(self) -> list[str]:
        return ["Probabilities", f"A calibration error of {self._gap}, on average"]

    def _point_rows(self) -> list[list[str]]:
        return [["Operating point", f"{each}. {OPTIMISTIC}"] for each in self.decision.points]

    def _cost_answers(self) -> Iterator[Block]:
        """None: a table suits several findings better."""
        yield from ()

    def _cost_tables(self) -> Iterator[Block]:
        plain = each_finding(self.cases, self.classes, self.decision.without_points())
        names = [point.name for point in self.decision.points]
        if costs := {name: plain[name].cost_of(self._findings[name].answers) for name in names}:
            note = "Counts go from those without the operating point to those with it."
            yield Table("The operating points", finding_rows(costs, self.thresholds), note)

    def _how_sure(self) -> Answer:
        known = self.cases.labels != UNLABELLED
        probabilities = self.given.probabilities[known]
        present = self.cases.labels[known] == 1
        worst = sorted(self._errors, key=self._errors.__getitem__, reverse=True)
        note = (
            f"They foretell {probabilities.sum():.0f} findings, and there are {present.sum()}. "
            f"The furthest off: {listed(worst[: answers.MOST_NAMED])}. "
            f"{card.calibration_of(self.decision)}"
        )
        svg = charts.reliability(*curves.reliability(probabilities, present))
        lead = f"They are off by {self._gap} on average."
        return Answer("Can its probabilities be trusted?", lead, note, svg)
