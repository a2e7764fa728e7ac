"""LoGo (Kim, Bae, Song and Yun, 2023): diverse to the local model, uncertain to the global one."""

import warnings
from collections import Counter

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from torch import Tensor

from frugalfed.client.query.entropy import entropy, highest_first
from frugalfed.client.query.local_only import LocalOnly
from frugalfed.client.query.pool import Pool
from frugalfed.core.network import Scores
from frugalfed.core.seeds import draw_seed
from frugalfed.core.settings import Params


def gradient_embedding(scores: Scores) -> Tensor:
    """The predicted class's block of the last layer's gradient: [N, D]."""
    return scores.features * (1 - scores.probs.amax(dim=1, keepdim=True))


def clusters_of(points: Tensor, count: int, rng: np.random.Generator) -> list[int]:
    """Each point's k-means cluster."""
    # On several threads, the order of k-means' sums changes from run to run.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than clusters
        found = KMeans(count, n_init=1, random_state=draw_seed(rng)).fit_predict(points.numpy())
    return [int(cluster) for cluster in found]


def best_per_cluster(clusters: list[int], scores: Tensor, budget: int) -> list[int]:
    """Each cluster's highest score, then each one's next highest, until the budget is spent."""
    seen: Counter[int] = Counter()
    turns = []
    for position in highest_first(scores):
        cluster = clusters[position]
        turns.append((seen[cluster], cluster, position))
        seen[cluster] += 1
    return [position for _, _, position in sorted(turns)[:budget]]


class LoGo(Params):
    local_only: LocalOnly = LocalOnly()

    def __call__(self, pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
        local_scores = pool.scores(self.local_only.train(pool, rng), features=True)
        clusters = clusters_of(gradient_embedding(local_scores), budget, rng)
        return best_per_cluster(clusters, entropy(pool.scores().probs), budget)


QUERY = LoGo
