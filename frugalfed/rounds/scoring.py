"""One scoring of a model on the sites' hold-outs."""

from collections.abc import Iterable

from flwr.app import ArrayRecord

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol import messages
from frugalfed.protocol.weights import Weights
from frugalfed.results import by_patient
from frugalfed.results.metrics import Tally
from frugalfed.rounds.exchange import Checked
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.progress import Progress


class ScoringRound:
    """Send `exchange` to the sites, and hand their replies to `finish`.

    Sites also compare the model with an `earlier` one, and with one that each trains `alone`.
    """

    def __init__(
        self,
        federation: Federation,
        progress: Progress,
        earlier: Weights | None = None,
        alone: bool = False,
    ) -> None:
        self._aggregator = aggregator = federation.aggregator
        self._classes = len(federation.run.classes)
        self._sizes = progress.pins.census.sizes
        paired = ["gain"] * (earlier is not None) + ["over_alone"] * alone
        self._terms = Tally.terms(self._classes) | by_patient.terms(self._classes, paired)
        totals = progress.pins.sums["hold_out_counts"].tolist()
        task = messages.Evaluate(
            run=federation.run,
            cycle=progress.cycle,
            terms=self._terms,
            totals=() if aggregator.shows_each_site else totals,
            attempt=progress.attempt,
            step=progress.done,
        )
        self.scoring = [site for site, own in self._sizes.items() if own.held_out]
        asked = aggregator.asked(self.scoring, self._sizes)
        if len(self.scoring) < aggregator.fewest_contributors:  # their tallies would show through
            self.scoring = asked = []
        models = [progress.model] if earlier is None else [progress.model, earlier]
        arrays = dict(messages.to_arrays(*models))
        if alone and federation.start_from is not None:
            arrays |= messages.record_of(federation.start_from.named(), messages.GIVEN)
        self.exchange = federation.exchange(
            dict.fromkeys(asked, task), messages.Summed, ArrayRecord(arrays), self._possible
        )

    def finish(
        self, replies: Iterable[tuple[str, Checked]]
    ) -> tuple[NamedArrays, dict[str, NamedArrays]]:
        """The total, and each site's part where the aggregator shows it."""
        plain = Tally.terms(self._classes) | by_patient.terms(self._classes)
        total = self._aggregator.total(self._terms if self.exchange.tasks else plain)
        parts = {}
        for site, reply in replies:
            total.add(reply.sums)
            if self._aggregator.shows_each_site:
                parts[site] = reply.sums
        return total.sums, parts

    def _possible(self, site: str, reply: Checked) -> bool:
        tally = Tally.from_sums(reply.sums)
        return tally.is_possible(self._classes) and tally.images <= self._sizes[site].held_out
