"""Our method: sites send gradients on labels and pseudo-labels, and the server takes the step.

docs/frugal.md gives each ingredient's reason, and what it is worth.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat
from scipy.special import gammaln

from frugalfed.core.arrays import Floats, Integers, NamedArrays
from frugalfed.core.messages import Holdings
from frugalfed.core.settings import Share, TrainSettings
from frugalfed.core.weights import RunningMean, Weights
from frugalfed.strategies.base import Contribution, CycleStrategy, Metrics, Schedule
from frugalfed.strategies.fedavg import LabelledWeight
from frugalfed.strategies.muon import stepped

CONCENTRATIONS = np.geomspace(300, 0.1, 36)  # falling, so that a tie trusts the counts least
ANNEALED = 0.4  # the last share of the rounds, over which the step falls to zero
COUNT_MEMORY = 0.8  # per round, of the pseudo-labels' counts


def concentration(counts: Sequence[Sequence[int]]) -> float:
    """Of the symmetric Dirichlet prior under which the sites' label counts are most likely.

    It is small if each site holds a few classes, and large if all hold an even mix.
    """
    table, alpha = np.array(counts), CONCENTRATIONS[:, None]
    total = alpha * table.shape[1]
    per_site = gammaln(total) - gammaln(total + table.sum(axis=1))
    per_count = gammaln(alpha + table[table > 0]) - gammaln(alpha)
    likelihood = per_site.sum(axis=1) + per_count.sum(axis=1)
    return float(CONCENTRATIONS[likelihood.round(6).argmax()])


def log_prior(counts: Floats | Integers, has_label: Sequence[bool]) -> list[float]:
    """What is added to the logits in training, so that the model itself favours no class.

    A class without any label counts as an average one, or nothing would hold its logit down.
    """
    shifts: list[float] = np.log(np.where(has_label, counts, counts.mean()) + 1).tolist()
    return shifts


class FrugalOptions(Schedule):
    effort: PositiveFloat
    step: PositiveFloat
    momentum: Annotated[float, Field(ge=0, lt=1)]
    orthogonal: bool
    norm_batches: NonNegativeInt | None
    balanced: bool
    smoothing: Share
    pseudo_after: Share
    least_rounds: NonNegativeInt
    threshold: Share
    site_mix: bool
    labelled_weight: LabelledWeight

    def draws(
        self,
        round_: int,
        rounds: int,
        epochs: int,
        train: TrainSettings,
        sites: Sequence[tuple[int, int]],
    ) -> list[tuple[int, int]]:
        """From each site's labelled and unlabelled images, how many of each it draws in a round.

        Together they fill about `effort` times the batches that FedAvg would take.
        """
        labels, pools = (max(1, sum(column)) for column in zip(*sites, strict=True))
        batches = epochs * sum(math.ceil(labelled / train.batch_size) for labelled, _ in sites)
        images = self.effort * batches * train.batch_size
        uses_pools = round_ > max(self.pseudo_after * rounds, self.least_rounds)
        # Labels are drawn again under other crops and flips; a pool is drawn once at most.
        per_pool = min(1, images * (1 - self.labelled_weight) / pools) * uses_pools
        per_label = min(self.effort * epochs, (images - per_pool * pools) / labels)
        return [(_some(per_label * labelled), _some(per_pool * pool)) for labelled, pool in sites]


def _some(count: float) -> int:
    return max(1, int(round(count, 6))) if count else 0


class Frugal(CycleStrategy):
    Options = FrugalOptions
    options: FrugalOptions
    uses_unlabelled = True
    velocity: Floats | None = None
    pseudo_counts: Floats | None = None  # of the last few rounds

    def copies(self, round_: int) -> dict[str, int]:
        self._plan(round_)
        return super().copies(round_)

    def objective(self, round_: int, site: Holdings) -> tuple[str, dict[str, Any]] | None:
        labelled, unlabelled = self._draws[sum(site.label_counts), site.unlabelled]
        if not labelled + unlabelled:
            return None
        on_labels, on_pool = self._weights(site)
        return "gradient", self._common | {
            "labelled": labelled,
            "unlabelled": unlabelled,
            "labelled_share": on_labels / (on_labels + on_pool),
        }

    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        options, holdings, mean = self.options, self.federation.holdings(), RunningMean()
        counts = np.zeros(len(self.federation.run.classes))
        for each in contributions:
            mean.add(each.weights, sum(self._weights(holdings[each.site])))
            counts += np.subtract(each.report.class_counts, holdings[each.site].label_counts)
        if (moved := mean.mean()) is None:
            return previous, {}
        self.pseudo_counts = _decayed(self.pseudo_counts, COUNT_MEMORY) + counts.clip(0)
        descent = moved.floats - previous.floats
        self.velocity = _decayed(self.velocity, options.momentum) + descent
        direction = descent + options.momentum * self.velocity  # Nesterov's
        left = 1 - (round_ - 1) / self.rounds
        size = options.step * min(1, left / ANNEALED)
        network = self.federation.network
        tensors = network.layout.split(moved)  # batch-norm statistics are simply averaged
        tensors |= stepped(network, previous, direction, size, options.orthogonal)
        return network.layout.join(tensors), {"pseudo_labels": int(counts.sum())}

    def state(self) -> NamedArrays:
        kept = {"velocity": self.velocity, "pseudo_counts": self.pseudo_counts}
        return {name: array for name, array in kept.items() if array is not None}

    def load_state(self, state: NamedArrays) -> None:
        self.velocity, self.pseudo_counts = state.get("velocity"), state.get("pseudo_counts")

    def _plan(self, round_: int) -> None:
        options, sites = self.options, self.federation.holdings().values()
        sizes = [(sum(site.label_counts), site.unlabelled) for site in sites]
        train = self.federation.settings.train
        draws = options.draws(round_, self.rounds, self._epochs(round_), train, sizes)
        self._draws = dict(zip(sizes, draws, strict=True))
        self._labels, self._pools = (max(1, sum(column)) for column in zip(*sizes, strict=True))
        self._on_pools = (1 - options.labelled_weight) * any(pool for _, pool in draws)
        table = [site.label_counts for site in sites]
        labels = np.sum(table, axis=0)
        guessed = _decayed(self.pseudo_counts, 1) + 0 * labels
        first = options.draws(1, self.rounds, self._epochs(1), train, sizes)
        batches = math.ceil(max(map(sum, first)) / train.batch_size)
        self._common = {
            "fixed_norm": options.norm_batches is not None
            and (round_ - 1) * batches >= options.norm_batches,
            "label_prior": log_prior(labels * options.balanced, labels > 0),
            "pseudo_prior": log_prior(guessed * options.balanced, labels > 0),
            "concentration": concentration(table) if options.site_mix else None,
            "smoothing": options.smoothing,
            "threshold": options.threshold,
        }

    def _weights(self, site: Holdings) -> tuple[float, float]:
        """Of a site's labels and of its pool, in the federation's loss."""
        return (
            (1 - self._on_pools) * sum(site.label_counts) / self._labels,
            self._on_pools * site.unlabelled / self._pools,
        )


def _decayed(array: Floats | None, keep: float) -> Floats | float:
    return 0.0 if array is None else keep * array


STRATEGY = Frugal
