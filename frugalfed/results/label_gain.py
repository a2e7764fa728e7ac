"""What a cycle's new labels bought, so that people can decide whether to go on labelling."""

import math
from dataclasses import dataclass

import numpy as np

from frugalfed.results.cycle import Cycle
from frugalfed.results.evaluation import Figure


def change(before: Figure | None, after: Figure | None) -> Figure | None:
    """With Newcombe's (1998) interval. It treats the two scores as independent.

    That is too wide where they share images, so it serves only cycles with no paired scores.
    """
    if before is None or after is None:
        return None
    value = after.value - before.value
    below = math.hypot(after.value - after.low, before.high - before.value)
    above = math.hypot(after.high - after.value, before.value - before.low)
    return Figure(value=value, low=value - below, high=value + above)


def in_points(figure: Figure | None) -> str:
    if figure is None:
        return "-"
    return f"{100 * figure.value:+.1f} ({100 * figure.low:+.1f} to {100 * figure.high:+.1f})"


def in_words(figure: Figure) -> str:
    value, low, high = (round(100 * x) for x in (figure.value, figure.low, figure.high))
    return f"{value:+} points (likely {low:+} to {high:+})"


@dataclass(frozen=True)
class Gain:
    before: Cycle
    after: Cycle

    @property
    def labels_per_class(self) -> list[int]:
        """New labels for training; those of the hold-out teach nothing."""
        old, new = (np.sum([*c.label_counts.values()], axis=0) for c in (self.before, self.after))
        counts: list[int] = (new - old).tolist()
        return counts

    @property
    def labels(self) -> int:
        return self.after.training_labels - self.before.training_labels

    @property
    def accuracy(self) -> Figure | None:
        if self.after.gain is not None:
            return self.after.gain.accuracy
        return change(self.before.evaluation.accuracy, self.after.evaluation.accuracy)

    @property
    def balanced_accuracy(self) -> Figure | None:
        if self.after.gain is not None:
            return self.after.gain.balanced_accuracy
        old, new = self.before.evaluation, self.after.evaluation
        covered = [[bool(c.sensitivity) for c in each.per_class.values()] for each in (old, new)]
        comparable = covered[0] == covered[1]
        return change(old.balanced_accuracy, new.balanced_accuracy) if comparable else None

    @property
    def corrected(self) -> tuple[int, int]:
        """New labels that differ from the earlier model's guess, and all that had a guess."""
        counts = self.after.corrections.values()
        return sum(wrong for _, wrong in counts), sum(guessed for guessed, _ in counts)

    def sensitivity(self, name: str) -> Figure | None:
        if self.after.gain is not None:
            return self.after.gain.sensitivity[name]
        return change(
            *(c.evaluation.per_class[name].sensitivity for c in (self.before, self.after))
        )

    def in_words(self) -> str:
        """What the last cycle's labels bought, as far as the scored images can tell."""
        if self.labels <= 0:
            return "The last cycle added no labels for training."
        if (gain := self.after.gain) is None or gain.leading is None:
            return ""
        change = in_words(gain.leading)
        return f"The last {self.labels} labels changed {gain.score_name} by {change}."

    def verdict(self) -> str:
        """For the run's log, at a cycle's end."""
        wrong, guessed = self.corrected
        news = f"{wrong} of {guessed} answers corrected the model's guess." if guessed else ""
        forecast = str(self.after.forecast or "")
        return " ".join(filter(None, [news, self.in_words(), forecast]))
