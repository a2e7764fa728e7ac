"""What a query chooses from, and the rules that hold for every query."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from frugalfed.client.training.local_round import SiteData
from frugalfed.core.errors import Refusal
from frugalfed.core.network import Network, Scores
from frugalfed.core.settings import Settings


@dataclass(frozen=True)
class Pool:
    """A site's unlabelled images, numbered from 0, and the last global model."""

    data: SiteData
    network: Network
    settings: Settings

    def __len__(self) -> int:
        return len(self.data.unlabelled)

    def scores(self, network: Network | None = None, features: bool = False) -> Scores:
        """Class probabilities of each image, by the global model unless another is given."""
        scores = (network or self.network).score(self.data.unlabelled, features)
        return Scores(scores.probs.cpu(), scores.features.cpu())


Query = Callable[[Pool, int, np.random.Generator], Iterable[int]]


def choose(query: Query, pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
    """Run a query, which may take for granted that the pool is larger than the budget."""
    if budget >= len(pool):
        return list(range(len(pool)))
    picks = [int(position) for position in query(pool, budget, rng)]
    if len(picks) != budget or len(set(picks).intersection(range(len(pool)))) != budget:
        raise Refusal(f"The query must return {budget} distinct positions in the pool, from 0.")
    return picks
