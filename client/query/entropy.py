"""Request the images whose predicted distribution is most spread out."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from frugalfed.client.query.pool import Pool
from frugalfed.client.query.selector import Uncertainty, highest_first
from frugalfed.nn.network import Network


def entropy(probs: Tensor) -> Tensor:
    """[N, C] -> [N], with 0 ln 0 = 0."""
    values: Tensor = torch.special.entr(probs).sum(dim=1)
    return values


class Entropy(Uncertainty):
    """Of findings, it adds up each one's entropy."""

    serves_findings: ClassVar[bool] = True

    def uncertainty(self, probs: Tensor) -> Tensor:
        return entropy(probs)

    def select(
        self, pool: Pool, network: Network, budget: int, rng: np.random.Generator
    ) -> list[int]:
        probs = pool.scores(network).probs
        if network.blueprint.form.findings:
            probs = torch.cat([probs, 1 - probs], dim=1)
        return highest_first(self.uncertainty(probs))[:budget]


QUERY = Entropy
