"""A class-balanced ridge head on frozen features, solved at the server from sums over the sites.

Round 1 sums the labelled images' products. Each later round adds the unlabelled images, under the
last head's guesses, as class means and a few directions of spread. The last of them also sums what
the model's temperature takes. docs/medical.md has the reasons.
"""

import math
from functools import cached_property

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.linalg.lapack import dtpttr
from torch import Tensor
from torch.nn import functional

from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.seeds import stream
from frugalfed.core.settings import Share, SiteSettings
from frugalfed.nn import temperature
from frugalfed.nn.description import Description
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Schema, Term
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.method import Method, Metrics, Plan, Schedule, Setup
from frugalfed.targets.decision import Calibration, Decision, shares_of

LOGIT_SCALE = 8  # from a fit of 0s and 1s to logits
VARIANCE_FLOOR = 1e-3  # of the median variance, so that a feature that hardly varies stays small
MOST_PSEUDO_WEIGHT = 50  # per class, in labels: with many labels, guesses should hardly count
SPREAD_WEIGHT = 2  # of the spread, against the class means: a few directions understate it
RANK_TOLERANCE = 1e-6
PROBES = 32  # random vectors, which give the total leverage to within a few percent


def balancing(counts: Tensor) -> Tensor:
    """[C] weights per image, under which every class that occurs counts alike; their mean is 1."""
    present = counts > 0
    return present * counts.sum() / present.sum().clamp_min(1) / counts.clamp_min(1)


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
    objectives = ("label_moments", "pool_moments")
    sends = (
        "sums of the numbers that describe its images, in all and per class, and of how well the "
        "model fits its labels. Those of the first round can show whether a known image was "
        "labelled here"
    )
    allows_site_fraction = False
    Options = RidgeOptions
    options: RidgeOptions
    uses_unlabelled = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._width = self.network.head.in_features
        self._kept: dict[str, Tensor] = {}  # round 1's sums, and the next round's given arrays
        self._labels = torch.zeros(len(self.classes), dtype=torch.float64)
        self._losses: Floats | None = None  # from the last round, for the temperature
        self._inherited = setup.inherited
        if self.network.head.bias is None:
            raise InputError("strategy=ridge needs a last layer with a bias. Give it one.")

    @classmethod
    def options_from(cls, settings: SiteSettings) -> Schedule:
        if not settings.model.frozen:
            raise InputError(
                "strategy=ridge fits only a last layer, so it needs model.frozen=true, which "
                "experiment=medical sets. To train a whole network, use strategy=fedavg or frugal."
            )
        return super().options_from(settings)

    def terms(self, round_: int) -> Schema:
        classes = len(self.classes)
        width = self._width
        if round_ == 1:
            return {
                "images": Term.counts(),
                "sum": Term(shape=(width,)),
                "squares": Term(shape=(width,), low=0),
                "class_sums": Term(shape=(classes, width)),
                "class_weights": Term(shape=(classes,), low=0),
                "products": Term(shape=(width * (width + 1) // 2,)),
            }
        terms = {
            "pseudo_counts": Term.counts(classes, at_most="unlabelled"),
            "class_sums": Term(shape=(classes, width)),
            "spread": Term(shape=(width, min(self.options.directions, width))),
        }
        if round_ == self.rounds:
            terms["left_out_losses"] = Term(shape=temperature.TEMPERATURES.shape, low=0)
        return terms

    def plan(self, round_: int, census: Census) -> Plan:
        self._labels = torch.tensor(census.label_counts, dtype=torch.float64)
        if round_ == 1:
            given = {"weights": balancing(self._labels).numpy()}
            return Plan("label_moments", {}, self.terms(round_), "images", given)
        given = {name: self._kept[name].numpy() for name in ("weights", "directions")}
        if round_ == self.rounds:
            given["leverage"] = self._leverage()
            given["logit_scale"] = np.array([LOGIT_SCALE], float)
        options = {"site_mix": self.options.site_mix}
        return Plan("pool_moments", options, self.terms(round_), "images", given)

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        totals = {name: torch.tensor(each, dtype=torch.float64) for name, each in sums.items()}
        if round_ == 1:
            shape = self._width, min(self.options.directions, self._width)
            start = stream(self.settings.seed, "directions").standard_normal(shape)
            self._kept = totals | {"weights": torch.ones(len(self.classes), dtype=torch.float64)}
            self._aim(torch.from_numpy(start))
            vars(self).pop("_factor", None)
            head = torch.cholesky_solve(self._label_targets() + self._pull(), self._factor)
            return self._on_raw_features(head), {}
        self._losses = sums.get("left_out_losses")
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
        mean, scale = self._standard()
        centres = functional.pad((means - mean) * scale, (0, 1), value=1)
        spreads = functional.pad(factor.T * scale, (0, 1)) * (SPREAD_WEIGHT * weights.sum()).sqrt()
        rows = torch.cat([centres * weights.sqrt()[:, None], spreads])
        targets = self._label_targets() + self._pull() + centres.T * weights
        # The labels' system is factored once a cycle, and these few rows are added (Woodbury).
        plain, moved = (torch.cholesky_solve(each, self._factor) for each in (targets, rows.T))
        inner = torch.eye(len(rows)) + rows @ moved
        head = plain - moved @ torch.linalg.solve(inner, rows @ plain)
        return self._on_raw_features(head), {"pseudo_labels": int(counts.sum())}

    def description(self, census: Census) -> Description:
        """A single round gives no temperature."""
        learnt = census.label_counts.clip(0, 1).tolist()
        calibration = None
        if self._inherited is not None:  # it may have seen these labels, so they cannot test it
            learnt = [1] * len(learnt)
            calibration = self._inherited.calibration
        elif self._losses is not None:
            calibration = Calibration(temperature=temperature.best_temperature(self._losses))
        return Description(decision=Decision(calibration=calibration, mix=shares_of(learnt)))

    def state(self) -> NamedArrays:
        return {name: each.contiguous().numpy() for name, each in self._kept.items()}

    def load_state(self, state: NamedArrays) -> None:
        self._kept = {name: torch.tensor(each) for name, each in state.items()}

    def _spread(self, products: Tensor, means: Tensor, counts: Tensor) -> Tensor:
        """The covariance within the guessed classes, times the directions: [D, K]."""
        weights = self._kept["weights"] * counts
        between = (means.T * weights) @ (means @ self._kept["directions"])
        return (products - between) / weights.sum().clamp_min(1)

    def _leverage(self) -> Floats:
        """[C]. The total is the trace of I - penalty / system, estimated as by Hutchinson.

        That is the labels' system, without the guesses. It overstates the leverage a little,
        which on validation images made up for labels that share a patient.
        """
        size = self._width + 1
        signs = stream(self.settings.seed, "probes").choice([-1.0, 1.0], (size, PROBES))
        solved = torch.linalg.solve_triangular(self._factor, torch.from_numpy(signs), upper=False)
        total = size - self.options.penalty * float(solved.square().sum()) / PROBES
        return temperature.leverages(self._labels.numpy(), balancing(self._labels).numpy(), total)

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

    def _label_targets(self) -> Tensor:
        """[D + 1, C]: each class's weighted sum of rows. A row is standardised features and a 1."""
        (mean, scale), weights = self._standard(), self._kept["class_weights"][:, None]
        return torch.cat([(self._kept["class_sums"] - weights * mean) * scale, weights], dim=1).T

    def _pull(self) -> Tensor | float:
        """[D + 1, C]: what centres the penalty on the head of `start_from`, in place of 0."""
        if self._inherited is None:
            return 0
        mean, scale = self._standard()
        old = self.network.layout.split(self._inherited.weights)
        weight, bias = (torch.tensor(old[name]).double() for name in ("weight", "bias"))
        head = torch.cat([(weight / scale).T, (bias + weight @ mean)[None]])
        return self.options.penalty * head / LOGIT_SCALE

    @cached_property
    def _factor(self) -> Tensor:
        """Cholesky's, of the penalty plus the labelled rows' weighted products: [D + 1, D + 1]."""
        (mean, scale), width = self._standard(), self._width
        lower = torch.from_numpy(dtpttr(width, self._kept["products"].numpy(), uplo="L")[0])
        raw_sum, last_row = self._kept["class_sums"].sum(dim=0), self._label_targets().sum(dim=1)
        offset = raw_sum - last_row[-1] * mean
        lower.addmm_(torch.stack([raw_sum, mean], dim=1), torch.stack([mean, offset]), alpha=-1)
        system = lower.new_zeros(width + 1, width + 1).T  # LAPACK's order; it reads the lower half
        system[:-1, :-1], system[-1] = lower.mul_(scale).mul_(scale[:, None]), last_row
        system.diagonal().add_(self.options.penalty)
        factor: Tensor = torch.linalg.cholesky(system)
        return factor

    def _on_raw_features(self, head: Tensor) -> Weights:
        mean, scale = self._standard()
        weight = head[:-1].T * scale
        bias = head[-1] - weight @ mean
        if self._inherited is None:  # a class with no label is never predicted
            unseen = self._kept["class_weights"] == 0
            weight[unseen] = 0
            bias[unseen] = -1
        tensors = {"weight": weight, "bias": bias}
        return self.network.layout.join(
            {name: (LOGIT_SCALE * each).float().numpy() for name, each in tensors.items()}
        )


STRATEGY = Ridge
