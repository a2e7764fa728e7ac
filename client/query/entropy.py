"""Request the images about which the global model is least certain."""

import numpy as np
import torch
from torch import Tensor

from frugalfed.client.query.pool import Pool


def entropy(probs: Tensor) -> Tensor:
    """[N, C] -> [N], with 0 ln 0 = 0."""
    values: Tensor = torch.special.entr(probs).sum(dim=1)
    return values


def highest_first(scores: Tensor) -> list[int]:
    """Positions by falling score; ties go to the lowest position."""
    return scores.argsort(descending=True, stable=True).tolist()


def highest_entropy(pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
    return highest_first(entropy(pool.scores().probs))[:budget]


QUERY = highest_entropy
