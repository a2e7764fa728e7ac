"""Sums over patients, from which an interval learns how alike one patient's images score."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from frugalfed.core.arrays import Integers


class ByPatient(NamedTuple):
    """Of a value per image: 1 or 0 for right or wrong, or 1, 0 or -1 for a change. Sites add up."""

    images: int
    gained: int  # values of 1
    lost: int  # values of -1
    patients: int
    images_squared: int  # these four are summed over patients
    net_squared: int
    gained_by_images: int
    lost_by_images: int

    @classmethod
    def of(cls, values: ArrayLike, patients: Integers) -> Self:
        _, own, sizes = np.unique(patients, return_inverse=True, return_counts=True)
        up, down = (np.bincount(own[np.equal(values, v)], minlength=len(sizes)) for v in (1, -1))
        plain = sizes.sum(), up.sum(), down.sum(), len(sizes)
        products = sizes @ sizes, (up - down) @ (up - down), up @ sizes, down @ sizes
        return cls(*map(int, (*plain, *products)))

    @property
    def mean(self) -> float:
        return (self.gained - self.lost) / self.images

    @property
    def design_effect(self) -> float:
        """How many of these images say as much as one independent image (Kish, 1965)."""
        if (pairs := self.images_squared - self.images) <= 0 or not self.images:
            return 1
        mean = self.mean
        variance = max(0, (self.gained + self.lost) / self.images - mean**2)
        cross = self.gained_by_images - self.lost_by_images
        between = self.net_squared - 2 * mean * cross + mean**2 * self.images_squared
        # Few patients cannot show how alike their images are, so the estimate starts from "wholly".
        prior = pairs / max(1, self.patients)
        alike = (between - self.images * variance + prior) / (pairs * variance + prior)
        return 1 + min(1, max(0, alike)) * pairs / self.images

    @property
    def fewest_independent(self) -> float:
        """What the images are worth if a patient's are wholly alike."""
        return self.images**2 / max(1, self.images_squared)


def per_class(values: Integers, labels: Integers, patients: Integers, classes: int) -> Integers:
    """[1 + classes, 8]: of all images, and then of each class's."""
    subsets = [labels >= 0, *(labels == at for at in range(classes))]
    return np.array([ByPatient.of(values[each], patients[each]) for each in subsets])


def of_answers(answers: Integers, labels: Integers, patients: Integers, classes: int) -> Integers:
    """[1 + 2 * classes, 8]: for accuracy, each class's sensitivity, and each one's specificity."""
    right = per_class((answers == labels).astype(int), labels, patients, classes)
    others = ((at, labels != at) for at in range(classes))
    cleared = [ByPatient.of(answers[each] != at, patients[each]) for at, each in others]
    return np.concatenate([right, cleared])


def across_classes(whole: ByPatient, classes: list[ByPatient]) -> float:
    """How much patients with images in several classes widen a mean over classes, as a variance."""
    within = sum(each.images * each.design_effect for each in classes)
    return max(1, whole.design_effect * sum(each.images for each in classes) / max(1, within))
