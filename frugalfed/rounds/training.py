"""One round of training on the server's side: the sites' tasks, and the model from their sums."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, cast

from flwr.app import ArrayRecord

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.seeds import stream
from frugalfed.protocol import bookkeeping, messages
from frugalfed.protocol.weights import Weights
from frugalfed.rounds import familiarity
from frugalfed.rounds.exchange import Checked
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.progress import Progress
from frugalfed.strategies.method import Method, Metrics, Plan

Work = dict[str, Any]  # the fields of a `Train` task that may differ from site to site
Replies = Iterable[tuple[str, Checked]]


class TrainingRound:
    """Send `exchange` to the sites, and hand their replies to `finish`."""

    reply_kind: ClassVar[type[messages.Reply]] = messages.Summed

    def __init__(
        self, federation: Federation, progress: Progress, method: Method, round_: int
    ) -> None:
        self._federation = federation
        self._progress = progress
        self._method = method
        self._round = round_
        self._census = progress.pins.census

        plan = method.plan(round_, self._census)
        self._own_terms = bookkeeping.TERMS | familiarity.terms(method, round_)
        if taken := plan.terms.keys() & self._own_terms.keys():
            raise InputError(f"The term {min(taken)} is frugalfed's own. Give yours another name.")
        largest = self._census.largest(with_pool=plan.needs == "images")
        self._terms = federation.aggregator.ranged(plan.terms, largest)
        self._total = federation.aggregator.total(self._terms | self._own_terms)
        self._kept_state: dict[str, bool] = {}  # of each site that has answered

        work = self._work(plan)
        self._working = self._drawn(list(work))
        asked = federation.aggregator.asked(self._working, self._census.sizes)
        tasks = {site: self._task(site, work.get(site) or _work_of(plan)) for site in asked}
        known = familiarity.given(self._own_terms, progress.description.familiar)
        given = messages.record_of(plan.given | known, messages.GIVEN)
        arrays = ArrayRecord(dict(messages.to_arrays(progress.model)) | dict(given))
        self.exchange = federation.exchange(tasks, self.reply_kind, arrays, self._possible)

    def finish(self, replies: Replies) -> tuple[Progress, Metrics]:
        """The progress after this round, and the round's metrics."""
        weights, metrics = self._next_model(self._added(replies))
        step = self._progress.done + 1
        stateful = [site for site, kept in self._kept_state.items() if kept]
        accepted = {**self._progress.accepted, **dict.fromkeys(stateful, step)}
        progress = replace(self._progress, weights=weights, done=step, accepted=accepted)
        familiar = familiarity.updated(progress.description.familiar, self._sums)
        progress = replace(progress, description=progress.description.knowing(familiar))
        metrics = metrics | {"sites": len(self._kept_state.keys() & self._working)}
        return progress, metrics | bookkeeping.metrics_of(self._sums)

    @property
    def absent(self) -> set[str]:
        """After `finish`: the sites that have not pinned, or that did not answer their task."""
        unpinned = set(self._progress.sites) - self._census.sizes.keys()
        return unpinned | (self.exchange.tasks.keys() - self._kept_state.keys())

    def _work(self, plan: Plan) -> dict[str, Work]:
        """What each site that can take part has to do."""
        sizes = self._census.sizes
        return {site: _work_of(plan) for site, own in sizes.items() if plan.employs(own)}

    def _drawn(self, sites: list[str]) -> list[str]:
        """FedAvg's fraction of the sites (McMahan et al., 2017), in the order of their names."""
        settings = self._federation.settings
        rng = stream(settings.seed, "fraction", self._progress.cycle, self._round)
        drawn = rng.permutation(len(sites))[: settings.sites_per_round(len(sites))]
        return [sites[at] for at in sorted(drawn)]

    def _task(self, site: str, work: Work) -> messages.Train:
        progress = self._progress
        return messages.Train(
            run=self._federation.run,
            cycle=progress.cycle,
            terms=self._terms | self._own_terms,
            round=self._round,
            epochs=self._method.epochs(self._round, self._census),
            lr_scale=self._method.lr_scale(self._round),
            attempt=progress.attempt,
            step=progress.done + 1,
            accepted=progress.accepted.get(site),
            checkpointed=progress.checkpointed.get(site),
            **work,
        )

    def _added(self, replies: Replies) -> Iterator[tuple[str, Checked]]:
        """Add each reply as it comes, so that memory does not grow with the sites."""
        for site, reply in replies:
            self._total.add(reply.sums)
            self._kept_state[site] = cast(messages.Summed, reply.header).kept_state
            yield site, reply
        self._sums: NamedArrays = self._total.sums

    def _next_model(self, added: Replies) -> tuple[Weights, Metrics]:
        for _ in added:
            pass  # only their total is needed
        sums = {name: self._sums[name] for name in self._terms}
        return self._method.update(self._round, self._progress.model, sums)

    def _possible(self, site: str, reply: Checked) -> bool:
        extents = self._census.extents(site, with_pool=True)
        return all(
            reply.sums[name].sum() <= extents[term.at_most]
            for name, term in self._terms.items()
            if term.at_most is not None
        )


def _work_of(plan: Plan) -> Work:
    return {"objective": plan.objective, "options": plan.options, "needs": plan.needs}
