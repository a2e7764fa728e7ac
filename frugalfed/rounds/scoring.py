"""One scoring of a model at the sites."""

from collections.abc import Iterable, Sequence

from flwr.app import ArrayRecord

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol import messages
from frugalfed.protocol.sums import Schema, zeros
from frugalfed.protocol.weights import Weights
from frugalfed.results.metrics import Tally
from frugalfed.results.score_terms import EARLIER_MODELS, hold_out_terms, paired_term, pool_terms
from frugalfed.rounds.exchange import Checked
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.progress import Progress


class ScoringRound:
    """Send `exchange` to the sites, and hand their replies to `finish`.

    `earlier` has the last cycle's model, and then the first cycle's. Sites compare the model with
    those, and with one that each trains `alone`. `remote` says that replies cross to this machine.
    """

    def __init__(
        self,
        federation: Federation,
        progress: Progress,
        earlier: Sequence[Weights] = (),
        alone: bool = False,
        remote: bool = True,
    ) -> None:
        self._aggregator = aggregator = federation.aggregator
        self._classes = len(federation.run.classes)
        self._sizes = progress.pins.census.sizes
        self.scoring = [site for site, own in self._sizes.items() if own.held_out]
        if remote and len(self.scoring) < aggregator.fewest_contributors:
            self.scoring = []  # their tallies would show through the total
        self._terms: Schema = {}
        working = self.scoring
        if self.scoring:
            paired = [*EARLIER_MODELS][: len(earlier)] + (["over_alone"] if alone else [])
            self._terms |= hold_out_terms(self._classes)
            self._terms |= dict.fromkeys(paired, paired_term(self._classes))
        if earlier and aggregator.is_exact:
            self._terms |= pool_terms()
            working = list(self._sizes)
        task = messages.Evaluate(
            run=federation.run,
            cycle=progress.cycle,
            terms=self._terms,
            attempt=progress.attempt,
            step=progress.done,
        )
        asked = aggregator.asked(working, self._sizes) if working else []
        sent = earlier if self.scoring else earlier[:1]
        arrays = dict(messages.to_arrays(progress.model, *sent))
        if alone and federation.start_from is not None:
            arrays |= messages.record_of(federation.start_from.named(), messages.GIVEN)
        self.exchange = federation.exchange(
            dict.fromkeys(asked, task), messages.Summed, ArrayRecord(arrays), self._possible
        )

    def finish(
        self, replies: Iterable[tuple[str, Checked]]
    ) -> tuple[NamedArrays, dict[str, NamedArrays]]:
        """The total, and the part of each site with a hold-out where the aggregator shows it."""
        nothing = zeros(hold_out_terms(self._classes))
        if not self.exchange.tasks:
            return nothing, {}
        total = self._aggregator.total(self._terms)
        parts = {}
        for site, reply in replies:
            total.add(reply.sums)
            if self._aggregator.shows_each_site and site in self.scoring:
                parts[site] = reply.sums
        return nothing | total.sums, parts

    def _possible(self, site: str, reply: Checked) -> bool:
        sums = reply.sums
        sizes = self._sizes[site]
        changed, images = sums.get("changed", (0, 0))
        if not changed <= images <= sizes.labelled + sizes.unlabelled:
            return False
        if not self.scoring:
            return True
        tally = Tally.from_sums(sums)
        held_out = tally.images + int(sums["withheld"])
        return tally.is_possible(self._classes) and held_out <= sizes.held_out
