"""What each patient adds to a round of the private method."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat
from scipy.special import softmax

from frugalfed.client.private.budget import Sum
from frugalfed.client.private.clipping import Contributions
from frugalfed.client.private.noise import Reals
from frugalfed.client.private.patients import Patients, Points
from frugalfed.core.arrays import Integers, NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.settings import Params, Share, validated
from frugalfed.protocol import messages, privacy

PATIENTS_AT_ONCE = 2048
TINY = 1e-12


class Options(Params):
    # Of what a patient has left, the part that this round may take.
    labelled: Share
    unlabelled: Share
    full_error: PositiveFloat = 1  # an error this long, or longer, has a patient's whole weight


@dataclass(frozen=True)
class Work:
    """One round's task. It is checked before any patient is seen, so no error rests on them."""

    objective: str
    options: Options
    given: NamedArrays
    shape: tuple[int, int]

    @classmethod
    def of(cls, task: messages.Train, given: NamedArrays, classes: int, width: int) -> "Work":
        objective = task.objective
        if objective not in privacy.OBJECTIVES:
            raise Refusal("A private run asked for work that its guarantee does not cover.")
        axes = given["axes"].size // width if "axes" in given else 0
        shapes: dict[str, tuple[int, ...]] = {"centre": (width,), "scale": (width,)}
        shapes["axes"] = axes, width
        if objective in (privacy.GRADIENT, privacy.STUDENT):
            shapes |= {"weights": (classes, width), "priors": (classes,)}
        if objective in (privacy.GUESSES, privacy.STUDENT):
            shapes["teacher"] = classes, width
        found = {name: each.shape for name, each in given.items() if each.dtype.kind == "f"}
        if found != shapes or len(given) != len(shapes):
            raise Refusal("A private run's task has the wrong arrays.")
        options = validated(Options, task.options, "objective")
        return cls(objective, options, given, privacy.shape_of(objective, classes, width))

    def over(self, patients: Patients) -> Sum:
        part = np.where(patients.has_label, self.options.labelled, self.options.unlabelled)
        if self.objective == privacy.GRADIENT:
            points = patients.labelled_means
        elif self.objective == privacy.SPREAD:  # a mean lies nearer the centre than an image does
            points = patients.single_images
        else:
            points = patients.means
        return Sum(patients.who, self.shape, self._parts(points, part), lambda left: part * left)

    def _parts(self, points: Points, part: Reals) -> Iterator[Contributions]:
        used = np.flatnonzero(part[points.patient])
        patient = points.patient[used]
        firsts = np.unique(patient, return_index=True)[1]
        for rows in np.split(used, firsts[PATIENTS_AT_ONCE::PATIENTS_AT_ONCE]):
            with np.errstate(all="ignore"):
                offsets = points.features[rows].astype(np.float64)
                offsets -= self.given["centre"]
                offsets /= self.given["scale"]
                offsets = np.asarray(privacy.boosted(offsets, self.given["axes"]), np.float64)
                left, right = self._factors(offsets, points.labels[rows])
            yield Contributions(left, right, points.patient[rows])

    def _factors(self, offsets: Reals, labels: Integers) -> tuple[Reals, Reals]:
        ones = np.ones((len(offsets), 1))
        if self.objective == privacy.CENTRE:
            return ones, unit(np.hstack([offsets, privacy.CENTRE_WEIGHT * ones]))
        if self.objective == privacy.SPREAD:
            return ones, log_distances(offsets)
        points = unit(offsets)
        if self.objective == privacy.GRADIENT:
            targets = np.eye(len(self.given["weights"]))[labels]
        else:
            targets = softmax(points @ self.given["teacher"].T, axis=1)
        if self.objective == privacy.GUESSES:
            return ones, targets
        errors = targets - softmax(points @ self.given["weights"].T + self.given["priors"], axis=1)
        return errors / self.options.full_error, points


def unit(rows: Reals) -> Reals:
    scaled: Reals = rows / np.maximum(_lengths(rows), TINY)
    return scaled


def log_distances(offsets: Reals) -> Reals:
    """[R, 2], no longer than 1: a constant, and the logarithm of each row's length."""
    logs = np.log(np.maximum(_lengths(offsets), TINY)) / privacy.LOG_RANGE
    return np.hstack([np.ones_like(logs), logs.clip(-1, 1)]) / np.sqrt(2)  # type: ignore[no-any-return]


def _lengths(rows: Reals) -> Reals:
    lengths: Reals = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return lengths
