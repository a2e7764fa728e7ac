"""Queries that take their scores from one model: the global one, or the site's own."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from torch import Tensor

from frugalfed.client.query.local_only import LocalOnly
from frugalfed.client.query.pool import Pool
from frugalfed.core.settings import Params
from frugalfed.nn.network import Network


def highest_first(scores: Tensor) -> list[int]:
    """Positions by falling score; ties go to the lowest position."""
    return scores.argsort(descending=True, stable=True).tolist()


class WithSelector(Params):
    selector: Literal["global", "local"] = "global"
    local_only: LocalOnly = LocalOnly()

    def __call__(self, pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
        network = pool.network if self.selector == "global" else self.local_only.train(pool, rng)
        return self.select(pool, network, budget, rng)

    @abstractmethod
    def select(
        self, pool: Pool, network: Network, budget: int, rng: np.random.Generator
    ) -> list[int]:
        """The positions to request, best first."""


class Uncertainty(WithSelector):
    @abstractmethod
    def uncertainty(self, probs: Tensor) -> Tensor:
        """[N, C] -> [N]."""

    def select(
        self, pool: Pool, network: Network, budget: int, rng: np.random.Generator
    ) -> list[int]:
        return highest_first(self.uncertainty(pool.scores(network).probs))[:budget]
