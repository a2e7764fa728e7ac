"""Our method: sites send gradients on labels and pseudo-labels, and the server takes the step.

docs/frugal.md gives each ingredient's reason, and what it is worth.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.settings import Share, whole_count
from frugalfed.protocol import averaging
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Term
from frugalfed.protocol.weights import Weights
from frugalfed.strategies import class_mix, muon
from frugalfed.strategies.fedavg import LabelledWeight
from frugalfed.strategies.method import Method, Metrics, Plan, Schedule, Setup

STEP, FROZEN_STEP = 0.03, 0.1
ANNEALED = 0.4  # the last share of the rounds, over which the step falls to zero
FULL_STEP_ROUNDS = 100  # a longer cycle takes smaller steps
LEAST_LABELLED_ROUNDS = 10  # a model of fewer steps is no teacher
COUNT_MEMORY = 0.8  # per round, of the pseudo-labels' counts

Sizes = tuple[int, int]  # labelled and unlabelled images


def step_scale(round_: int, rounds: int) -> float:
    left = 1 - (round_ - 1) / rounds
    return min(1, left / ANNEALED) * min(1, math.sqrt(FULL_STEP_ROUNDS / rounds))


class FrugalOptions(Schedule):
    effort: PositiveFloat
    step: PositiveFloat | None
    momentum: Annotated[float, Field(ge=0, lt=1)]
    orthogonal: bool
    norm_batches: NonNegativeInt | None
    balanced: bool
    smoothing: Share
    pseudo_after: Share
    threshold: Share
    site_mix: bool
    labelled_weight: LabelledWeight

    def uses_pools(self, round_: int, rounds: int) -> bool:
        return round_ > max(self.pseudo_after * rounds, LEAST_LABELLED_ROUNDS)

    def rates(
        self, sites: Sequence[Sizes], epochs: int, batch_size: int, uses_pools: bool
    ) -> tuple[float, float]:
        """Draws per labelled and per unlabelled image: about `effort` times FedAvg's batches."""
        labels, pools = _totals(sites)
        batches = epochs * sum(math.ceil(labelled / batch_size) for labelled, _ in sites)
        images = self.effort * batches * batch_size
        # Labels are drawn again under other crops and flips; a pool is drawn once at most.
        per_pool = min(1, images * (1 - self.labelled_weight) / pools) * uses_pools
        return min(self.effort * epochs, (images - per_pool * pools) / labels), per_pool

    def draws(
        self, sites: Sequence[Sizes], epochs: int, batch_size: int, uses_pools: bool
    ) -> list[Sizes]:
        """What each site then draws in a round."""
        per_label, per_pool = self.rates(sites, epochs, batch_size, uses_pools)
        return [(whole_count(per_label * own), whole_count(per_pool * pool)) for own, pool in sites]


def _totals(sites: Sequence[Sizes]) -> Sizes:
    return max(1, sum(each[0] for each in sites)), max(1, sum(each[1] for each in sites))


class Frugal(Method):
    objectives = ("gradient",)
    sends = "one gradient, which can give away much about few images, and its guesses per class"
    allows_site_fraction = False
    Options = FrugalOptions
    options: FrugalOptions
    uses_unlabelled = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._velocity: Floats = np.zeros_like(self.network.layout.empty().floats)
        self._pseudo_counts: Floats = np.zeros(len(self.classes))

    def plan(self, round_: int, census: Census) -> Plan:
        options, batch_size = self.options, self.settings.train.batch_size
        sizes = [(site.labelled, site.unlabelled) for site in census.sizes.values()]
        uses_pools = options.uses_pools(round_, self.rounds) and any(pool for _, pool in sizes)
        on_labels, totals = options.labelled_weight if uses_pools else 1, _totals(sizes)
        first_draws = options.draws(sizes, self.epochs(1, census), batch_size, uses_pools=False)
        seen = (round_ - 1) * math.ceil(max(first_draws)[0] / batch_size)  # at the busiest site
        labels = census.label_counts
        common = {
            "draws": options.rates(sizes, self.epochs(round_, census), batch_size, uses_pools),
            "weights": (on_labels / totals[0], (1 - on_labels) / totals[1]),
            "fixed_norm": options.norm_batches is not None and seen >= options.norm_batches,
            "label_prior": class_mix.log_prior(labels * options.balanced, labels > 0),
            "pseudo_prior": class_mix.log_prior(self._pseudo_counts * options.balanced, labels > 0),
            "concentration": census.concentration if options.site_mix else None,
            "smoothing": options.smoothing,
            "threshold": options.threshold,
        }
        terms = averaging.terms(self.network.layout, averaging.DESCENT)
        terms["pseudo_counts"] = Term.counts(len(self.classes), at_most="unlabelled")
        return Plan("gradient", common, terms, "images" if uses_pools else "labels")

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        options, network, counts = self.options, self.network, sums["pseudo_counts"]
        if (moved := averaging.mean_model(previous, sums, averaging.DESCENT)) is None:
            return previous, {}
        self._pseudo_counts = COUNT_MEMORY * self._pseudo_counts + counts
        descent = moved.floats - previous.floats
        self._velocity = options.momentum * self._velocity + descent
        direction = descent + options.momentum * self._velocity  # Nesterov's
        usual = FROZEN_STEP if self.settings.model.frozen else STEP
        size = (options.step or usual) * step_scale(round_, self.rounds)
        tensors = network.layout.split(moved)  # batch-norm statistics are simply averaged
        tensors |= muon.stepped(network, previous, direction, size, options.orthogonal)
        return network.layout.join(tensors), {"pseudo_labels": int(counts.sum())}

    def state(self) -> NamedArrays:
        return {"velocity": self._velocity, "pseudo_counts": self._pseudo_counts}

    def load_state(self, state: NamedArrays) -> None:
        self._velocity, self._pseudo_counts = state["velocity"], state["pseudo_counts"]


STRATEGY = Frugal
