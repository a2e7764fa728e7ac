"""Request images at random, and more often those that the model doubts.

An image's chance rests on no other image, so a private run can use it.
"""

import numpy as np
from numpy.typing import NDArray

from frugalfed.client.query.pool import Pool
from frugalfed.core.arrays import Floats

LEAST_DOUBT = 0.02


def doubt_of(probs: Floats) -> NDArray[np.float64]:
    """Each image's weight, above 0 and at most 1: the closer the call, the more. [N, C] -> [N]."""
    second, first = np.sort(np.nan_to_num(probs).astype(np.float64), axis=1)[:, -2:].T
    weights: NDArray[np.float64] = np.clip((1 - first + second) ** 2, LEAST_DOUBT, 1)
    return weights


def by_doubt(pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
    weights = doubt_of(pool.scores().probs.cpu().numpy())
    drawn = rng.choice(len(pool), budget, replace=False, p=weights / weights.sum())
    return [int(position) for position in drawn]


QUERY = by_doubt
