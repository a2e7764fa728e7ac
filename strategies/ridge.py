"""A class-balanced ridge head on frozen features, solved at the server from sums over the sites.

Round 1 sums the labelled images' products. Each later round adds the unlabelled images, under the
last head's guesses, as class means and a few directions of spread. docs/medical.md has the reasons.
"""

import math

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.seeds import stream
from frugalfed.core.settings import Settings, Share
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Term
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.method import Method, Metrics, Plan, Schedule, Setup

LOGIT_SCALE = 8  # from a fit of 0s and 1s to logits
VARIANCE_FLOOR = 1e-3  # of the median variance, so that a feature that hardly varies stays small
MOST_PSEUDO_WEIGHT = 50  # per class, in labels: with many labels, guesses should hardly count
SPREAD_WEIGHT = 2  # of the spread, against the class means: a few directions understate it
RANK_TOLERANCE = 1e-6


def balancing(counts: Tensor) -> Tensor:
    """[C] weights per image, under which every class that occurs counts alike; their mean is 1."""
    present = counts > 0
    return present * counts.sum() / present.sum().clamp_min(1) / counts.clamp_min(1)


def unpacked(triangle: Tensor, width: int) -> Tensor:
    """The symmetric matrix with that upper triangle, row by row."""
    upper = torch.ones(width, width, dtype=torch.bool).triu()
    matrix = triangle.new_zeros(width, width).masked_scatter_(upper, triangle)
    return matrix + matrix.triu(1).T


def low_rank_factor(products: Tensor, directions: Tensor) -> Tensor:
    """F with F F' near S, given only `products` = S `directions` (Nyström). [D, K] -> [D, <=K]."""
    values, vectors = torch.linalg.eigh(directions.T @ products)
    kept = values > RANK_TOLERANCE * values[-1].clamp_min(1)
    factor: Tensor = products @ vectors[:, kept] / values[kept].sqrt()
    return factor


class RidgeOptions(Schedule):
    penalty: PositiveFloat
    pseudo_weight: NonNegativeFloat
    directions: PositiveInt
    site_mix: Share


class Ridge(Method):
    Options = RidgeOptions
    options: RidgeOptions
    uses_unlabelled = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._width = self.network.head.in_features
        self._kept: dict[str, Tensor] = {}  # round 1's sums, and the next round's given arrays
        self._labels = torch.zeros(len(self.classes), dtype=torch.float64)
        if self.network.head.bias is None:
            raise InputError("strategy=ridge needs a last layer with a bias. Give it one.")

    @classmethod
    def options_from(cls, settings: Settings) -> Schedule:
        if not settings.model.frozen:
            raise InputError(
                "strategy=ridge fits a head to frozen features. "
                "Use experiment=medical, or add model.frozen=true."
            )
        return super().options_from(settings)

    def plan(self, round_: int, census: Census) -> Plan:
        classes, width = len(self.classes), self._width
        self._labels = torch.tensor(census.label_counts, dtype=torch.float64)
        if round_ == 1:
            terms = {
                "images": Term.counts(),
                "sum": Term(shape=(width,)),
                "squares": Term(shape=(width,), low=0),
                "class_sums": Term(shape=(classes, width)),
                "class_weights": Term(shape=(classes,), low=0),
                "products": Term(shape=(width * (width + 1) // 2,)),
            }
            given = {"weights": balancing(self._labels).numpy()}
            return Plan("label_moments", {}, terms, "images", given)
        given = {name: self._kept[name].numpy() for name in ("weights", "directions")}
        terms = {
            "pseudo_counts": Term.counts(classes),
            "class_sums": Term(shape=(classes, width)),
            "spread": Term(shape=given["directions"].shape),
        }
        return Plan("pool_moments", {"site_mix": self.options.site_mix}, terms, "images", given)

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        totals = {name: torch.tensor(each, dtype=torch.float64) for name, each in sums.items()}
        if round_ == 1:
            shape = self._width, min(self.options.directions, self._width)
            start = stream(self.settings.seed, "directions").standard_normal(shape)
            self._kept = totals | {"weights": torch.ones(len(self.classes), dtype=torch.float64)}
            self._aim(torch.from_numpy(start))
            return self._solved(*self._label_sums()), {}
        counts = totals["pseudo_counts"]
        if not counts.any():
            return previous, {}
        means = totals["class_sums"] / counts.clamp_min(1)[:, None]
        spread = self._spread(totals["spread"], means, counts)
        factor = low_rank_factor(spread, self._kept["directions"])
        self._aim(spread)
        self._kept["weights"] = balancing(counts)

        # No class's guesses outweigh its share of the labels, or their own number.
        share = self._labels.sum() / self._labels.count_nonzero()
        weights = self.options.pseudo_weight / (1 / share + 1 / counts + 1 / MOST_PSEUDO_WEIGHT)
        products, class_sums, class_weights = self._label_sums()
        rows = torch.cat(
            [means * weights.sqrt()[:, None], factor.T * (SPREAD_WEIGHT * weights.sum()).sqrt()]
        )
        head = self._solved(
            products.addmm_(rows.T, rows),
            class_sums + weights[:, None] * means,
            class_weights + weights,
        )
        return head, {"pseudo_labels": int(counts.sum())}

    def state(self) -> NamedArrays:
        return {name: each.contiguous().numpy() for name, each in self._kept.items()}

    def load_state(self, state: NamedArrays) -> None:
        self._kept = {name: torch.tensor(each) for name, each in state.items()}

    def _label_sums(self) -> tuple[Tensor, Tensor, Tensor]:
        kept = self._kept
        return unpacked(kept["products"], self._width), kept["class_sums"], kept["class_weights"]

    def _spread(self, products: Tensor, means: Tensor, counts: Tensor) -> Tensor:
        """The covariance within the guessed classes, times the directions: [D, K]."""
        weights = self._kept["weights"] * counts
        between = (means.T * weights) @ (means @ self._kept["directions"])
        return (products - between) / weights.sum().clamp_min(1)

    def _standard(self) -> tuple[Tensor, Tensor]:
        """The mean and scale that give all images' features, labelled or not, a length near 1."""
        kept = self._kept
        mean = kept["sum"] / kept["images"]
        variance = (kept["squares"] / kept["images"] - mean**2).clamp_min(0)
        floor = VARIANCE_FLOOR * variance.median() + 1e-8
        return mean, (variance + floor).rsqrt() / math.sqrt(self._width)

    def _aim(self, spread: Tensor) -> None:
        """A step of power iteration, towards the widest directions of the standardised features."""
        scale = self._standard()[1]
        self._kept["directions"] = torch.linalg.qr(spread * scale[:, None] ** 2).Q.contiguous()

    def _solved(self, products: Tensor, class_sums: Tensor, class_weights: Tensor) -> Weights:
        """Weighted least squares from standardised features and a constant to one-hot labels.

        The sums are of raw features, and so is the head that comes back. It overwrites `products`.
        """
        mean, scale = self._standard()
        total, penalty = class_weights.sum(), self.options.penalty
        centred = class_sums - class_weights[:, None] * mean
        offset = centred.sum(dim=0)
        # Centre the products, and take the constant out of the system (a Schur complement).
        left = torch.stack([offset + total * mean, mean, offset / (total + penalty)], dim=1)
        products.addmm_(left, torch.stack([mean, offset, offset]), alpha=-1)
        products.mul_(scale).mul_(scale[:, None]).diagonal().add_(penalty)
        targets = (centred - class_weights[:, None] * offset / (total + penalty)) * scale
        weight = torch.cholesky_solve(targets.T, torch.linalg.cholesky(products)).T * scale
        bias = (class_weights - weight @ offset) / (total + penalty) - weight @ mean
        bias[class_weights == 0] = -1  # a class with no label is never predicted
        tensors = {"weight": weight, "bias": bias}
        return self.network.layout.join(
            {name: (LOGIT_SCALE * each).float().numpy() for name, each in tensors.items()}
        )


STRATEGY = Ridge
