"""The base of a strategy that needs each site's own model."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol import averaging, messages
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Total
from frugalfed.protocol.weights import Weights
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.own_models import Contribution, OwnModelsMethod
from frugalfed.strategies.flower import FlowerStrategy
from frugalfed.strategies.method import Metrics, Plan, Setup


class CycleStrategy(OwnModelsMethod, FlowerStrategy):
    """Define `objective` and `combine`. What a class leaves alone does as FedAvg does."""

    def __init__(self, federation: Setup) -> None:
        OwnModelsMethod.__init__(self, federation)
        FlowerStrategy.__init__(self, cast(Federation, federation), self)

    def copies(self, round_: int, sites: Sequence[str]) -> dict[str, int]:
        return dict.fromkeys(sites, 1)

    def objective(self, round_: int, site: messages.Holdings) -> tuple[str, dict[str, Any]] | None:
        return ("supervised", {}) if site.labelled else None

    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        total = Total(terms := averaging.terms(self.network.layout))
        for each in contributions:
            if each.models:
                counts = each.report.images, each.report.labelled
                total.add(averaging.of_model(terms, each.weights, previous, *counts))
        return self.update(round_, previous, total.sums)

    def plan(self, round_: int, census: Census) -> Plan:
        """Only its `terms` and `given` count: they travel beside the models."""
        return Plan("supervised", {}, {})

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        return averaging.mean_model(previous, sums) or previous, {}
