"""The part of a Flower strategy that every method shares: messages, schedule and evaluation."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy
from pydantic import NonNegativeInt, PositiveInt

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.settings import Params, Settings, validated
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet, Plan
from frugalfed.protocol.weights import Weights
from frugalfed.results.evaluation import Evaluation
from frugalfed.results.metrics import Tally
from frugalfed.strategies.federation import Federation, address

Metrics = dict[str, Any]


class Schedule(Params):
    warmup_rounds: NonNegativeInt
    warmup_epochs: PositiveInt | None  # None: 1 with one labelled site, else train.epochs

    def epochs_in_warmup(self, labelled_sites: int, usual: int) -> int:
        return self.warmup_epochs or (1 if labelled_sites == 1 else usual)


@dataclass(frozen=True)
class Contribution:
    site: str
    report: messages.Trained
    models: Sequence[Weights]  # one, unless the strategy asked for copies

    @property
    def weights(self) -> Weights:
        return self.models[0]


class CycleStrategy(Strategy):
    """Trains for one cycle. A method says what each site does, and how the results combine."""

    Options: ClassVar[type[Schedule]] = Schedule
    uses_unlabelled: ClassVar[bool] = False  # for a dry run's estimate
    augments_strongly: ClassVar[bool] = False

    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self.options = self.options_from(federation.settings)
        self.rounds = self.options.warmup_rounds + federation.settings.rounds
        self.tallies: dict[str, Tally] = {}  # of the last evaluation
        self._sent: ArrayRecord | None = None

    @classmethod
    def options_from(cls, settings: Settings) -> Schedule:
        if cls.augments_strongly and settings.model.frozen:
            raise InputError(
                f"strategy={settings.strategy.name} distorts images, and a frozen model trains on "
                "cached features. Use strategy=frugal, or model.frozen=false."
            )
        return validated(cls.Options, settings.strategy.options, "strategy")

    @abstractmethod
    def objective(self, round_: int, site: messages.Holdings) -> tuple[str, dict[str, Any]] | None:
        """The name and options of the objective that a site trains with, or None to sit out."""

    @abstractmethod
    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        """The next global model. Contributions come one at a time, in the order of site names."""

    def copies(self, round_: int) -> dict[str, int]:
        """How many models each site trains in that round. One that is not named sits out."""
        return dict.fromkeys(self.federation.holdings(), 1)

    def state(self) -> NamedArrays:
        """What `load_state` needs to go on from here."""
        return {}

    def load_state(self, state: NamedArrays) -> None:
        """Go on from a checkpoint."""

    def summary(self) -> None:
        logging.getLogger("flwr").info("\t└──> %s: %s", type(self).__name__, self.options)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        federation, self._sent = self.federation, arrays
        federation.step += 1
        epochs, lr_scale = self._epochs(server_round), self._lr_scale(server_round)
        tasks, copies = [], self.copies(server_round)
        for site, holdings in federation.holdings().items():
            if site not in copies or (chosen := self.objective(server_round, holdings)) is None:
                continue
            task = messages.Train(
                run=federation.run,
                cycle=federation.cycle,
                round=server_round,
                plan=Plan(
                    objective=chosen[0],
                    options=chosen[1],
                    epochs=epochs,
                    lr_scale=lr_scale,
                    copies=copies[site],
                ),
                step=federation.step,
                accepted=federation.accepted.get(site),
                checkpointed=federation.checkpointed.get(site),
            )
            tasks.append(address(task, federation.nodes[site], arrays))
        return tasks

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        if self._sent is None:
            raise RuntimeError("aggregate_train was called before configure_train.")
        reports: list[messages.Trained] = []

        def contributions() -> Iterator[Contribution]:
            for reply in self._in_order(replies):
                contribution = self._accept(reply)
                reports.append(contribution.report)
                yield contribution

        previous = messages.from_arrays(self._sent)
        weights, metrics = self.combine(server_round, previous, contributions())
        metrics["sites"] = len(reports)
        metrics["steps"] = sum(report.steps for report in reports)
        if metrics["steps"]:
            metrics["loss"] = sum(report.loss_sum for report in reports) / metrics["steps"]
        audits = [report.audit for report in reports if report.audit is not None]
        if guesses := sum(audit[0] for audit in audits):
            metrics["pseudo_labels"] = guesses
            metrics["pseudo_precision"] = sum(audit[1] for audit in audits) / guesses
        return messages.to_arrays(weights), MetricRecord(metrics)

    def evaluation_due(self, round_: int) -> bool:
        every, last = self.federation.settings.eval_every, self.federation.settings.eval_last
        return round_ > self.rounds - last or (every is not None and round_ % every == 0)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        federation = self.federation
        if not self.evaluation_due(server_round):
            return []
        task = messages.Evaluate(run=federation.run, cycle=federation.cycle)
        sites = [site for site, holdings in federation.holdings().items() if holdings.held_out]
        return [address(task, federation.nodes[site], arrays) for site in sites]

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        self.tallies = {
            self.federation.sender(reply): self.federation.read(reply, messages.Evaluated).tally
            for reply in self._in_order(replies)
        }
        classes = self.federation.run.classes
        figures = Evaluation.of(
            Tally.total(self.tallies.values(), len(classes)), classes
        ).headline()
        return MetricRecord({k: v for k, v in figures.items() if v is not None}) or None

    def _in_order(self, replies: Iterable[Message]) -> Iterable[Message]:
        """Flower's `start` gives a list in order of arrival; our loop streams them in order."""
        if isinstance(replies, Sequence):
            return sorted(replies, key=self.federation.sender)
        return replies

    def _accept(self, reply: Message) -> Contribution:
        federation = self.federation
        site, report = federation.sender(reply), federation.read(reply, messages.Trained)
        if report.kept_state:
            federation.accepted[site] = federation.step
        return Contribution(site, report, Packet.from_record(reply.content).models())

    def _epochs(self, round_: int) -> int:
        epochs = self.federation.settings.train.epochs
        if round_ > self.options.warmup_rounds:
            return epochs
        labelled = sum(any(site.label_counts) for site in self.federation.holdings().values())
        return self.options.epochs_in_warmup(labelled, epochs)

    def _lr_scale(self, round_: int) -> float:
        settings = self.federation.settings
        full_rate_rounds = round(settings.train.lr_drop_after * settings.rounds)
        return 0.1 if round_ > self.options.warmup_rounds + full_rate_rounds else 1.0
