"""What the next cycle's labels are likely to add to accuracy, with an 80% range."""

import math
from typing import Self

from frugalfed.core.settings import Params
from frugalfed.results.evaluation import Figure


class Forecast(Params):
    labels: int  # for training, in the next cycle
    gain: Figure  # in accuracy; its range is one of 80%

    @classmethod
    def from_changes(cls, before: int, now: int, more: int, changed: int, images: int) -> Self:
        share = (changed + 0.5) / (images + 1)
        moved = share * math.log1p(more / now) / math.log(now / before)
        return cls._of(more, 0.2 * moved, 0.3 * moved)

    @classmethod
    def from_counts(cls, now: int, more: int, error: float | None) -> Self:
        moved = math.log1p(more / now) * (error or 0.25)
        return cls._of(more, 0.2 * moved, 0.3 * moved)

    @classmethod
    def _of(cls, labels: int, gain: float, reach: float) -> Self:
        return cls(labels=labels, gain=Figure(value=gain, low=gain - reach, high=gain + reach))

    def __str__(self) -> str:
        gain = self.gain
        return (
            f"The next {self.labels} labels are likely to add {100 * gain.value:.1f} points of "
            f"accuracy (8 times in 10, between {100 * gain.low:+.1f} and {100 * gain.high:+.1f})."
        )
