"""What the baselines that use both the global and a site's own model share (Kim et al., 2023)."""

from typing import Literal

import numpy as np
import torch

from frugalfed.client.query.badge import k_means_seeds
from frugalfed.client.query.entropy import entropy
from frugalfed.client.query.geometry import Embedding
from frugalfed.client.query.local_only import LocalOnly
from frugalfed.client.query.pool import Pool
from frugalfed.client.query.selector import highest_first
from frugalfed.core.settings import Params
from frugalfed.nn.network import Network


class TwoModels(Params):
    base: Literal["entropy", "badge"] = "entropy"
    local_only: LocalOnly = LocalOnly()

    def ranked(
        self, pool: Pool, networks: list[Network], budget: int, rng: np.random.Generator
    ) -> list[int]:
        """The base query's picks in order, from the mean of those networks' outputs."""
        scores = [pool.scores(each, features=self.base == "badge") for each in networks]
        if self.base == "badge":
            return k_means_seeds(Embedding.gradients(*scores), budget, rng)
        probs = torch.stack([each.probs for each in scores]).mean(dim=0)
        return highest_first(entropy(probs))[:budget]
