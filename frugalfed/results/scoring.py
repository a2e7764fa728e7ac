"""What scoring adds up to, for each kind of label: the sums that a site sends, and their figures.

It is the half of a `Target` that needs no torch. Labels and answers are as in `targets.labels`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from frugalfed.core.arrays import Floats, Integers, NamedArrays
from frugalfed.data.cases import Form
from frugalfed.protocol.sums import Schema, Term, zeros
from frugalfed.results import forecast, paired
from frugalfed.results.areas import exact_counts
from frugalfed.results.by_patient import ByPatient, of_answers
from frugalfed.results.evaluation import Evaluation
from frugalfed.results.findings import FindingsEvaluation, Sides, per_finding
from frugalfed.results.metrics import Tally
from frugalfed.results.paired import OverAlone, Paired

AnyEvaluation = Evaluation | FindingsEvaluation
SUMS = len(ByPatient._fields)
# In log-odds: fine steps around a finding's cut, where a model of few labels has its scores.
# They go on to -30, and to where float32 rounds a probability to 1.
FINDING_EDGES = 1 / (1 + np.exp(-0.4 * np.sinh(np.arange(-40, 35) / 8)))
FINDING_BINS = len(FINDING_EDGES) + 1


class Scoring(ABC):
    forecaster: ClassVar[forecast.Forecaster]

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = classes

    @property
    def answers_per_case(self) -> int:
        return self.answers(np.zeros((1, len(self.classes)))).size

    @abstractmethod
    def answers(self, probs: Floats) -> Integers:
        """From [N, C] raw probabilities, with no operating point."""

    @abstractmethod
    def exact(
        self, probs: Floats, labels: Integers, patients: Integers, answers: Integers | None = None
    ) -> AnyEvaluation:
        """The figures, where every case's score is at hand."""

    @abstractmethod
    def terms(self) -> Schema:
        """Those of a `tally`."""

    @abstractmethod
    def tally(self, probs: Floats, labels: Integers, patients: Integers) -> NamedArrays:
        """One site's sums over its labelled cases."""

    @abstractmethod
    def cases(self, tally: NamedArrays) -> int:
        """How many it is of."""

    @abstractmethod
    def is_possible(self, tally: NamedArrays) -> bool:
        """Whether its counts agree with each other."""

    @abstractmethod
    def evaluation(self, tally: NamedArrays) -> AnyEvaluation:
        """The figures of one tally, or of a total of them."""

    @abstractmethod
    def changes_term(self) -> Term:
        """That of `changes`."""

    @abstractmethod
    def changes(
        self, answers: Integers, others: Integers, labels: Integers, patients: Integers
    ) -> Integers:
        """The sums of where `answers` are right and `others` wrong, and the other way round."""

    @abstractmethod
    def paired(self, changes: Integers, cases: int) -> Paired:
        """The figures of the `changes` on that many cases."""

    def over_alone(self, tally: NamedArrays, changes: Integers) -> OverAlone | None:
        """From the federation's model's tally, and its changes from the sites' own models."""
        together = self.evaluation(tally)
        return OverAlone.between(together, self.paired(changes, together.images))

    def empty(self) -> AnyEvaluation:
        return self.evaluation(zeros(self.terms()))


class ClassScoring(Scoring):
    forecaster = forecast.OF_CLASSES

    def answers(self, probs: Floats) -> Integers:
        return np.asarray(probs.argmax(axis=1))

    def exact(
        self, probs: Floats, labels: Integers, patients: Integers, answers: Integers | None = None
    ) -> Evaluation:
        return Evaluation.exact(probs, labels, self.classes, patients, answers)

    def terms(self) -> Schema:
        count = len(self.classes)
        return Tally.terms(count) | {"by_patient": Term.counts(1 + 2 * count, SUMS)}

    def tally(self, probs: Floats, labels: Integers, patients: Integers) -> NamedArrays:
        by_patient = of_answers(self.answers(probs), labels, patients, len(self.classes))
        return Tally.of(probs, labels).sums() | {"by_patient": by_patient}

    def cases(self, tally: NamedArrays) -> int:
        return int(tally["confusion"].sum())

    def is_possible(self, tally: NamedArrays) -> bool:
        return Tally.from_sums(tally).is_possible(len(self.classes))

    def evaluation(self, tally: NamedArrays) -> Evaluation:
        return Evaluation.of_sums(tally, self.classes)

    def changes_term(self) -> Term:
        return Term.counts(1 + len(self.classes), SUMS)

    def changes(
        self, answers: Integers, others: Integers, labels: Integers, patients: Integers
    ) -> Integers:
        return paired.changes(answers, others, labels, patients, len(self.classes))

    def paired(self, changes: Integers, cases: int) -> Paired:
        return Paired.of(changes, self.classes)


class FindingScoring(Scoring):
    forecaster = forecast.OF_FINDINGS

    def answers(self, probs: Floats) -> Integers:
        return (probs >= 0.5).astype(np.int64)

    def exact(
        self, probs: Floats, labels: Integers, patients: Integers, answers: Integers | None = None
    ) -> FindingsEvaluation:
        answers = self.answers(probs) if answers is None else answers
        counts = [exact_counts(*columns) for columns in zip(probs.T, labels.T, strict=True)]
        by_patient = per_finding(answers == labels, labels, patients)
        return FindingsEvaluation.of(len(labels), counts, by_patient, self.classes)

    def terms(self) -> Schema:
        return {
            "cases": Term.counts(),
            # Each finding's cases per bin of its probability: those with it, and those without.
            "positives": Term.counts(len(self.classes), FINDING_BINS),
            "negatives": Term.counts(len(self.classes), FINDING_BINS),
            "by_patient": self.changes_term(),
        }

    def tally(self, probs: Floats, labels: Integers, patients: Integers) -> NamedArrays:
        sums = zeros(self.terms())
        bins = FINDING_EDGES.searchsorted(probs)
        for name, side in (("positives", 1), ("negatives", 0)):
            cases, findings = np.nonzero(labels == side)
            np.add.at(sums[name], (findings, bins[cases, findings]), 1)
        sums["cases"] = np.array(len(labels))
        sums["by_patient"] = per_finding(self.answers(probs) == labels, labels, patients)
        return sums

    def cases(self, tally: NamedArrays) -> int:
        return int(tally["cases"])

    def is_possible(self, tally: NamedArrays) -> bool:
        sides = Sides(tally["by_patient"])
        each = sides.present + sides.absent
        counts = np.array([tally["positives"].sum(axis=1), tally["negatives"].sum(axis=1)])
        return (
            [own.images for own in each] == counts.ravel().tolist()
            and all(own.gained <= own.images <= own.images_squared for own in each)
            and int(counts.sum(axis=0).max()) <= self.cases(tally)
        )

    def evaluation(self, tally: NamedArrays) -> FindingsEvaluation:
        counts = list(zip(tally["positives"], tally["negatives"], strict=True))
        return FindingsEvaluation.of(self.cases(tally), counts, tally["by_patient"], self.classes)

    def changes_term(self) -> Term:
        return Term.counts(2, 1 + len(self.classes), SUMS)

    def changes(
        self, answers: Integers, others: Integers, labels: Integers, patients: Integers
    ) -> Integers:
        values = (answers == labels).astype(int) - (others == labels)
        return per_finding(values, labels, patients)

    def paired(self, changes: Integers, cases: int) -> Paired:
        return Paired.of_findings(changes, self.classes, cases)


def scoring_for(form: Form, classes: Sequence[str]) -> Scoring:
    return FindingScoring(classes) if form.findings else ClassScoring(classes)
