"""What a private run knows of its hold-out and its labels: counts of patients, with noise."""

import math
from collections.abc import Iterable

import numpy as np

from frugalfed.core.arrays import Floats
from frugalfed.core.settings import Params
from frugalfed.protocol.privacy import WEAK_WEIGHT, patients_to_learn
from frugalfed.results.evaluation import Figure, Z, mean_of, wilson

SHARES = np.linspace(0, 1, 1001)
FEWEST_DEVIATIONS = 2  # a count of patients within this many deviations of zero gives no figure


def noised_share(right: float, wrong: float, deviation: float) -> Figure | None:
    """The share that is right, from two counts that each have noise of that deviation.

    The 95% interval holds the shares that a score test accepts (Fieller, 1954), allowing for the
    draw of the patients and for the noise. With no noise it is Wilson's.
    """
    count = right + wrong
    if count <= FEWEST_DEVIATIONS * math.sqrt(2) * deviation:
        return None
    value = min(max(right / count, 0), 1)
    from_patients = count * SHARES * (1 - SHARES)
    from_noise = deviation**2 * (SHARES**2 + (1 - SHARES) ** 2)
    accepted = SHARES[(right - count * SHARES) ** 2 <= Z**2 * (from_patients + from_noise)]
    return Figure(value=value, low=accepted.min(initial=value), high=accepted.max(initial=value))


def noised_area(present: Floats, absent: Floats, deviations: tuple[float, float]) -> Figure | None:
    """The area under the ROC curve, from each side's noised counts per rising bin.

    Pairs within a bin count half. A good model ranks more than half of those rightly, so the
    interval reaches further up.
    """
    sizes = float(present.sum()), float(absent.sum())
    least = FEWEST_DEVIATIONS * math.sqrt(len(present)) * np.array(deviations)
    if np.any(sizes <= least):
        return None
    own, others = present / sizes[0], absent / sizes[1]
    outranks = others.cumsum() - others / 2
    is_outranked = 1 - own.cumsum() + own / 2
    area = min(max(float(own @ outranks), 0), 1)
    sides = zip((outranks, is_outranked), deviations, sizes, strict=True)
    noise = Z * math.hypot(*(np.linalg.norm(ranks - area) * d / size for ranks, d, size in sides))
    count = 1 / (1 / sizes[0] + 1 / sizes[1])
    drawn = wilson(area * count, count)
    assert drawn is not None
    tied = max(0, float(own @ others)) * max(0, area - 0.5)
    low = area - math.hypot(area - drawn.low, noise)
    high = area + math.hypot(drawn.high - area, noise) + tied
    return Figure(value=area, low=max(0, low), high=min(1, high))


class NoisedScores(Params):
    """Held-out patients per class that the model got right and wrong.

    A patient counts once, shared equally among their labelled images. A figure is None where the
    noise hides whether there are any patients.
    """

    classes: tuple[str, ...]
    right: tuple[float, ...]
    wrong: tuple[float, ...]
    deviation: float  # of the noise in each count

    @property
    def patients(self) -> int:
        return max(0, round(sum(self.right) + sum(self.wrong)))

    @property
    def accuracy(self) -> Figure | None:
        deviation = self.deviation * math.sqrt(len(self.classes))
        return noised_share(sum(self.right), sum(self.wrong), deviation)

    @property
    def sensitivity(self) -> dict[str, Figure | None]:
        counts = zip(self.classes, self.right, self.wrong, strict=True)
        return {name: noised_share(right, wrong, self.deviation) for name, right, wrong in counts}

    @property
    def balanced_accuracy(self) -> Figure | None:
        """The mean sensitivity, if every class has one."""
        known = [each for each in self.sensitivity.values() if each is not None]
        return mean_of(known, independent=True) if len(known) == len(self.classes) else None

    @property
    def auc(self) -> None:
        """None: counts of right and wrong answers give none."""


class NoisedFindings(Params):
    """Held-out patients per finding and rising bin of the model's probability.

    The model answers a finding in the upper half of the bins. A patient counts as in
    `NoisedScores`, and means are over the findings that have a figure.
    """

    classes: tuple[str, ...]
    present: tuple[tuple[float, ...], ...]
    absent: tuple[tuple[float, ...], ...]
    deviations: tuple[float, float]  # of the noise in each count of those two

    @property
    def patients(self) -> int:
        return max(0, round(float(np.sum([self.present, self.absent])) / len(self.classes)))

    @property
    def accuracy(self) -> None:
        """None: a model that never finds a rare finding would have a high one."""

    @property
    def sensitivity(self) -> dict[str, Figure | None]:
        return self._in_upper_half(np.array(self.present), self.deviations[0])

    @property
    def specificity(self) -> dict[str, Figure | None]:
        return self._in_upper_half(np.array(self.absent)[:, ::-1], self.deviations[1])

    @property
    def aucs(self) -> dict[str, Figure | None]:
        sides = zip(self.classes, np.array(self.present), np.array(self.absent), strict=True)
        return {name: noised_area(own, others, self.deviations) for name, own, others in sides}

    @property
    def auc(self) -> Figure | None:
        return _mean(self.aucs.values())

    @property
    def balanced_accuracy(self) -> Figure | None:
        pairs = zip(self.sensitivity.values(), self.specificity.values(), strict=True)
        return _mean(each for pair in pairs if all(pair) for each in pair)

    def _in_upper_half(self, counts: Floats, deviation: float) -> dict[str, Figure | None]:
        halves = counts.reshape(len(counts), 2, -1)
        deviation *= math.sqrt(halves.shape[2])
        rows = zip(self.classes, halves.sum(axis=2).tolist(), strict=True)
        return {name: noised_share(upper, lower, deviation) for name, (lower, upper) in rows}


AnyNoisedScores = NoisedScores | NoisedFindings


def _mean(figures: Iterable[Figure | None]) -> Figure | None:
    known = [each for each in figures if each is not None]
    return mean_of(known, independent=True) if known else None


class NoisedLabels(Params):
    """The patients of each class, or with each finding, that a cycle trained on at all sites."""

    classes: tuple[str, ...]
    patients: tuple[float, ...]
    weak: tuple[float, ...] = ()  # those with only weak labels, if there seem to be any
    deviation: float  # of the noise in each count
    noise: float  # the run's, as `protocol.privacy.total_noise` gives it

    @property
    def needed(self) -> int:
        """About how many labelled patients a class needs to stand out from the run's noise."""
        return patients_to_learn(self.noise)

    @property
    def thin_classes(self) -> tuple[str, ...]:
        """Those that seem to have too few patients to be learnt."""
        worth = np.add(self.patients, WEAK_WEIGHT * np.array(self.weak or 0))
        counts = zip(self.classes, worth, strict=True)
        return tuple(name for name, count in counts if count < self.needed)
