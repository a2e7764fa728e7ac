"""FedProx (Li et al., 2020): FedAvg, with each site held near the weights that it received."""

from pydantic import NonNegativeFloat

from frugalfed.protocol import averaging
from frugalfed.protocol.census import Census
from frugalfed.strategies.fedavg import FedAvg
from frugalfed.strategies.method import MODEL_CHANGE, Plan, Schedule


class ProxOptions(Schedule):
    mu: NonNegativeFloat


class FedProx(FedAvg):
    objectives = ("proximal",)
    sends = MODEL_CHANGE
    Options = ProxOptions
    options: ProxOptions

    def plan(self, round_: int, census: Census) -> Plan:
        return Plan("proximal", {"mu": self.options.mu}, averaging.terms(self.network.layout))


STRATEGY = FedProx
