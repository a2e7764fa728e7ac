"""How a model's raw probabilities become answers: a calibration, and an operating point."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from frugalfed.core.arrays import Floats, Integers, Mask
from frugalfed.core.errors import InputError
from frugalfed.core.settings import Params, Share

Aim = Literal["specificity", "sensitivity"]
SMALLEST = 1e-37  # float32 rounds smaller probabilities to 0, which has no logarithm


def logs_of(probs: Floats) -> Floats:
    return np.log(np.maximum(probs.astype(np.float64), SMALLEST))


class Calibration(Params):
    """New probabilities are softmax(log(old) / temperature + offsets)."""

    temperature: PositiveFloat
    offsets: tuple[float, ...]  # one per class
    images: PositiveInt  # that it was fitted on

    def __call__(self, probs: Floats) -> Floats:
        logits = logs_of(probs) / self.temperature + self.offsets
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        calibrated: Floats = odds / odds.sum(axis=1, keepdims=True)
        return calibrated


class OperatingPoint(Params):
    """Answer `name` where its probability reaches `threshold`, and else the likeliest other."""

    name: str
    threshold: float
    aim: Aim
    target: Share
    images: PositiveInt  # that chose it

    def __str__(self) -> str:
        return (
            f"{self.name} where its probability is at least {self.threshold:.4g}, "
            f"chosen on {self.images} images for {100 * self.target:g}% {self.aim}"
        )


class Decision(Params):
    """With neither part, the answer is the likeliest class."""

    calibration: Calibration | None = None
    point: OperatingPoint | None = None

    def probabilities(self, raw: Floats) -> Floats:
        return raw if self.calibration is None else self.calibration(raw)

    def answers(self, probs: Floats, classes: Sequence[str]) -> Integers:
        """[N, C] -> [N] positions in `classes`."""
        if self.point is not None:
            at, probs = classes.index(self.point.name), probs.astype(np.float64)
            probs[:, at] = np.where(probs[:, at] >= self.point.threshold, 2, -1)
        answers: Integers = probs.argmax(axis=1)
        return answers

    def answered(self, probs: Floats, classes: Sequence[str], abstain_below: float) -> Mask:
        """What an operating point finds is always answered: it is meant to find doubtful cases."""
        if not 0 <= abstain_below <= 1:
            raise InputError(f"{abstain_below} is no probability to abstain below. Try 0.8.")
        answers = self.answers(probs, classes)
        sure: Mask = probs[np.arange(len(probs)), answers] >= abstain_below
        return sure if self.point is None else sure | (answers == classes.index(self.point.name))
