"""A round in which each site sends its own model, for a method that sums cannot serve."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol import messages
from frugalfed.protocol.transport import Rejected
from frugalfed.protocol.weights import Weights
from frugalfed.rounds.exchange import Checked
from frugalfed.rounds.training import Replies, TrainingRound, Work
from frugalfed.strategies.method import Method, Metrics, Plan


@dataclass(frozen=True)
class Contribution:
    """One site's own reply."""

    site: str
    report: messages.Trained
    models: Sequence[Weights]  # one, unless the strategy asked for copies
    sums: NamedArrays = field(default_factory=dict)

    @property
    def weights(self) -> Weights:
        return self.models[0]


class OwnModelsMethod(Method):
    """What such a round asks of its method."""

    needs_each_site = True

    @abstractmethod
    def copies(self, round_: int, sites: Sequence[str]) -> dict[str, int]:
        """How many models each site trains in that round. One that is not named sits out."""

    @abstractmethod
    def objective(self, round_: int, site: messages.Holdings) -> tuple[str, dict[str, Any]] | None:
        """The name and options of the objective that a site trains with, or None to sit out."""

    @abstractmethod
    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        """The next global model. Contributions come one at a time, in the order of site names."""


class OwnModelsRound(TrainingRound):
    reply_kind = messages.Trained
    _method: OwnModelsMethod

    def _work(self, plan: Plan) -> dict[str, Work]:
        holdings = self._progress.pins.holdings(self._federation.aggregator)
        copies = self._method.copies(self._round, list(holdings))
        work = {}
        for site, own in holdings.items():
            if copies.get(site) and (chosen := self._method.objective(self._round, own)):
                work[site] = {"objective": chosen[0], "options": chosen[1], "models": copies[site]}
        return work

    def _next_model(self, added: Replies) -> tuple[Weights, Metrics]:
        contributions = (self._contribution(site, reply) for site, reply in added)
        result = self._method.combine(self._round, self._progress.model, contributions)
        for _ in added:
            pass  # those that the method did not read still count as answered
        return result

    def _contribution(self, site: str, reply: Checked) -> Contribution:
        own = {name: reply.sums[name] for name in self._terms}
        return Contribution(site, cast(messages.Trained, reply.header), _models(reply), own)

    def _possible(self, site: str, reply: Checked) -> bool:
        report = cast(messages.Trained, reply.header)
        held = self._census.sizes[site]
        network = self._method.network
        if report.digest != network.digest:
            raise Rejected("It trained another model than the one that it was sent.")
        try:
            models = _models(reply)
        except (KeyError, ValueError, TypeError):
            raise Rejected("Its update has no readable weights.") from None
        if not all(map(network.layout.fits, models)):
            raise Rejected("Its update has the wrong shape.")
        if not all(each.is_finite() for each in models):
            raise Rejected("Its update has NaN or infinite weights.")
        return (
            len(report.class_counts) == len(self._method.classes)
            and sum(report.class_counts) == report.labelled + report.pseudo_labelled
            and report.labelled <= held.labelled
            and report.pseudo_labelled + report.unlabelled <= held.unlabelled
            and bool(models or not report.images)
        )


def _models(reply: Checked) -> list[Weights]:
    count = cast(messages.Trained, reply.header).models
    return [reply.packet.weights(copy) for copy in range(count)]
