"""Uniformly random requests: the baseline, and every site's first request."""

import numpy as np

from frugalfed.client.query.pool import Pool


def at_random(pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
    return [int(position) for position in rng.choice(len(pool), budget, replace=False)]


QUERY = at_random
