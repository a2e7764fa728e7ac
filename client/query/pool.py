"""What a query chooses from, and the rules that hold for every query."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from torch import Tensor

from frugalfed.client.training.local_round import SiteData
from frugalfed.core.errors import Refusal
from frugalfed.core.registry import QUERIES
from frugalfed.core.settings import SiteSettings
from frugalfed.data.cases import Form
from frugalfed.nn.network import Network, Scores

FOR_ANY_LABEL = ("random", "doubt")  # other queries say so by `serves_findings`


@dataclass(frozen=True)
class Pool:
    """A site's unlabelled images, numbered from 0, and the last global model."""

    data: SiteData
    network: Network
    settings: SiteSettings
    consensus: float | None = None  # the mean of the sites' surveys, if the query takes one
    trained: bool = True  # false in the first request of a query that sets `needs_labels = False`

    def __len__(self) -> int:
        return len(self.data.unlabelled)

    def scores(self, network: Network | None = None, features: bool = False) -> Scores:
        """Class probabilities of each image, by the global model unless another is given."""
        return _on_cpu((network or self.network).score(self.data.unlabelled, features))

    def labelled_scores(self, network: Network | None = None) -> Scores:
        """The same, with features, for the images that have `labels`."""
        return _on_cpu((network or self.network).score(self.data.labelled, features=True))

    @property
    def labels(self) -> Tensor:
        return self.data.labels.cpu()


def _on_cpu(scores: Scores) -> Scores:
    return Scores(scores.probs.cpu(), scores.features.cpu())


Query = Callable[[Pool, int, np.random.Generator], Iterable[int]]


@runtime_checkable
class Surveying(Protocol):
    """A query that needs one number from every site. Their mean is taken once, and then frozen."""

    def survey(self, pool: Pool) -> float: ...


def query_for(settings: SiteSettings, form: Form) -> Query:
    """The query that the settings name, if it serves that kind of label."""
    wanted = settings.query
    query: Query = QUERIES.build(wanted.name, wanted.options)
    serves = getattr(query, "serves_findings", wanted.name in FOR_ANY_LABEL)
    if form.findings and not serves:
        raise Refusal(
            f"query={wanted.name} chooses among cases of one class each, and these have findings. "
            "Use query=variance, entropy or random."
        )
    return query


def choose(query: Query, pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
    """Run a query, which may take for granted that the pool is larger than the budget."""
    if budget >= len(pool):
        return list(range(len(pool)))
    picks = [int(position) for position in query(pool, budget, rng)]
    if len(picks) != budget or len(set(picks).intersection(range(len(pool)))) != budget:
        raise Refusal(f"The query must return {budget} distinct positions in the pool, from 0.")
    return picks
