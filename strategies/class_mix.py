"""What the sites' label counts say about their classes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from frugalfed.core.arrays import Floats, Integers, Mask

CONCENTRATIONS = np.geomspace(300, 0.1, 36)  # falling, so that a tie trusts the counts least


def concentration(counts: Sequence[Sequence[int]]) -> float:
    """Of the symmetric Dirichlet prior under which the sites' counts are most likely.

    It is small if each site holds a few classes, and large if all hold an even mix.
    """
    table, alpha = np.array(counts), CONCENTRATIONS[:, None]
    total = alpha * table.shape[1]
    per_site = gammaln(total) - gammaln(total + table.sum(axis=1))
    per_count = gammaln(alpha + table[table > 0]) - gammaln(alpha)
    likelihood = per_site.sum(axis=1) + per_count.sum(axis=1)
    return float(CONCENTRATIONS[likelihood.round(6).argmax()])


def log_prior(counts: Floats | Integers, has_label: Mask) -> list[float]:
    """What is added to the logits in training, so that the model itself favours no class.

    A class without any label counts as an average one, or nothing would hold its logit down.
    """
    shifts: list[float] = np.log(np.where(has_label, counts, counts.mean()) + 1).tolist()
    return shifts
