"""Request the labels that would teach a linear head most about the images that it doubts.

This is greedy variance reduction (Cohn, Ghahramani and Jordan, 1996), weighted by doubt. It uses
the site's own features and which of them have labels, so it asks nothing of other sites.
With findings, the weight is on cases that may have a rare one. A doubtful weak label adds to it.
"""

from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional

from frugalfed.client.query.pool import Pool
from frugalfed.client.training.weak import surprise
from frugalfed.core.settings import Params, Share
from frugalfed.nn.image_set import ImageSet
from frugalfed.targets.labels import class_counts

SHORTLIST = 3000  # images compared with each other; so time is linear in the pool and the budget
MOST_KNOWN = 2000  # labelled images taken into account
PICKS_PER_SHORTLIST = 100
LEAST_DOUBT = 1e-6
STANDS_OUT, STEEPNESS = 1.5, 3  # in standard deviations of a finding's score over the pool
PRIOR_LABELS = 2


def remaining_covariance(candidates: Tensor, known: Tensor, noise: float) -> Tensor:
    """[N, N]: of a Bayesian linear model's outputs at `candidates`, given labels at `known`."""
    if not len(known):
        return candidates @ candidates.T
    among_known = known @ known.T + 1 + noise * torch.eye(len(known))  # 1 is for the bias
    lower = torch.linalg.cholesky(among_known.double()).float()
    explained = torch.linalg.solve_triangular(lower, known @ candidates.T + 1, upper=False)
    return (candidates @ candidates.T + 1).addmm_(explained.T, explained, alpha=-1)


def most_informative(
    covariance: Tensor, weights: Tensor, count: int, noise: float, favour: Tensor | float = 1
) -> list[int]:
    """Each in turn lowers the weighted sum of all variances most, times its own `favour`.

    It overwrites `covariance`.
    """
    picks: list[int] = []
    for _ in range(count):
        gains = covariance.square() @ weights / (covariance.diagonal() + noise) * favour
        gains[picks] = -1
        picks.append(best := int(gains.argmax()))
        shared = covariance[best] / (covariance[best, best] + noise).sqrt()
        covariance.addr_(shared, shared, alpha=-1)
    return picks


class Variance(Params):
    needs_labels: ClassVar[bool] = False
    serves_findings: ClassVar[bool] = True

    noise: PositiveFloat = 0.2  # a label's variance, where an image's own is 1
    rarity: Share = 0  # the power to which a class's few labels at the site raise its weight

    def __call__(self, pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
        doubt = torch.ones(len(pool))
        doubtful = torch.zeros(len(pool))  # how far the model contradicts each weak label
        if pool.trained:
            probs = pool.scores().probs
            if pool.data.weak is not None:
                doubtful = surprise(pool.data.weak, probs)
            doubt = (self._worth(pool, probs) + doubtful).clamp_min(LEAST_DOUBT)
        labelled = rng.permutation(len(pool.labels))[:MOST_KNOWN]
        known = _features(pool, pool.data.labelled, torch.from_numpy(labelled))
        picks: list[int] = []
        while len(picks) < budget:
            rows, weights = _shortlist(doubt, picks, rng)
            features = _features(pool, pool.data.unlabelled, rows)
            both = _directions(torch.cat([features, known]))
            covariance = remaining_covariance(both[: len(rows)], both[len(rows) :], self.noise)
            count = min(budget - len(picks), PICKS_PER_SHORTLIST)
            best = most_informative(covariance, weights, count, self.noise, 1 + doubtful[rows])
            picks += rows[best].tolist()
            known = torch.cat([features[best], known])[:MOST_KNOWN]
        return picks

    def _worth(self, pool: Pool, probs: Tensor) -> Tensor:
        """[N]: how much it matters to know each case better."""
        labelled = torch.from_numpy(class_counts(pool.labels.numpy(), probs.shape[1]))
        if pool.network.blueprint.form.findings:
            return likely_and_rare(probs, labelled)
        doubt = pool.network.target.doubt(probs)
        return doubt * (probs @ (labelled + PRIOR_LABELS) ** -self.rarity) if self.rarity else doubt


def likely_and_rare(probs: Tensor, labelled: Tensor) -> Tensor:
    """[N]: high for the cases that stand out for a finding of which few are `labelled` [C]."""
    deviation, mean = torch.std_mean(logits := probs.logit(1e-7), dim=0)
    standing_out = STEEPNESS * ((logits - mean) / deviation.clamp_min(1e-3) - STANDS_OUT)
    rarity = 1 / (labelled + PRIOR_LABELS)
    return standing_out.sigmoid() @ (rarity / rarity.max())


def _shortlist(doubt: Tensor, taken: list[int], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Positions drawn by doubt, and weights with which they stand for the whole pool.

    This is priority sampling (Duffield, Lund and Thorup, 2007).
    """
    priority = doubt / torch.from_numpy(1 - rng.random(len(doubt))).float()
    priority[taken] = 0
    order = priority.argsort(descending=True, stable=True)[: len(doubt) - len(taken)]
    rows = order[:SHORTLIST].sort().values
    least = float(priority[order[SHORTLIST]]) if len(order) > SHORTLIST else 0
    return rows, doubt[rows].clamp_min(least)


def _features(pool: Pool, images: ImageSet, positions: Tensor) -> Tensor:
    return pool.network.score(images.subset(positions), features=True).features.cpu()


def _directions(features: Tensor) -> Tensor:
    """Standardised, then of length 1: otherwise the oddest images would always win."""
    deviation, mean = torch.std_mean(features, dim=0)
    return functional.normalize((features - mean) / (deviation + 0.01 * deviation.mean() + 1e-12))


QUERY = Variance
