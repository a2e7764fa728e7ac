"""What a private run knows of its hold-out and its labels: counts of patients, with noise."""

import math

import numpy as np

from frugalfed.core.settings import Params
from frugalfed.protocol.privacy import patients_to_learn
from frugalfed.results.evaluation import Figure, Z, mean_of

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


class NoisedLabels(Params):
    """The labelled patients per class that a cycle trained on, over all sites."""

    classes: tuple[str, ...]
    patients: tuple[float, ...]
    deviation: float  # of the noise in each count
    noise: float  # the run's, as `protocol.privacy.total_noise` gives it

    @property
    def needed(self) -> int:
        """About how many labelled patients a class needs to stand out from the run's noise."""
        return patients_to_learn(self.noise)

    @property
    def thin_classes(self) -> tuple[str, ...]:
        """Those that seem to have too few patients to be learnt."""
        counts = zip(self.classes, self.patients, strict=True)
        return tuple(name for name, count in counts if count < self.needed)
