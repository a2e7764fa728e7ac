"""What the semi-supervised baselines share: a warm-up of FedAvg, and then every site trains."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from frugalfed.core.settings import Share
from frugalfed.protocol.messages import Holdings
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.base import Contribution, Metrics, Schedule
from frugalfed.strategies.fedavg import FedAvg, LabelledWeight, average


class SemiOptions(Schedule):
    labelled_weight: LabelledWeight | None


class ThresholdOptions(SemiOptions):
    threshold: Share


class SemiSupervised(FedAvg):
    Options: ClassVar[type[Schedule]] = SemiOptions
    options: SemiOptions
    uses_unlabelled = True

    @abstractmethod
    def after_warmup(self, round_: int) -> tuple[str, dict[str, Any]]:
        """Every site's objective."""

    def objective(self, round_: int, site: Holdings) -> tuple[str, dict[str, Any]] | None:
        if round_ <= self.options.warmup_rounds:
            return super().objective(round_, site)
        return self.after_warmup(round_) if site.unlabelled or any(site.label_counts) else None

    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        return average(contributions, self.options.labelled_weight) or previous, {}
