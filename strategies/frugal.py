"""Our method: sites send gradients on labels and pseudo-labels, and the server takes the step.

docs/frugal.md gives each ingredient's reason, and what it is worth.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.settings import Share
from frugalfed.protocol.messages import Holdings
from frugalfed.protocol.weights import RunningMean, Weights
from frugalfed.strategies import class_mix, muon
from frugalfed.strategies.base import Contribution, CycleStrategy, Metrics, Schedule
from frugalfed.strategies.fedavg import LabelledWeight
from frugalfed.strategies.federation import Federation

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

    def draws(
        self, sites: Sequence[Sizes], epochs: int, batch_size: int, uses_pools: bool
    ) -> list[Sizes]:
        """What each site draws in a round: together, about `effort` times FedAvg's batches."""
        labels, pools = _totals(sites)
        batches = epochs * sum(math.ceil(labelled / batch_size) for labelled, _ in sites)
        images = self.effort * batches * batch_size
        # Labels are drawn again under other crops and flips; a pool is drawn once at most.
        per_pool = min(1, images * (1 - self.labelled_weight) / pools) * uses_pools
        per_label = min(self.effort * epochs, (images - per_pool * pools) / labels)
        return [(_some(per_label * labelled), _some(per_pool * pool)) for labelled, pool in sites]


def _totals(sites: Sequence[Sizes]) -> Sizes:
    return max(1, sum(each[0] for each in sites)), max(1, sum(each[1] for each in sites))


def _some(count: float) -> int:
    return max(1, int(round(count, 6))) if count else 0


def _sizes(site: Holdings) -> Sizes:
    return sum(site.label_counts), site.unlabelled


@dataclass(frozen=True)
class _Plan:
    round: int
    draws: dict[Sizes, Sizes]  # by what a site holds
    per_image: tuple[float, float]  # a labelled and an unlabelled image's weight in the loss
    options: dict[str, Any]  # those that all sites get

    def weights(self, site: Holdings) -> tuple[float, float]:
        return self.per_image[0] * sum(site.label_counts), self.per_image[1] * site.unlabelled


class Frugal(CycleStrategy):
    Options = FrugalOptions
    options: FrugalOptions
    uses_unlabelled = True

    def __init__(self, federation: Federation) -> None:
        super().__init__(federation)
        self._velocity: Floats = np.zeros_like(federation.network.layout.empty().floats)
        self._pseudo_counts: Floats = np.zeros(len(federation.run.classes))
        self._planned: _Plan | None = None

    def objective(self, round_: int, site: Holdings) -> tuple[str, dict[str, Any]] | None:
        plan = self._plan(round_)
        (labelled, unlabelled), weights = plan.draws[_sizes(site)], plan.weights(site)
        if not labelled + unlabelled:
            return None
        own = {"labelled": labelled, "unlabelled": unlabelled}
        return "gradient", plan.options | own | {"labelled_share": weights[0] / sum(weights)}

    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        options, holdings = self.options, self.federation.holdings()
        mean, counts = RunningMean(), np.zeros_like(self._pseudo_counts)
        for each in contributions:
            site = holdings[each.site]
            mean.add(each.weights, sum(self._plan(round_).weights(site)))
            counts += np.subtract(each.report.class_counts, site.label_counts).clip(0)
        if (moved := mean.mean()) is None:
            return previous, {}
        self._pseudo_counts = COUNT_MEMORY * self._pseudo_counts + counts
        descent = moved.floats - previous.floats
        self._velocity = options.momentum * self._velocity + descent
        direction = descent + options.momentum * self._velocity  # Nesterov's
        usual = FROZEN_STEP if self.federation.settings.model.frozen else STEP
        size = (options.step or usual) * step_scale(round_, self.rounds)
        network = self.federation.network
        tensors = network.layout.split(moved)  # batch-norm statistics are simply averaged
        tensors |= muon.stepped(network, previous, direction, size, options.orthogonal)
        return network.layout.join(tensors), {"pseudo_labels": int(counts.sum())}

    def state(self) -> NamedArrays:
        return {"velocity": self._velocity, "pseudo_counts": self._pseudo_counts}

    def load_state(self, state: NamedArrays) -> None:
        self._velocity, self._pseudo_counts = state["velocity"], state["pseudo_counts"]

    def _plan(self, round_: int) -> _Plan:
        if self._planned is not None and self._planned.round == round_:
            return self._planned
        options, sites = self.options, self.federation.holdings().values()
        sizes, batch_size = list(map(_sizes, sites)), self.federation.settings.train.batch_size
        uses_pools = options.uses_pools(round_, self.rounds) and any(s.unlabelled for s in sites)
        draws = options.draws(sizes, self._epochs(round_), batch_size, uses_pools)
        on_labels, totals = options.labelled_weight if uses_pools else 1, _totals(sizes)

        first_draws = options.draws(sizes, self._epochs(1), batch_size, uses_pools=False)
        seen = (round_ - 1) * math.ceil(max(first_draws)[0] / batch_size)  # at the busiest site
        table = [site.label_counts for site in sites]
        labels = np.sum(table, axis=0)
        common = {
            "fixed_norm": options.norm_batches is not None and seen >= options.norm_batches,
            "label_prior": class_mix.log_prior(labels * options.balanced, labels > 0),
            "pseudo_prior": class_mix.log_prior(self._pseudo_counts * options.balanced, labels > 0),
            "concentration": class_mix.concentration(table) if options.site_mix else None,
            "smoothing": options.smoothing,
            "threshold": options.threshold,
        }
        per_image = on_labels / totals[0], (1 - on_labels) / totals[1]
        self._planned = _Plan(round_, dict(zip(sizes, draws, strict=True)), per_image, common)
        return self._planned


STRATEGY = Frugal
