"""FairFAL (Zong and Huang, 2026): pick the selector per site, then spread the budget by class."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from frugalfed.client.query.entropy import entropy
from frugalfed.client.query.geometry import Embedding, farthest_first
from frugalfed.client.query.local_only import LocalOnly
from frugalfed.client.query.pool import Pool
from frugalfed.client.query.selector import highest_first
from frugalfed.core.settings import Params, Share
from frugalfed.nn.network import Scores

SHORTLIST = 4  # times a class's quota
TINY = 1e-12


def class_means(values: Tensor, labels: Tensor) -> Tensor:
    """[N, X] -> a row for each class that is present, in the order of `labels.unique()`."""
    return torch.stack([values[labels == each].mean(dim=0) for each in labels.unique()])


def global_ratio(prior: Tensor, present: Tensor) -> float:
    """Near 1 if the global model treats the site's classes evenly."""
    return float(prior[present].min() / prior[present].max().clamp_min(TINY))


def prior_distance(first: Tensor, second: Tensor, present: Tensor, variant: bool) -> float:
    gaps = (first - second).abs()
    if variant:
        return float((gaps / first.maximum(second).clamp_min(TINY))[present].mean())
    return float((gaps / (first + second).clamp_min(TINY)).mean())


def quotas(sizes: list[int], budget: int) -> list[int]:
    """Equal shares of a budget of at most `sum(sizes)`. The largest buckets take what is over."""
    largest = sorted(range(len(sizes)), key=lambda bucket: -sizes[bucket])
    share, rest = divmod(budget, len(sizes))
    given = [min(size, share + (at in largest[:rest])) for at, size in enumerate(sizes)]
    while excess := budget - sum(given):
        for bucket in [each for each in largest if given[each] < sizes[each]][:excess]:
            given[bucket] += 1
    return given


class FairFAL(Params):
    distance: Literal["published", "variant"] = "published"
    global_above: Share = 0.75
    per_class: bool = True
    diverse: bool = True  # within each class, so it needs per_class
    local_only: LocalOnly = LocalOnly()

    def survey(self, pool: Pool) -> float:
        prior = class_means(pool.labelled_scores().probs, pool.labels).mean(dim=0)
        return global_ratio(prior, pool.labels.unique())

    def __call__(self, pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
        local, labels = self.local_only.train(pool, rng), pool.labels
        gamma = self.survey(pool) if pool.consensus is None else pool.consensus
        # Each pair is (the global model's, the local-only model's).
        known = pool.labelled_scores(), pool.labelled_scores(local)
        unknown = pool.scores(features=True), pool.scores(local)
        first, second = (class_means(each.probs, labels).mean(dim=0) for each in known)
        distance = prior_distance(first, second, labels.unique(), self.distance == "variant")
        doubt = entropy(unknown[1 - (distance + gamma) / 2 <= self.global_above].probs)
        if not self.per_class:
            return highest_first(doubt)[:budget]

        present = labels.unique()
        prototypes = class_means(functional.normalize(known[0].features), labels)
        nearest = (unknown[0].features @ functional.normalize(prototypes).T).argmax(dim=1)
        # As the classes without a label have empty buckets, their shares are handed on.
        buckets = [(present[nearest] == c).nonzero()[:, 0] for c in range(len(first))]
        points = Embedding.gradients(Scores(unknown[gamma >= 0.5].probs, unknown[0].features))
        centres = Embedding.gradients(
            Scores(known[gamma >= 0.5].probs, known[0].features), labels=labels
        )
        picks: list[int] = []
        for label, quota in enumerate(quotas([len(each) for each in buckets], budget)):
            if not quota:
                continue
            shortlist = buckets[label][highest_first(doubt[buckets[label]])[: SHORTLIST * quota]]
            chosen = list(range(quota))
            if self.diverse:
                chosen = farthest_first(points[shortlist], centres[labels == label], quota)
            picks += shortlist[chosen].tolist()
        return picks


QUERY = FairFAL
