"""Query with the global and the local-only model, then merge their lists by rank."""

from collections import defaultdict

import numpy as np

from frugalfed.client.query.pool import Pool
from frugalfed.client.query.two_models import TwoModels

RANK_OFFSET = 20


def merged_ranks(lists: list[list[int]], budget: int) -> list[int]:
    totals: dict[int, float] = defaultdict(float)
    for picks in lists:
        for rank, position in enumerate(picks):
            totals[position] += 1 / (RANK_OFFSET + rank)
    return sorted(totals, key=lambda position: (-totals[position], position))[:budget]


class RankEnsemble(TwoModels):
    def __call__(self, pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
        networks = pool.network, self.local_only.train(pool, rng)
        return merged_ranks([self.ranked(pool, [each], budget, rng) for each in networks], budget)


QUERY = RankEnsemble
