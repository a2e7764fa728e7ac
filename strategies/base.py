"""A method that is its own Flower strategy, and that may work from each site's own model."""

from collections.abc import Iterator
from typing import Any, cast

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol import averaging, messages
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Total
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.federation import Federation
from frugalfed.strategies.flower import FlowerStrategy
from frugalfed.strategies.method import Method, Metrics, Plan, Schedule, Setup
from frugalfed.strategies.training_round import Contribution

__all__ = ["Contribution", "CycleStrategy", "Metrics", "Schedule"]


class CycleStrategy(Method, FlowerStrategy):
    """Define `plan` and `update` to work from sums, as any `Method` does.

    Or define `objective`, `combine` or `copies`, and sites then send their own models.
    Those of the three that a class leaves alone follow its `plan` and `update`.
    """

    def __init__(self, federation: Setup) -> None:
        Method.__init__(self, federation)
        FlowerStrategy.__init__(self, cast(Federation, federation), self)

    @classmethod
    def needs_each_site(cls) -> bool:
        hooks = ("objective", "combine", "copies")
        return any(getattr(cls, name) is not getattr(CycleStrategy, name) for name in hooks)

    def plan(self, round_: int, census: Census) -> Plan:
        """FedAvg's."""
        return Plan("supervised", {}, averaging.terms(self.network.layout))

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        """FedAvg's."""
        return averaging.mean_model(previous, sums) or previous, {}

    def objective(self, round_: int, site: messages.Holdings) -> tuple[str, dict[str, Any]] | None:
        """The name and options of the objective that a site trains with, or None to sit out."""
        plan, labelled = self.plan(round_, self.federation.census), sum(site.label_counts)
        sizes = messages.Sizes(labelled=labelled, unlabelled=site.unlabelled, held_out=0)
        return (plan.objective, plan.options) if plan.employs(sizes) else None

    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        """The next global model. Contributions come one at a time, in the order of site names."""
        total = Total(terms := self.plan(round_, self.federation.census).terms)
        for each in contributions:
            counts = each.report.images, each.report.labelled
            own = averaging.of_model(terms, each.weights, previous, *counts) if each.models else {}
            total.add(each.sums | own)
        return self.update(round_, previous, total.sums)

    def copies(self, round_: int) -> dict[str, int]:
        """How many models each site trains in that round. One that is not named sits out."""
        return dict.fromkeys(self.federation.census.sizes, 1)
