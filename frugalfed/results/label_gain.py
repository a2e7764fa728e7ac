"""What a cycle's new labels bought, so that people can decide whether to go on labelling."""

import math
from dataclasses import dataclass

import numpy as np

from frugalfed.results.evaluation import Figure
from frugalfed.results.run_folder import Cycle

NEGLIGIBLE = 0.02  # a gain in accuracy that few would label another batch for


def change(before: Figure | None, after: Figure | None) -> Figure | None:
    """With Newcombe's (1998) interval. It treats the two scores as independent.

    That is too wide where they share images, but pairing them would need values per image.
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
        return sum(self.labels_per_class)

    @property
    def accuracy(self) -> Figure | None:
        return change(self.before.evaluation.accuracy, self.after.evaluation.accuracy)

    @property
    def balanced_accuracy(self) -> Figure | None:
        old, new = self.before.evaluation, self.after.evaluation
        covered = [[bool(c.sensitivity) for c in each.per_class.values()] for each in (old, new)]
        comparable = covered[0] == covered[1]
        return change(old.balanced_accuracy, new.balanced_accuracy) if comparable else None

    @property
    def corrected(self) -> tuple[int, int]:
        """New labels that differ from the earlier model's guess, and all that had a guess."""
        counts = self.after.corrections.values()
        return sum(wrong for _, wrong in counts), sum(guessed for guessed, _ in counts)

    def verdict(self) -> str:
        wrong, guessed = self.corrected
        news = f"{wrong} of {guessed} answers corrected the model's guess. " if guessed else ""
        return news + self._on_held_out()

    def _on_held_out(self) -> str:
        if self.labels <= 0:
            return "The last cycle added no labels for training."
        enlarge = "`frugalfed site hold-out SITE --request 100` enlarges a site's hold-out."
        opening, gain = f"The last {self.labels} labels", self.accuracy
        if gain is None:
            return f"{opening} cannot be judged: too few held-out images have a label. {enlarge}"
        opening += f" changed accuracy by {in_points(gain)} points."
        if self.before.evaluated_on != self.after.evaluated_on:
            return f"{opening} Other sites were scored, so that need not be the labels' doing."
        if gain.low > 0:
            return f"{opening} They paid, though each further batch tends to buy less."
        if gain.high < 0:
            return f"{opening} The model got worse: check those labels before you ask for more."
        if gain.high < NEGLIGIBLE:
            return f"{opening} They bought little, and more of the same are unlikely to pay."
        images = self.after.evaluation.images
        is_real = self.after.evaluated_on not in (["test set"], ["validation set"])
        return f"{opening} {images} images cannot tell that from no gain." + f" {enlarge}" * is_real
