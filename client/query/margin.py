"""Request the closest calls between two classes."""

from torch import Tensor

from frugalfed.client.query.selector import Uncertainty


class Margin(Uncertainty):
    def uncertainty(self, probs: Tensor) -> Tensor:
        first, second = probs.topk(2, dim=1).values.unbind(dim=1)
        return 1 - (first - second)


QUERY = Margin
