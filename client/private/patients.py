"""What each patient contributes to a count, a centre and a gradient, and who is asked for."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from frugalfed.client.interface import UNLABELLED, SiteImages
from frugalfed.client.private.mechanism import Contributions, Reals, uniform
from frugalfed.core.arrays import Integers

FULL_RESIDUAL = 0.3  # an error this long, or longer, has a patient's whole weight
MOST_PICKS = 2  # of one patient's images in a request; more would add little


def numbered(images: SiteImages) -> Integers:
    """Each image's patient, from 0. An image with no known patient is one of its own."""
    if images.patients is None:
        return np.arange(len(images.ids))
    return np.unique(images.patients, return_inverse=True)[1]


def unit(rows: Reals) -> Reals:
    scaled: Reals = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return scaled


@dataclass(frozen=True)
class Patients:
    """A row for each class among a patient's labels, or one row for a patient with none."""

    patient: Integers  # [R]
    labels: Integers  # [R]
    points: Reals  # [R, D]: the mean direction of those images' features

    @classmethod
    def of(cls, images: SiteImages, features: Reals | None = None) -> "Patients":
        patient, known = numbered(images), images.labels != UNLABELLED
        used = np.flatnonzero(known | ~np.isin(patient, patient[known]))
        pairs = np.stack([patient[used], images.labels[used]])
        pairs, row = np.unique(pairs, axis=1, return_inverse=True)
        if features is None:
            return cls(pairs[0], pairs[1], np.ones((pairs.shape[1], 1)))
        with np.errstate(all="ignore"):
            weights = 1 / np.linalg.norm(features, axis=1)[used]
        shape = pairs.shape[1], len(features)
        return cls(pairs[0], pairs[1], csr_array((weights, (row.ravel(), used)), shape) @ features)

    def folded(self, signs: Reals, buckets: Integers, width: int) -> "Patients":
        """With each feature added to one of `width` buckets, and the result at length 1."""
        fold = csr_array((signs, (np.arange(len(signs)), buckets)), (len(signs), width))
        return replace(self, points=unit((self.points @ fold).astype(np.float64)))

    def counts(self, classes: int) -> Contributions:
        """[C + 1, 1]: patients per class, and then those with no label."""
        return self._contributing(np.eye(classes + 1)[self.labels], np.ones((len(self.labels), 1)))

    def offsets(self, centre: Reals, radius: float) -> Contributions:
        """[1, K]: from the centre to each patient, in radii."""
        return self._contributing(np.ones((len(self.labels), 1)), (self.points - centre) / radius)

    def gradients(self, axis: Reals, weights: Reals, priors: Reals) -> Contributions:
        """[C, K]: the way down a softmax's loss, on the directions at right angles to `axis`."""
        points = unit(self.points - np.outer(self.points @ axis, axis))
        errors = np.eye(len(weights))[self.labels] - softmax(points @ weights.T + priors, axis=1)
        errors[self.labels == UNLABELLED] = 0
        return self._contributing(errors / FULL_RESIDUAL, points)

    def _contributing(self, left: Reals, right: Reals) -> Contributions:
        return Contributions(left, right, self.patient, self.labels != UNLABELLED)


def independent_picks(patient: Integers, rate: float) -> Integers:
    """Positions of about `rate` images per patient. Nobody's chance depends on anybody else."""
    if not len(patient):
        return patient
    order = np.lexsort((uniform(len(patient)), patient))
    ranked = patient[order]
    wanted = np.floor(min(rate, MOST_PICKS) + uniform(int(ranked[-1]) + 1))
    return np.sort(order[np.arange(len(order)) - ranked.searchsorted(ranked) < wanted[ranked]])
