"""FedProx (Li et al., 2020): FedAvg, with each site held near the weights that it received."""

from typing import Any

from pydantic import NonNegativeFloat

from frugalfed.protocol.messages import Holdings
from frugalfed.strategies.base import Schedule
from frugalfed.strategies.fedavg import FedAvg


class ProxOptions(Schedule):
    mu: NonNegativeFloat


class FedProx(FedAvg):
    Options = ProxOptions
    options: ProxOptions

    def objective(self, round_: int, site: Holdings) -> tuple[str, dict[str, Any]] | None:
        return ("proximal", {"mu": self.options.mu}) if any(site.label_counts) else None


STRATEGY = FedProx
