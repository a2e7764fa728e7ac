"""What the semi-supervised baselines share: a warm-up of FedAvg, and then every site trains."""

from abc import abstractmethod
from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveInt

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.settings import Share
from frugalfed.protocol.census import Census
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.fedavg import FedAvg, LabelledWeight, mean_of, mean_terms
from frugalfed.strategies.method import Metrics, Plan, Schedule


class SemiOptions(Schedule):
    labelled_weight: LabelledWeight | None


class ThresholdOptions(SemiOptions):
    threshold: Share


class BatchOptions(ThresholdOptions):
    unlabelled_weight: NonNegativeFloat  # FixMatch's lambda
    unlabelled_ratio: PositiveInt  # FixMatch's mu

    def of_objective(self) -> dict[str, Any]:
        return {
            "threshold": self.threshold,
            "weight": self.unlabelled_weight,
            "ratio": self.unlabelled_ratio,
        }


class SemiSupervised(FedAvg):
    Options: ClassVar[type[Schedule]] = SemiOptions
    options: SemiOptions
    uses_unlabelled = True

    @abstractmethod
    def after_warmup(self, round_: int) -> tuple[str, dict[str, Any]]:
        """Every site's objective."""

    def plan(self, round_: int, census: Census) -> Plan:
        if round_ <= self.options.warmup_rounds:
            return super().plan(round_, census)
        terms = mean_terms(self.network.layout, self.options.labelled_weight)
        return Plan(*self.after_warmup(round_), terms, "images")

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        if round_ <= self.options.warmup_rounds:
            return super().update(round_, previous, sums)
        return mean_of(previous, sums, self.options.labelled_weight) or previous, {}
