"""What the next cycle's labels are likely to add to a score, with an 80% range.

The constants come from runs of `experiment=medical` on validation images, exact and at epsilon 8.
Those for growth alone, and for private runs, are rough estimates.
"""

import math
from dataclasses import dataclass
from typing import Literal

from frugalfed.core.settings import Params
from frugalfed.results.evaluation import Figure

Score = Literal["accuracy", "balanced_accuracy"]
LEAST_REACH = 0.01


class Forecast(Params):
    labels: int | None  # for training, in the next cycle; a private run has no true count
    gain: Figure  # its range is one of 80%
    score: Score = "accuracy"

    @property
    def score_name(self) -> str:
        return self.score.replace("_", " ")

    def __str__(self) -> str:
        value, low, high = (round(100 * share) for _, share in self.gain)
        points = {0: "less than a point", 1: "about 1 point"}.get(value, f"about {value} points")
        labels = "cycle's" if self.labels is None else self.labels
        return (
            f"The next {labels} labels are likely to add {points} of {self.score_name} "
            f"(8 times in 10, between {low:+} and {high:+})."
        )


@dataclass(frozen=True)
class Rate:
    """A likely gain, and the half width of its range, per unit of some cause."""

    gain: float
    reach: float

    def forecast(self, units: float, labels: int | None, score: Score) -> Forecast:
        gain = self.gain * units
        reach = LEAST_REACH + self.reach * units
        figure = Figure(value=gain, low=gain - reach, high=gain + reach)
        return Forecast(labels=labels, gain=figure, score=score)


PER_CHANGE = Rate(0.2, 0.25)  # in the share of the answers that change
PER_GROWTH = Rate(0.05, 0.1)  # in the logarithm of the count of labels, where only that is known


@dataclass(frozen=True)
class Forecaster:
    """For one kind of label."""

    score: Score
    private: Rate  # of balanced accuracy, in the logarithm of the count of cycles

    def from_changes(self, before: int, now: int, more: int, changed: float) -> Forecast:
        """Labels grew from `before` to `now`, and that `changed` a share of the model's answers.

        Answers tend to change in step with the logarithm of the number of labels.
        """
        changing = min(1, changed * math.log1p(more / now) / math.log(now / before))
        return PER_CHANGE.forecast(changing, more, self.score)

    def from_growth(self, now: int, more: int) -> Forecast:
        """From the numbers of labels alone."""
        return PER_GROWTH.forecast(math.log1p(more / now), more, self.score)

    def under_privacy(self, ended: int) -> Forecast:
        """From the number of cycles alone, so it spends none of the budget."""
        return self.private.forecast(math.log1p(1 / ended), None, "balanced_accuracy")


OF_CLASSES = Forecaster("accuracy", private=Rate(0.15, 0.2))
OF_FINDINGS = Forecaster("balanced_accuracy", private=Rate(0.08, 0.1))
