"""LoGo's alternation of requests and training (Kim et al., 2023), as a Flower strategy."""

from collections.abc import Iterable

from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from frugalfed.core.registry import STRATEGIES
from frugalfed.core.settings import NO_QUERY, Settings
from frugalfed.protocol import messages
from frugalfed.strategies.federation import Federation
from frugalfed.strategies.flower import FlowerStrategy
from frugalfed.strategies.method import Method


def method_of(settings: Settings) -> type[Method]:
    method: type[Method] = STRATEGIES.find(settings.strategy.name)
    return method


def rounds_per_cycle(settings: Settings) -> int:
    return method_of(settings).options_from(settings).warmup_rounds + settings.rounds


class Active(FlowerStrategy):
    """Counts rounds through all cycles: run it for `total_rounds`.

    A cycle's first round requests labels, and starts the method anew.
    """

    def __init__(self, federation: Federation) -> None:
        super().__init__(federation, method_of(federation.settings)(federation))
        self.total_rounds = federation.settings.cycles * self.inner.rounds

    def position(self, server_round: int) -> tuple[int, int]:
        cycles, rounds = divmod(server_round - 1, self.inner.rounds)
        return cycles + 1, rounds + 1

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        federation, (cycle, round_) = self.federation, self.position(server_round)
        if round_ == 1:
            last = messages.from_arrays(arrays) if cycle > 1 else None
            federation.begin_cycle(cycle)
            self.inner = type(self.inner)(federation)
            if federation.settings.query.name != NO_QUERY:
                federation.request_labels(last)
            if last is not None:
                arrays = messages.to_arrays(federation.first_weights(last))
        return super().configure_train(server_round, arrays, config, grid)
