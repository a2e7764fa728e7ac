"""The one adapter, which makes any method a strategy that runs under Flower's stock `start()`."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from frugalfed.protocol import messages
from frugalfed.protocol.transport import GridTransport
from frugalfed.rounds import cycle
from frugalfed.rounds.exchange import Checked, Exchange
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.progress import Progress
from frugalfed.rounds.scoring import ScoringRound
from frugalfed.rounds.training import TrainingRound
from frugalfed.strategies.method import Method


class FlowerStrategy(Strategy):
    """One cycle of a method, on a federation from `frugalfed.connect`. Flower runs the loop."""

    def __init__(self, federation: Federation, method: Method) -> None:
        self.federation = federation
        self.inner = method
        self._training: TrainingRound | None = None
        self._scoring: ScoringRound | None = None

    @cached_property
    def progress(self) -> Progress:
        return cycle.no_progress(self.federation)

    def round_in_cycle(self, server_round: int) -> int:
        return server_round

    def summary(self) -> None:
        logging.getLogger("flwr").info(
            "\t└──> %s: %s", type(self.inner).__name__, self.inner.options
        )

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        progress = replace(self.progress, weights=messages.from_arrays(arrays))
        round_ = self.round_in_cycle(server_round)
        self._training = cycle.next_round(self.federation, progress, self.inner, round_)
        return self._transport.addressed(self._training.exchange.packets)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        if (training := self._training) is None:
            raise RuntimeError("aggregate_train was called before configure_train.")
        self.progress, metrics = training.finish(self._checked(training.exchange, replies))
        return messages.to_arrays(self.progress.model), MetricRecord(metrics)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._scoring = None
        if not self.inner.evaluation_due(self.round_in_cycle(server_round)):
            return []
        progress = replace(self.progress, weights=messages.from_arrays(arrays))
        self._scoring = ScoringRound(self.federation, progress)
        return self._transport.addressed(self._scoring.exchange.packets)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        if (scoring := self._scoring) is None:
            return None
        total, _ = scoring.finish(self._checked(scoring.exchange, replies))
        figures = scoring.scoring.evaluation(total).headline()
        return MetricRecord({k: v for k, v in figures.items() if v is not None}) or None

    @property
    def _transport(self) -> GridTransport:
        assert isinstance(self.federation.transport, GridTransport)  # as `connect` makes it
        return self.federation.transport

    def _checked(
        self, exchange: Exchange, replies: Iterable[Message]
    ) -> Iterator[tuple[str, Checked]]:
        return self._transport.received(exchange.packets, replies, exchange.read)
