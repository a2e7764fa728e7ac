"""Fits a ridge head's temperature from sums, by how it would score each label if left without it.

Ridge regression gives that score in closed form from the label's leverage: the share of its own
fitted value that a label decides. As in generalised cross-validation (Craven and Wahba, 1979),
an average stands in for each label's own, so that sites need no other site's features.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_softmax

from frugalfed.core.arrays import Floats, Integers

TEMPERATURES = np.geomspace(1 / 4, 8, 61)
PRIOR_WEIGHT = 2  # on the squared logarithm, so that a few labels leave the temperature near 1
MOST_LEVERAGE = 0.95


def leverages(counts: Floats, weights: Floats, total: float) -> Floats:
    """[C]: that of one label of each class, given its weight and the `total` of all leverages."""

    def at(log_odds: float) -> Floats:
        odds = weights * np.exp(log_odds)
        shares: Floats = odds / (1 + odds)
        return shares

    reachable = np.clip(total, 1e-6, MOST_LEVERAGE * counts.sum())
    return at(brentq(lambda log_odds: counts @ at(log_odds) - reachable, -50, 50))


def left_out_losses(
    logits: Floats, labels: Integers, leverage: Floats, gains: Floats, offsets: Floats
) -> Floats:
    """The labels' total cross-entropy at each of TEMPERATURES.

    Each class's logit is its gain times a fit of 0s and 1s, plus its offset.
    """
    own = leverage[labels, None]
    truth = np.eye(logits.shape[1])[labels]
    left_out = (logits - own * (gains * truth + offsets)) / (1 - own)
    return np.array([-(log_softmax(left_out / each, 1) * truth).sum() for each in TEMPERATURES])


def best_temperature(losses: Floats) -> float:
    """From the sum of the sites' `left_out_losses`."""
    return float(TEMPERATURES[np.argmin(losses + PRIOR_WEIGHT * np.log(TEMPERATURES) ** 2)])
