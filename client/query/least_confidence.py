"""Request the images whose likeliest class is least likely."""

from torch import Tensor

from frugalfed.client.query.selector import Uncertainty


class LeastConfidence(Uncertainty):
    def uncertainty(self, probs: Tensor) -> Tensor:
        return 1 - probs.amax(dim=1)


QUERY = LeastConfidence
