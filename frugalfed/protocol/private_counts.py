"""What a case adds to a private run's counts, and how the server reads their noised totals."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from frugalfed.core.arrays import Floats, Integers
from frugalfed.protocol.census import Census
from frugalfed.protocol.messages import RunSpec, Sizes
from frugalfed.targets.labels import UNLABELLED

STANDS_OUT = 3  # deviations of its noise, below which a count that is mostly zero is taken as zero
FINDINGS_REACH = 3  # so a patient counts whole with up to eight findings, present or unsure
# A held-out patient's part has a length of at most 1, if they have up to two findings.
PRESENT_WEIGHT = 0.5
ABSENT_WEIGHT = 0.7  # of all their absent findings together
SCORE_EDGES = (1 / 3, 1 / 2, 2 / 3)  # between the bins of a finding's raw probability


@dataclass(frozen=True)
class LabelCounts:
    """Patients with one kind of label. Each counts once, shared among their labelled cases."""

    total: float
    per_class: Floats  # [C]: those of each class, or with each finding
    known: Floats  # [C]: those of whom that is known, either way

    def plus(self, other: Self, weight: float) -> "LabelCounts":
        return LabelCounts(
            self.total + weight * other.total,
            self.per_class + weight * other.per_class,
            self.known + weight * other.known,
        )


@dataclass(frozen=True)
class NoisedCensus(Census):
    """Its counts are of patients. The sites' own sizes say nothing."""

    read: LabelCounts  # those with a reader's label
    weak: LabelCounts  # those with only weak labels, each by their confidence
    unlabelled: float
    deviation: float  # of the noise in each count

    @cached_property
    def together(self) -> Sizes:
        weak = round(self.weak.total)
        return Sizes(
            labelled=max(0, round(self.read.total)),
            unlabelled=max(0, round(self.unlabelled)) + weak,
            held_out=0,
            weak=weak,
        )


@dataclass(frozen=True)
class CensusColumns:
    """Those for readers' labels, as many for weak ones, and last one for patients with neither."""

    classes: int
    findings: bool

    @classmethod
    def of(cls, run: RunSpec) -> Self:
        return cls(len(run.classes), run.form.findings)

    @property
    def shape(self) -> tuple[int, int]:
        per_label = 2 * self.classes + 1 if self.findings else self.classes
        return 1, 2 * per_label + 1

    @property
    def reach(self) -> float:
        """The length up to which a patient's row counts whole."""
        return FINDINGS_REACH if self.findings else 1

    def of_labels(self, labels: Integers) -> Floats:
        """A row for each label. Of findings it has those present, those unsure, and a 1."""
        if not self.findings:
            return np.asarray(labels[:, None] == np.arange(self.classes), np.float64)
        return np.hstack([labels == 1, labels == UNLABELLED, np.ones((len(labels), 1))])

    def counts(self, row: Floats, deviation: float) -> tuple[LabelCounts, LabelCounts, float]:
        """From a total: readers' labels, weak labels, and the patients with neither."""
        read, weak = np.split(row[:-1], 2)
        columns = 1 if self.findings else self.classes  # whose noise is in the number of patients
        if self._label_counts(weak, deviation).total < STANDS_OUT * math.sqrt(columns) * deviation:
            weak = np.zeros_like(weak)
        return self._label_counts(read, deviation), self._label_counts(weak, deviation), row[-1]

    def _label_counts(self, row: Floats, deviation: float) -> LabelCounts:
        if not self.findings:
            return LabelCounts(float(row.sum()), row, np.full(self.classes, row.sum()))
        present, unsure = np.split(row[:-1], 2)
        known = row[-1] - unsure * (unsure > STANDS_OUT * deviation)
        return LabelCounts(float(row[-1]), present, known)


def finding_weights(findings: int) -> Floats:
    """[2, C, bins]: what a held-out case adds to a cell, where a finding is present, and absent.

    Present findings are few, so each can weigh more, and has less noise.
    """
    weights = np.array([PRESENT_WEIGHT, ABSENT_WEIGHT / math.sqrt(findings)])
    return np.broadcast_to(weights[:, None, None], (2, findings, len(SCORE_EDGES) + 1))


def finding_cells(probs: Floats, labels: Integers) -> Floats:
    """[N, C] raw probabilities and labels -> [N, cells], each with its weight."""
    bins = np.searchsorted(SCORE_EDGES, np.nan_to_num(probs), side="right")
    in_bin = bins[:, None, :, None] == np.arange(len(SCORE_EDGES) + 1)
    on_side = np.stack([labels == 1, labels == 0], axis=1)[..., None]
    weights = finding_weights(labels.shape[1])
    return np.asarray(in_bin * on_side * weights).reshape(len(labels), weights.size)
