"""Request the images whose predicted distribution is most spread out."""

import torch
from torch import Tensor

from frugalfed.client.query.selector import Uncertainty


def entropy(probs: Tensor) -> Tensor:
    """[N, C] -> [N], with 0 ln 0 = 0."""
    values: Tensor = torch.special.entr(probs).sum(dim=1)
    return values


class Entropy(Uncertainty):
    def uncertainty(self, probs: Tensor) -> Tensor:
        return entropy(probs)


QUERY = Entropy
