"""What the next cycle's labels are likely to add to accuracy, with an 80% range.

The constants come from runs of `experiment=medical` on validation images, exact and at epsilon 8.
Those for growth alone are rough estimates.
"""

import math
from typing import Literal, Self

from frugalfed.core.settings import Params
from frugalfed.results.evaluation import Figure

NET_GAIN = 0.2  # of the answers that change: those put right, less those made wrong
REACH_PER_CHANGE = 0.25  # a range's half width grows by this share of them
LEAST_REACH = 0.01
# Where only the labels are counted. Both are per unit of growth in the logarithm of the count.
GAIN_PER_GROWTH = 0.05
REACH_PER_GROWTH = 0.1
# A gain in balanced accuracy, and its reach. A private run keeps most of its budget for the end.
INTO_PRIVATE_LAST = 0.18, 0.13
INTO_PRIVATE_EARLIER = 0.08, 0.12


class Forecast(Params):
    labels: int | None  # for training, in the next cycle; a private run has no true count
    gain: Figure  # its range is one of 80%
    score: Literal["accuracy", "balanced_accuracy"] = "accuracy"

    @classmethod
    def from_changes(cls, before: int, now: int, more: int, changed: float) -> Self:
        """Labels grew from `before` to `now`, and that `changed` a share of the model's answers.

        Answers tend to change in step with the logarithm of the number of labels.
        """
        changing = min(1, changed * math.log1p(more / now) / math.log(now / before))
        return cls._around(more, NET_GAIN * changing, LEAST_REACH + REACH_PER_CHANGE * changing)

    @classmethod
    def from_growth(cls, share: float, labels: int | None = None) -> Self:
        """For labels that grow by that share, where nothing else is known."""
        growth = math.log1p(share)
        reach = LEAST_REACH + REACH_PER_GROWTH * growth
        return cls._around(labels, GAIN_PER_GROWTH * growth, reach)

    @classmethod
    def under_privacy(cls, ended: int, planned: int) -> Self:
        """From the numbers of cycles alone, so it spends none of the budget."""
        if ended >= planned:
            return cls.from_growth(1 / ended)
        step = INTO_PRIVATE_LAST if ended + 1 == planned else INTO_PRIVATE_EARLIER
        return cls._around(None, *step).model_copy(update={"score": "balanced_accuracy"})

    @property
    def score_name(self) -> str:
        return self.score.replace("_", " ")

    @classmethod
    def _around(cls, labels: int | None, gain: float, reach: float) -> Self:
        return cls(labels=labels, gain=Figure(value=gain, low=gain - reach, high=gain + reach))

    def __str__(self) -> str:
        value, low, high = (round(100 * share) for _, share in self.gain)
        points = {0: "less than a point", 1: "about 1 point"}.get(value, f"about {value} points")
        labels = "cycle's" if self.labels is None else self.labels
        return (
            f"The next {labels} labels are likely to add {points} of {self.score_name} "
            f"(8 times in 10, between {low:+} and {high:+})."
        )
