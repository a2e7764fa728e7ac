"""Average the global and the local-only model's outputs, then query."""

import numpy as np

from frugalfed.client.query.pool import Pool
from frugalfed.client.query.two_models import TwoModels


class LogitEnsemble(TwoModels):
    def __call__(self, pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
        return self.ranked(pool, [pool.network, self.local_only.train(pool, rng)], budget, rng)


QUERY = LogitEnsemble
