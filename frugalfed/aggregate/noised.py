"""A private run at the server: the sites add noise, so no count in a total is a true one."""

from frugalfed.aggregate.masked import Masked
from frugalfed.aggregate.plain import Aggregator
from frugalfed.protocol import privacy


class Noised(Aggregator):
    """Each site's reply can be read, and carries all of the noise."""

    is_exact = False

    def check(self, sites: int | None) -> None:
        privacy.check_private(self.settings)
        super().check(sites)


class NoisedAndMasked(Noised, Masked):
    """Only the total can be read."""
