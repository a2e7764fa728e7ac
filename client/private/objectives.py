"""What each patient adds to a round of the private method."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat
from scipy.special import expit, softmax

from frugalfed.client.private.budget import Sum
from frugalfed.client.private.clipping import Contributions
from frugalfed.client.private.noise import Reals
from frugalfed.client.private.patients import Patients, Points
from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.settings import Params, Share, validated
from frugalfed.protocol import messages, privacy

PATIENTS_AT_ONCE = 2048
TINY = 1e-12
TRIALS = (privacy.CONFIDENCE, privacy.SEPARATION)  # of the finished head, on readers' labels


class Options(Params):
    # Of what a patient has left, the part that this round may take.
    labelled: Share
    unlabelled: Share
    # Of a whole budget: what a labelled patient keeps for the head's trial, and spends on that.
    reserve: Share = 0
    weak: Share = 0  # likewise, the most that a step takes for weak labels of full confidence
    full_error: PositiveFloat = 1  # an error this long, or longer, has a patient's whole weight
    own_pull: NonNegativeFloat = 0  # by how much a label has raised its own case's logit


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
        if objective in (privacy.GRADIENT, privacy.STUDENT, *TRIALS):
            shapes |= {"weights": (classes, width), "priors": (classes,)}
        if objective in (privacy.GUESSES, privacy.STUDENT):
            shapes["teacher"] = classes, width
        found = {name: each.shape for name, each in given.items() if each.dtype.kind == "f"}
        if found != shapes or len(given) != len(shapes):
            raise Refusal("A private run's task has the wrong arrays.")
        options = validated(Options, task.options, "objective")
        return cls(objective, options, given, privacy.shape_of(objective, classes, width))

    def over(self, patients: Patients) -> Sum:
        if self.objective == privacy.GRADIENT:
            points = patients.taught_means
        elif self.objective in TRIALS:
            points = patients.single_labels
        elif self.objective == privacy.SPREAD:  # a mean lies nearer the centre than a case does
            points = patients.single_cases
        else:
            points = patients.means
        parts = self._parts(points, patients)
        return Sum(patients.who, self.shape, parts, lambda left: self._allowed(patients, left))

    def _allowed(self, patients: Patients, left: Reals) -> Reals:
        """[P]: the share of a budget that each patient may spend, given what they have left."""
        options = self.options
        if self.objective in TRIALS:
            return np.where(patients.has_label, options.reserve, 0.0)
        if self.objective != privacy.GRADIENT:
            return left * np.where(patients.is_taught, options.labelled, options.unlabelled)
        for_read = options.labelled * (left - options.reserve)
        for_weak = np.minimum(options.labelled * left, options.weak * patients.confidence**2)
        return np.where(patients.has_label, for_read, for_weak)

    def _parts(self, points: Points, patients: Patients) -> Iterator[Contributions]:
        spends = self._allowed(patients, np.ones(patients.count)) > 0
        used = np.flatnonzero(spends[points.patient])
        firsts = np.unique(points.patient[used], return_index=True)[1]
        for rows in np.split(used, firsts[PATIENTS_AT_ONCE::PATIENTS_AT_ONCE]):
            with np.errstate(all="ignore"):
                offsets = points.features[rows].astype(np.float64)
                offsets -= self.given["centre"]
                offsets /= self.given["scale"]
                offsets = _finite(privacy.boosted(offsets, self.given["axes"]))
                labels = _Labels(points.targets[rows], points.known[rows], patients.has_findings)
                left, right = self._factors(offsets, labels)
            yield Contributions(left, right, points.patient[rows])

    def _factors(self, offsets: Reals, labels: "_Labels") -> tuple[Reals, Reals]:
        given = self.given
        ones = np.ones((len(offsets), 1))
        if self.objective == privacy.CENTRE:
            return ones, unit(np.hstack([offsets, privacy.CENTRE_WEIGHT * ones]))
        if self.objective == privacy.SPREAD:
            return ones, log_distances(offsets)
        if self.objective in TRIALS:
            logits = _finite(offsets @ given["weights"].T) - self.options.own_pull * labels.targets
            if self.objective == privacy.SEPARATION:
                return ones, separation(logits, labels.targets, labels.known)
            return ones, overconfidence(logits + given["priors"], labels.targets)
        points = unit(offsets)
        if self.objective != privacy.GRADIENT:
            guesses = softmax(points @ given["teacher"].T, axis=1)
            if self.objective == privacy.GUESSES:
                return ones, guesses
            labels = _Labels(guesses, ones, are_findings=False)
        errors = labels.errors(points @ given["weights"].T + given["priors"])
        return errors / self.options.full_error, points


@dataclass(frozen=True)
class _Labels:
    targets: Floats  # as in `Points`
    known: Floats
    are_findings: bool

    def errors(self, logits: Reals) -> Reals:
        """[R, C]. A finding that nobody could tell has none."""
        probs = expit(logits) if self.are_findings else softmax(logits, axis=1)
        return np.asarray(self.targets - self.known * probs)


def overconfidence(logits: Reals, targets: Floats) -> Reals:
    """[R, 1]: the probability of each answer, less 1 where it is right."""
    is_right = np.take_along_axis(targets, logits.argmax(axis=1)[:, None], axis=1)
    return np.asarray(softmax(logits, axis=1).max(axis=1, keepdims=True) - is_right)


def separation(logits: Reals, targets: Floats, known: Floats) -> Reals:
    """[R, 2C]: each finding's logit where it is present, and then its size where it is absent."""
    scaled = (logits / privacy.LOGIT_RANGE).clip(-1, 1)
    sizes = np.abs(scaled) / np.sqrt(logits.shape[1])
    return np.hstack([targets * scaled, (known - targets) * sizes])


def unit(rows: Reals) -> Reals:
    scaled: Reals = rows / np.maximum(_lengths(rows), TINY)
    return scaled


def log_distances(offsets: Reals) -> Reals:
    """[R, 2], no longer than 1: a constant, and the logarithm of each row's length."""
    logs = np.log(np.maximum(_lengths(offsets), TINY)) / privacy.LOG_RANGE
    return np.hstack([np.ones_like(logs), logs.clip(-1, 1)]) / np.sqrt(2)  # type: ignore[no-any-return]


def _finite(values: Floats) -> Reals:
    """NaN for every overflow. Whether a product's is NaN or infinite can rest on the other rows."""
    return np.where(np.isinf(values), np.nan, values)


def _lengths(rows: Reals) -> Reals:
    lengths: Reals = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return lengths
