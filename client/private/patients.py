"""A site's images by patient: what each adds to a count or a score, and their mean features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from frugalfed.client.interface import UNLABELLED, SiteCases, SiteInputs
from frugalfed.client.private.budget import Sum
from frugalfed.client.private.noise import Reals
from frugalfed.client.private.spending import Identities
from frugalfed.core.arrays import Floats, Integers, Mask


@dataclass(frozen=True)
class Points:
    """Means of features, each over some images of one patient, in order of patient."""

    patient: Integers  # [R]
    labels: Integers  # [R]
    features: Floats  # [R, D]


class Patients:
    """An image with no known patient is a patient of its own."""

    def __init__(self, images: SiteCases) -> None:
        self.images = images
        known = np.arange(len(images.ids)) if images.patients is None else images.patients
        _, first, self.of_image = np.unique(known, return_index=True, return_inverse=True)
        self.count = len(first)
        self.is_labelled: Mask = images.labels != UNLABELLED  # per image
        self.has_label: Mask = self.total(self.is_labelled) > 0  # per patient
        keys = [] if images.patient_keys is None else [images.patient_keys[at] for at in first]
        whose = np.concatenate([self.of_image, np.arange(len(keys))])
        self.who = Identities.of([*images.ids, *keys], whose)

    def total(self, values: Reals | Mask) -> Reals:
        """[P]: each patient's sum of a value per image."""
        return np.bincount(self.of_image, values, self.count).astype(np.float64)

    def tally(self, column: Integers, counted: Mask, columns: int, share: float) -> Sum:
        """Patients per column. Each counts once, shared equally among their `counted` images."""
        cells = self.of_image[counted] * columns + column[counted]
        counts = np.bincount(cells, minlength=self.count * columns).reshape(-1, columns)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return Sum.of_counts(self.who, shares, share)

    def census(self, classes: int, share: float) -> Sum:
        """Labelled patients per class, and then those with no label."""
        column = np.where(self.is_labelled, self.images.labels, classes)
        counted = self.is_labelled | ~self.has_label[self.of_image]
        return self.tally(column, counted, classes + 1, share)

    def head_count(self, share: float) -> Sum:
        """Patients with a label, and those with none."""
        return Sum.of_counts(self.who, np.stack([self.has_label, ~self.has_label], 1) * 1.0, share)

    def score(self, answers: Integers, classes: int, share: float) -> Sum:
        """Patients per class whose answers are right, and then those whose answers are wrong."""
        labels = self.images.labels
        column = labels + classes * (answers != labels)
        return self.tally(column, self.is_labelled, 2 * classes, share)

    @cached_property
    def means(self) -> Points:
        """One point per patient, from all of their images. It needs the images' features."""
        everything = np.arange(len(self.of_image))
        return self._points(everything, np.full(len(everything), UNLABELLED))

    @cached_property
    def single_images(self) -> Points:
        """One point per patient, from their first image."""
        rows = np.unique(self.of_image, return_index=True)[1]
        return self._points(rows, np.full(len(rows), UNLABELLED))

    @cached_property
    def labelled_means(self) -> Points:
        """One point for each class among a patient's labels."""
        rows = np.flatnonzero(self.is_labelled)
        return self._points(rows, self.images.labels[rows])

    def _points(self, rows: Integers, labels: Integers) -> Points:
        pairs = np.stack([self.of_image[rows], labels])
        pairs, point, sizes = np.unique(pairs, axis=1, return_inverse=True, return_counts=True)
        point = point.ravel()
        assert isinstance(self.images, SiteInputs)
        features = np.asarray(self.images.values)
        weights = (1 / sizes[point]).astype(np.float32)
        means = csr_array((weights, (point, self.images.rows[rows])), (len(sizes), len(features)))
        return Points(pairs[0], pairs[1], means @ features)
