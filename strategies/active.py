"""LoGo's alternation of requests and training (Kim et al., 2023), around any other strategy."""

from collections.abc import Iterable

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.registry import STRATEGIES
from frugalfed.core.settings import NO_QUERY, Settings
from frugalfed.strategies.base import CycleStrategy
from frugalfed.strategies.federation import Federation


def rounds_per_cycle(settings: Settings) -> int:
    method: type[CycleStrategy] = STRATEGIES.find(settings.strategy.name)
    return method.options_from(settings).warmup_rounds + settings.rounds


class Active(Strategy):
    """Counts rounds through all cycles: run it for `total_rounds`.

    A cycle's first round requests labels and starts a new `inner` strategy.
    """

    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self._method: type[CycleStrategy] = STRATEGIES.find(federation.settings.strategy.name)
        self.inner: CycleStrategy = self._method(federation)
        self.total_rounds = federation.settings.cycles * self.inner.rounds

    def position(self, server_round: int) -> tuple[int, int]:
        """The cycle, and the round within it, both from 1."""
        cycles, rounds = divmod(server_round - 1, self.inner.rounds)
        return cycles + 1, rounds + 1

    def state(self) -> NamedArrays:
        return self.inner.state()

    def load_state(self, server_round: int, state: NamedArrays) -> None:
        """Go on after that round."""
        self.federation.cycle, _ = self.position(server_round)
        self.federation.step = server_round
        self.inner.load_state(state)

    def summary(self) -> None:
        self.inner.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        cycle, round_ = self.position(server_round)
        if round_ == 1:
            self._begin(cycle, arrays)
            if cycle > 1 and self.federation.settings.restart:
                arrays = self.federation.initial_arrays()
        return self.inner.configure_train(round_, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        return self.inner.aggregate_train(self.position(server_round)[1], replies)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self.inner.configure_evaluate(self.position(server_round)[1], arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        return self.inner.aggregate_evaluate(self.position(server_round)[1], replies)

    def _begin(self, cycle: int, last_model: ArrayRecord) -> None:
        federation = self.federation
        federation.begin_cycle(cycle)
        self.inner = self._method(federation)
        if federation.settings.query.name != NO_QUERY:
            federation.request_labels(last_model if cycle > 1 else None)
