"""How sure a private head may be, from one noised sum over the patients that it was trained on.

Each estimate starts from what so many labels usually give, and moves as far as the sum stands out
from its noise. The constants were chosen on validation images.
"""

import math

import numpy as np

from frugalfed.core.arrays import Floats
from frugalfed.protocol.privacy import LOGIT_RANGE
from frugalfed.protocol.private_counts import LabelCounts

HALF_STRENGTH = 40  # patients per class and unit of noise, at which half of a logit is signal
MOST_TRUST = 1.2
CONFIDENCE_SLOPE = 0.2  # what a mean confidence gains when the logits grow by a factor of e
ANSWER_VARIANCE = 0.15  # of one patient's overconfidence
SCALE_DOUBT = 0.5  # how far the logarithm of the best scale usually lies from the usual one
USUAL_SPREAD = 0.55  # of a finding's logit where it is absent
SPREAD_DOUBT = 0.15
LEAST_SPREAD = 0.25
LEAST_LIFT = 0.2  # of a finding's logit where it is present, in units of that spread


def usual_trust(strength: Floats) -> Floats:
    """The usual best factor on the logits, for so many patients per unit of noise."""
    return MOST_TRUST * np.sqrt(strength / (strength + HALF_STRENGTH))


def further_trust(overconfidence: float, patients: float, deviation: float) -> float:
    """The factor that brings the mean confidence to the accuracy, by one step of Newton's.

    `overconfidence` is the total over those patients, with noise of that deviation.
    """
    patients = max(patients, 0)
    slope = CONFIDENCE_SLOPE * patients
    variance = deviation**2 + ANSWER_VARIANCE * patients
    step = -overconfidence * slope / (slope**2 + variance / SCALE_DOUBT**2)
    return math.exp(min(max(step, -1), 1))


def balanced_lines(
    total: Floats, deviation: float, read: LabelCounts, trust: Floats
) -> tuple[Floats, Floats]:
    """Each finding's cut and slope, by which its logit becomes a log-likelihood ratio.

    `total` [2C] is the sum of `objectives.separation`. The logit is taken to be Gaussian on each
    side, and to have a mean of zero over all cases.
    """
    of_present, of_absent = LOGIT_RANGE * total.reshape(2, -1)
    noise = LOGIT_RANGE * deviation
    present = np.maximum(read.per_class, 1)
    absent = np.maximum(read.known - read.per_class, 1)
    share = present / (present + absent)
    to_spread = math.sqrt(len(share) * math.pi / 2) / absent  # from a total of absolute values
    spread = _between(USUAL_SPREAD, SPREAD_DOUBT, of_absent * to_spread, noise * to_spread)
    spread = np.maximum(spread, LEAST_SPREAD)
    lift_noise = np.hypot(noise / present, spread / np.sqrt(present))
    usual_lift = (1 - share) * trust * spread
    lift = _between(usual_lift, trust * spread, of_present / present, lift_noise)
    gap = np.maximum(lift / (1 - share), LEAST_LIFT * spread)  # between the two sides' means
    return (0.5 - share) * gap, gap / (spread**2 + share * (1 - share) * gap**2)


def _between(usual: Floats | float, doubt: Floats | float, seen: Floats, noise: Floats) -> Floats:
    """The mean of two estimates, each weighted by its precision."""
    return np.asarray((usual * noise**2 + seen * doubt**2) / (noise**2 + doubt**2))
