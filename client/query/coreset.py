"""CoreSet (Sener and Savarese, 2018): cover the pool's features, starting from the labelled."""

import numpy as np

from frugalfed.client.query.geometry import Embedding, farthest_first
from frugalfed.client.query.pool import Pool
from frugalfed.client.query.selector import WithSelector
from frugalfed.nn.network import Network


class CoreSet(WithSelector):
    def select(
        self, pool: Pool, network: Network, budget: int, rng: np.random.Generator
    ) -> list[int]:
        points = Embedding.plain(pool.scores(network, features=True).features)
        centres = Embedding.plain(pool.labelled_scores(network).features)
        return farthest_first(points, centres, budget)


QUERY = CoreSet
