"""One scoring of a model at the sites."""

from collections.abc import Iterable, Sequence

from flwr.app import ArrayRecord

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol import messages
from frugalfed.protocol.sums import Schema, zeros
from frugalfed.protocol.weights import Weights
from frugalfed.results.score_terms import EARLIER_MODELS, hold_out_terms, pool_terms
from frugalfed.results.scoring import scoring_for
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
        self.scoring = scoring_for(federation.run.form, federation.run.classes)
        self._sizes = progress.pins.census.sizes
        self.holding = [site for site, own in self._sizes.items() if own.held_out]
        if remote and len(self.holding) < aggregator.fewest_contributors:
            self.holding = []  # their tallies would show through the total
        self._terms: Schema = {}
        working = self.holding
        if self.holding:
            paired = [*EARLIER_MODELS][: len(earlier)] + (["over_alone"] if alone else [])
            self._terms |= hold_out_terms(self.scoring)
            self._terms |= dict.fromkeys(paired, self.scoring.changes_term())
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
        sent = earlier if self.holding else earlier[:1]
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
        nothing = zeros(hold_out_terms(self.scoring))
        if not self.exchange.tasks:
            return nothing, {}
        total = self._aggregator.total(self._terms)
        parts = {}
        for site, reply in replies:
            total.add(reply.sums)
            if self._aggregator.shows_each_site and site in self.holding:
                parts[site] = reply.sums
        return nothing | total.sums, parts

    def _possible(self, site: str, reply: Checked) -> bool:
        sums = reply.sums
        sizes = self._sizes[site]
        changed, answers = sums.get("changed", (0, 0))
        most = (sizes.labelled + sizes.unlabelled) * self.scoring.answers_per_case
        if not changed <= answers <= most:
            return False
        if not self.holding:
            return True
        held_out = self.scoring.cases(sums) + int(sums["withheld"])
        return self.scoring.is_possible(sums) and held_out <= sizes.held_out
