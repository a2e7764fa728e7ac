"""One model's scores on labelled cases: for the terminal, as JSON, and as a page."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from frugalfed.assess.cases import ScoredCases
from frugalfed.assess.costs import PointCost
from frugalfed.core.arrays import Integers
from frugalfed.data.cases import Form
from frugalfed.report import answers, card, charts, details, figures
from frugalfed.report.figures import percent, with_interval
from frugalfed.report.page import Answer, Block, Chart, Facts, Heading, Table
from frugalfed.report.view import view_of
from frugalfed.results import curves
from frugalfed.results.by_patient import ByPatient
from frugalfed.results.evaluation import Figure, share
from frugalfed.results.scoring import scoring_for
from frugalfed.targets.answers import answers_of
from frugalfed.targets.decision import Decision
from frugalfed.targets.target import ONE_CLASS

CUT_OFFS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MOST_CURVES = 10  # in one chart
OPTIMISTIC = "Scores on the cases that chose it are optimistic: judge it on others."


def caveats(cases: ScoredCases) -> list[str]:
    """What a reader of any score on these cases must know."""
    lines = []
    if cases.trained_on:
        lines.append(
            f"{cases.trained_on} more cases were left out: the model was trained on them, or on "
            "their patients."
        )
    if not cases.checked:
        lines.append(
            "Nothing here says what the model was trained on. If it has seen these patients, the "
            "score is too high."
        )
    if not cases.patients_known:
        lines.append(answers.NO_PATIENTS)
    if cases.unfamiliar_count:
        lines.append(
            f"{cases.unfamiliar_count} of the cases are unfamiliar to the model, and would get no "
            "label in use. They are scored by its best guess."
        )
    return lines


def likeliest(cases: ScoredCases, classes: Sequence[str], decision: Decision) -> Integers:
    """The answers without any operating point."""
    return answers_of(cases.raw, classes, decision.without_points()).chosen


class Trial:
    """Of a model of one class. `FindingTrial` has what differs for findings."""

    target = ONE_CLASS
    right_name = "Accuracy"

    def __init__(
        self,
        cases: ScoredCases,
        classes: Sequence[str],
        decision: Decision,
        specificity: float = 0.9,
        abstain_below: float | None = None,
    ) -> None:
        self.cases = cases
        self.classes = classes
        self.decision = decision
        self.specificity = specificity
        self.abstain_below = abstain_below
        self.caveats = caveats(cases)
        self.given = answers_of(cases.raw, classes, decision, target=self.target)
        self.right = self.given.are_right(cases.labels)
        probs = self.given.probabilities
        scoring = scoring_for(Form(findings=cases.has_findings), classes)
        self.scored = scoring.exact(probs, cases.labels, cases.patients, self.given.chosen)
        self._view = view_of(self.scored, thresholds=self.thresholds)
        self.at_specificity = {}
        self.curves = {}
        for at, name in enumerate(classes):
            known, own = cases.sides(at)
            scores = probs[known, at]
            patients = cases.patients[known]
            self.at_specificity[name] = curves.sensitivity_at(specificity, scores, own, patients)
            if 0 < own.sum() < len(own):
                self.curves[name] = curves.Curve.of(scores, own)

    @property
    def thresholds(self) -> Mapping[str, float]:
        return {}

    @property
    def calibration_error(self) -> float:
        return curves.calibration_error(self.given.confidence, self.right)

    @cached_property
    def cost(self) -> PointCost | None:
        if (point := self.decision.point) is None:
            return None
        before = likeliest(self.cases, self.classes, self.decision)
        return PointCost(self.cases, self.classes, point.name, before, self.given.chosen)

    def abstaining(self, below: float) -> tuple[float, Figure | None]:
        """The share of cases that are answered, and the accuracy on those."""
        kept = answers_of(self.cases.raw, self.classes, self.decision, below, self.target).answered
        return float(kept.mean()), share(ByPatient.of(self.right[kept], self.cases.patients[kept]))

    def as_json(self) -> dict[str, Any]:
        cut_offs = sorted({*CUT_OFFS, self.abstain_below or 0})
        return self.scored.headline() | {
            "evaluation": self.scored.model_dump(),
            "patients": len(np.unique(self.cases.patients)),
            "patients_known": self.cases.patients_known,
            "left_out_as_trained_on": self.cases.trained_on,
            "training_checked": self.cases.checked,
            "unfamiliar": self.cases.unfamiliar_count,
            "specificity": self.specificity,
            "sensitivity_at_specificity": {
                name: each and each.model_dump() for name, each in self.at_specificity.items()
            },
            "average_precision": {name: c.average_precision for name, c in self.curves.items()},
            "calibration_error": self.calibration_error,
            "abstention": [
                {"below": below, "coverage": coverage, "accuracy": right and right.model_dump()}
                for below in cut_offs
                for coverage, right in [self.abstaining(below)]
            ],
            "decision": self.decision.model_dump(),
        }

    def headline_rows(self) -> list[list[str]]:
        rows = [*self._view.headline_rows(), self._confidence_row(), ["Scored on", str(self.cases)]]
        if self.abstain_below is not None:
            coverage, right = self.abstaining(self.abstain_below)
            text = f"{percent(coverage)} answered. {self.right_name}: {with_interval(right)}"
            rows.append([f"Abstaining below {self.abstain_below:g}", text])
        if (fitted := self.decision.calibration) and fitted.images:
            rows.append(["Calibration", f"Fitted on {fitted.images} cases. {OPTIMISTIC}"])
        return rows + self._point_rows()

    def _confidence_row(self) -> list[str]:
        confident = f"{percent(self.given.confidence.mean())} on average"
        return ["Confidence", f"{confident}, with a calibration error of {self._gap}"]

    def _point_rows(self) -> list[list[str]]:
        if (point := self.decision.point) is None:
            return []
        return [["Operating point", f"{point}. {OPTIMISTIC}"], ["Its cost", str(self.cost)]]

    @property
    def _gap(self) -> str:
        return f"{100 * self.calibration_error:.1f} points"

    def class_rows(self) -> list[list[str]]:
        added = [f"Sensitivity at {100 * self.specificity:g}% specificity"]
        added += map(with_interval, self.at_specificity.values())
        return [[*row, cell] for row, cell in zip(self._view.class_rows(), added, strict=True)]

    def blocks(self, model: list[list[str]]) -> Iterator[Block]:
        """`model` has the model card's rows."""
        yield self._view.how_good(str(self.cases), self.caveats)
        yield self._view.where_weak()
        yield from self._cost_answers()
        yield self._how_sure()
        yield Heading("Scores", figures.BRACKETS, folded=True)
        yield Facts("The model", self.headline_rows())
        yield from self._cost_tables()
        yield Table(self._view.heading, self.class_rows())
        yield from self._view.mistakes()
        yield from self._curves()
        yield from self._abstention()
        yield from details.words(self.cases.has_findings)
        yield Heading("Model card")
        yield Facts("", [*model, ["Tested on", str(self.cases)], ["Limits", card.LIMITS]])

    def _cost_answers(self) -> Iterator[Block]:
        if self.cost is not None:
            note = f"It answers {self.decision.point}. Every figure on this page follows that rule."
            yield Answer("What does its operating point cost?", str(self.cost), note)

    def _cost_tables(self) -> Iterator[Block]:
        if self.cost is not None:
            yield Table("The operating point", self.cost.rows())

    def _how_sure(self) -> Answer:
        how_fitted = card.calibration_of(self.decision)
        return answers.how_sure(self.given.confidence, self.right, how_fitted)

    def _abstention(self) -> Iterator[Block]:
        yield Heading("Leaving doubtful cases to a person", folded=True)
        coverage, right = zip(*map(self.abstaining, CUT_OFFS), strict=True)
        rows = zip(CUT_OFFS, map(percent, coverage), map(with_interval, right), strict=True)
        header = ["Least confidence", "Answered", f"{self.right_name} on those"]
        yield Table("Abstention", [header, *rows])
        known = [(100 * x, 100 * y.value) for x, y in zip(coverage, right, strict=True) if y]
        line = {"": charts.Series(*zip(*known, strict=True))}
        chart = charts.lines(line, "Answered (%)", f"{self.right_name} (%)")
        yield Chart("Accuracy against coverage", chart)

    def _curves(self) -> Iterator[Block]:
        if not self.curves:
            return
        note = "Each class against the rest, as the threshold on its probability falls."
        if len(self.curves) > MOST_CURVES:
            note += f" The charts have the {MOST_CURVES} classes with the least average precision."
        yield Heading("Curves", note, folded=True)
        weakest = sorted(self.curves, key=lambda name: self.curves[name].average_precision)
        shown = {name: self.curves[name] for name in sorted(weakest[:MOST_CURVES])}
        roc = {name: (1 - each.specificity, each.sensitivity) for name, each in shown.items()}
        yield Chart("ROC curves", charts.shares(roc, "False alarms (%)", "Sensitivity (%)"))
        found = {name: (each.sensitivity, each.precision) for name, each in shown.items()}
        chart = charts.shares(found, "Sensitivity (%)", "Precision (%)", "steps-pre")
        yield Chart("Precision-recall curves", chart)
        rows = ([name, percent(each.average_precision)] for name, each in self.curves.items())
        yield Table("Average precision", [["Class", "Average precision"], *rows])
