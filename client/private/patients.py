"""A site's cases by patient: what each adds to a count or a score, and their mean features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from frugalfed.client.interface import UNLABELLED, SiteCases, SiteInputs, WeakLabels
from frugalfed.client.private.budget import Sum
from frugalfed.client.private.noise import Reals
from frugalfed.client.private.spending import Identities
from frugalfed.core.arrays import Floats, Integers, Mask
from frugalfed.protocol.private_counts import CensusColumns, finding_cells
from frugalfed.targets.labels import is_labelled


@dataclass(frozen=True)
class Points:
    """Means, each over some cases of one patient, in order of patient."""

    patient: Integers  # [R]
    features: Floats  # [R, D]
    targets: Floats  # [R, C]: the share of the cases that are of each class, or have each finding
    known: Floats  # [R, C]: the share of which that is known


class Patients:
    """A case with no known patient is a patient of its own.

    The weak labels of a patient who has a reader's label are not used.
    """

    def __init__(self, cases: SiteCases, classes: int) -> None:
        self.cases = cases
        self.classes = classes
        self.has_findings = cases.labels.ndim == 2
        known = np.arange(len(cases.ids)) if cases.patients is None else cases.patients
        _, self._first, self.of_case = np.unique(known, return_index=True, return_inverse=True)
        self.count = len(self._first)
        self.is_labelled = is_labelled(cases.labels)  # per case
        self.has_label: Mask = self.total(self.is_labelled) > 0  # per patient
        none = WeakLabels(np.full_like(cases.labels, UNLABELLED), np.zeros(len(cases.ids)))
        self._weak = cases.weak or none
        is_weak = is_labelled(self._weak.labels) & (self._weak.confidence > 0)
        self._is_weak: Mask = is_weak & ~self.has_label[self.of_case]
        # Per patient: the mean confidence of the weak labels that are used, or 0.
        self.confidence = self.mean(self._weak.confidence.clip(0, 1), self._is_weak)
        self.is_taught: Mask = self.has_label | (self.confidence > 0)

    @cached_property
    def who(self) -> Identities:
        cases = self.cases
        keys = [] if cases.patient_keys is None else [cases.patient_keys[at] for at in self._first]
        whose = np.concatenate([self.of_case, np.arange(len(keys))])
        return Identities.of([*cases.ids, *keys], whose)

    def total(self, values: Reals | Mask) -> Reals:
        """[P]: each patient's sum of a value per case."""
        return np.bincount(self.of_case, values, self.count).astype(np.float64)

    def mean(self, values: Floats, counted: Mask) -> Reals:
        """[N, ...] -> [P, ...]: each patient's mean over their `counted` cases, or zeros."""
        rows = np.flatnonzero(counted)
        patient = self.of_case[rows]
        shares = 1 / self.total(counted)[patient]
        return np.asarray(csr_array((shares, (patient, rows)), (self.count, len(counted))) @ values)

    def first_unlabelled(self, turns: Reals, wanted: Reals) -> Mask:
        """[N]: so many of each patient's unlabelled cases, those with the earliest turns."""
        free = np.flatnonzero(~self.is_labelled)
        free = free[np.lexsort((turns[free], self.of_case[free]))]
        patient = self.of_case[free]
        place = np.arange(len(free)) - patient.searchsorted(patient)
        chosen = np.zeros(len(turns), bool)
        chosen[free] = place < wanted[patient]
        return chosen

    def census(self, share: float) -> Sum:
        """Patients per class, in the order of the `CensusColumns`."""
        columns = CensusColumns(self.classes, self.has_findings)
        read = self.mean(columns.of_labels(self.cases.labels), self.is_labelled)
        weak = self.mean(columns.of_labels(self._weak.labels), self._is_weak)
        rows = np.column_stack([read, self.confidence[:, None] * weak, ~self.is_taught])
        return Sum.of_counts(self.who, rows / columns.reach, share * columns.reach**2)

    def head_count(self, share: float) -> Sum:
        """Patients with a label, weak or not, and those with none."""
        return Sum.of_counts(self.who, np.stack([self.is_taught, ~self.is_taught], 1) * 1.0, share)

    def score(self, probs: Floats, share: float) -> Sum:
        """Patients per class whose answers are right, and then those whose answers are wrong.

        Of findings, it has the `finding_cells`.
        """
        labels = self.cases.labels
        if self.has_findings:
            cells = finding_cells(probs, labels)
        else:
            column = labels + self.classes * (probs.argmax(axis=1) != labels)
            cells = np.asarray(column[:, None] == np.arange(2 * self.classes), np.float64)
        return Sum.of_counts(self.who, self.mean(cells, self.is_labelled), share)

    @cached_property
    def means(self) -> Points:
        """One point per patient, from all of their cases. It needs the cases' features."""
        return self._points(np.arange(len(self.of_case)), self.of_case)

    @cached_property
    def single_cases(self) -> Points:
        """One point per patient, from their first case."""
        return self._points(self._first, np.arange(self.count))

    @cached_property
    def single_labels(self) -> Points:
        """One point per patient who has a reader's label, from the first such case."""
        rows = np.flatnonzero(self.is_labelled)
        first = np.unique(self.of_case[rows], return_index=True)[1]
        return self._points(rows[first], np.arange(len(first)))

    @cached_property
    def taught_means(self) -> Points:
        """One point for each different label that readers gave a patient.

        A patient's weak labels make one point, in which the wrong ones are outvoted.
        """
        rows = np.flatnonzero(self.is_labelled | self._is_weak)
        keys = np.column_stack([self.of_case[rows], self.cases.labels[rows]])
        return self._points(rows, np.unique(keys, axis=0, return_inverse=True)[1].ravel())

    def _points(self, rows: Integers, point: Integers) -> Points:
        """`point` numbers the point of each of those rows, in order of patient."""
        cases = self.cases
        assert isinstance(cases, SiteInputs)
        _, first, sizes = np.unique(point, return_index=True, return_counts=True)
        shares = (1 / sizes[point]).astype(np.float32)

        def means(values: Floats, at: Integers) -> Floats:
            return np.asarray(csr_array((shares, (point, at)), (len(sizes), len(values))) @ values)

        labels = cases.labels.copy()
        labels[self._is_weak] = self._weak.labels[self._is_weak]
        if self.has_findings:
            targets = labels == 1
            known = labels != UNLABELLED
        else:
            targets = labels[:, None] == np.arange(self.classes)
            known = np.ones_like(targets)
        features = means(np.asarray(cases.values), cases.rows[rows])
        patient = self.of_case[rows[first]]
        return Points(patient, features, means(targets * 1.0, rows), means(known * 1.0, rows))
