"""Query with the global model after it has been fitted to the site's own labels."""

import numpy as np

from frugalfed.client.query.pool import Pool
from frugalfed.client.query.two_models import TwoModels


class FineTune(TwoModels):
    def __call__(self, pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
        return self.ranked(pool, [self.local_only.train(pool, rng, from_global=True)], budget, rng)


QUERY = FineTune
