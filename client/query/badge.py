"""BADGE (Ash et al., 2020): k-means++ seeding on the last layer's gradients."""

import numpy as np

from frugalfed.client.query.geometry import Embedding
from frugalfed.client.query.pool import Pool
from frugalfed.client.query.selector import WithSelector
from frugalfed.nn.network import Network


def k_means_seeds(points: Embedding, count: int, rng: np.random.Generator) -> list[int]:
    """The largest norm, then draws in proportion to the squared distance from the nearest pick."""
    norms, nearest = points.squared_norms(), np.full(len(points), np.inf)
    picks = [int(norms.argmax())]
    while len(picks) < count:
        distances = points.squared_distances(points[picks[-1] : picks[-1] + 1], norms)
        nearest = np.minimum(nearest, distances[:, 0].numpy())
        odds = nearest.copy()
        odds[picks] = 0
        if not odds.any():
            odds[:] = 1
            odds[picks] = 0
        picks.append(int(rng.choice(len(odds), p=odds / odds.sum())))
    return picks


class Badge(WithSelector):
    def select(
        self, pool: Pool, network: Network, budget: int, rng: np.random.Generator
    ) -> list[int]:
        return k_means_seeds(Embedding.gradients(pool.scores(network, features=True)), budget, rng)


QUERY = Badge
