"""ALFA-Mix (Parvaneh et al., 2022): images whose class flips on a small step to a labelled one."""

import math

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from frugalfed.client.query.geometry import k_means
from frugalfed.client.query.pool import Pool
from frugalfed.client.query.selector import WithSelector, highest_first
from frugalfed.nn.network import Network, Scores

STEP_SIZES = (0.2, 0.4, 0.6, 0.8, 1.0)


def class_anchors(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """[C, D]: each class's mean, or the mean of all for a class without a label."""
    rows = [features[labels == c] if (labels == c).any() else features for c in range(classes)]
    return torch.stack([each.mean(dim=0) for each in rows])


def flips(
    scores: Scores, anchors: Tensor, weight: Tensor, step: float, predicted: Tensor | None = None
) -> Tensor:
    """[N] bool: whether that step, scaled by some anchor's distance, changes the class."""
    features = scores.features
    predicted = scores.probs.argmax(dim=1) if predicted is None else predicted
    errors = scores.probs - functional.one_hot(predicted, len(weight))
    shift = functional.normalize(errors @ weight, eps=1e-30) @ weight.T  # of the logits, per unit
    logits, found = scores.probs.log(), torch.zeros(len(features), dtype=torch.bool)
    for anchor in anchors:
        length = step / math.sqrt(features.shape[1]) * (anchor - features).norm(dim=1, keepdim=True)
        found |= (logits + length * shift).argmax(dim=1) != predicted
    return found


class AlfaMix(WithSelector):
    k_means_starts: PositiveInt = 1
    global_head: bool = False

    def select(
        self, pool: Pool, network: Network, budget: int, rng: np.random.Generator
    ) -> list[int]:
        scores = pool.scores(network, features=True)
        head = (pool.network if self.global_head else network).head
        predicted, weight = scores.probs.argmax(dim=1), head.weight.detach().cpu()
        if head is not network.head:
            logits = head(scores.features.to(head.weight.device)).detach().cpu()
            scores = Scores(network.target.probabilities(logits), scores.features)
        anchors = class_anchors(pool.labelled_scores(network).features, pool.labels, len(weight))
        flipped = torch.zeros(len(pool), dtype=torch.bool)
        for step in STEP_SIZES:
            flipped |= flips(scores, anchors, weight, step, predicted)
            if flipped.sum() > budget:
                break
        candidates, nearest = flipped.nonzero()[:, 0], {}
        if len(candidates):
            points = functional.normalize(scores.features[candidates])
            clusters, centres = k_means(
                points.clone(), min(budget, len(points)), rng, self.k_means_starts
            )
            distances = (points - centres[clusters]).norm(dim=1)
            for at in reversed(highest_first(-distances)):
                nearest[clusters[at]] = int(candidates[at])
        picks = sorted(nearest.values())
        others = rng.permutation(np.setdiff1d(np.arange(len(pool)), picks))
        return picks + [int(each) for each in others[: budget - len(picks)]]


QUERY = AlfaMix
