"""The one adapter, which makes any method a strategy that runs under Flower's stock `start()`."""

import logging
from collections.abc import Iterable, Iterator

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from frugalfed.protocol import messages
from frugalfed.protocol.transport import GridTransport
from frugalfed.results.evaluation import Evaluation
from frugalfed.strategies.exchange import Answer, Exchange
from frugalfed.strategies.federation import Federation
from frugalfed.strategies.method import Method
from frugalfed.strategies.training_round import TrainingRound


class FlowerStrategy(Strategy):
    """One cycle of a method, on a federation from `frugalfed.connect`."""

    def __init__(self, federation: Federation, method: Method) -> None:
        self.federation, self.inner = federation, method
        self._training: TrainingRound | None = None
        self._evaluation: Exchange | None = None

    def position(self, server_round: int) -> tuple[int, int]:
        """The cycle, and the round within it, both from 1."""
        return self.federation.cycle, server_round

    def summary(self) -> None:
        logging.getLogger("flwr").info(
            "\t└──> %s: %s", type(self.inner).__name__, self.inner.options
        )

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        round_, weights = self.position(server_round)[1], messages.from_arrays(arrays)
        self._training = TrainingRound(self.federation, self.inner, round_, weights)
        return self._transport.addressed(self._training.exchange.packets)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        if self._training is None:
            raise RuntimeError("aggregate_train was called before configure_train.")
        weights, metrics = self._training.finish(self._answers(self._training.exchange, replies))
        return messages.to_arrays(weights), MetricRecord(metrics)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._evaluation = None
        if not self.inner.evaluation_due(self.position(server_round)[1]):
            return []
        self._evaluation = self.federation.evaluation(messages.from_arrays(arrays))
        return self._transport.addressed(self._evaluation.packets)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        if self._evaluation is None:
            return None
        answers = self._answers(self._evaluation, replies)
        total, _ = self.federation.scores(self._evaluation, answers)
        figures = Evaluation.of_sums(total, self.inner.classes).headline()
        return MetricRecord({k: v for k, v in figures.items() if v is not None}) or None

    @property
    def _transport(self) -> GridTransport:
        assert isinstance(self.federation.transport, GridTransport)  # as `connect` makes it
        return self.federation.transport

    def _answers(
        self, exchange: Exchange, replies: Iterable[Message]
    ) -> Iterator[tuple[str, Answer]]:
        return self._transport.received(exchange.packets, replies, exchange.read)
