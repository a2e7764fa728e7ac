"""What a model file says of its outputs: the probabilities that it shows, and how it answers.

The two are separate. Both start from the network's raw probabilities, so new probabilities
change no answer.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from frugalfed.core.arrays import Floats
from frugalfed.core.errors import InputError, choices
from frugalfed.core.settings import Params, Share

Aim = Literal["specificity", "sensitivity"]
SMALLEST = 1e-37  # float32 rounds smaller probabilities to 0, which has no logarithm


def logs_of(probs: Floats) -> Floats:
    return np.log(np.maximum(probs.astype(np.float64), SMALLEST))


def shares_of(counts: Sequence[float] | Floats) -> tuple[float, ...]:
    """The counts, scaled to add up to 1."""
    return tuple((np.asarray(counts) / np.sum(counts)).tolist())


class Calibration(Params):
    """New probabilities are softmax(log(raw) / temperature + offsets)."""

    temperature: PositiveFloat = 1
    offsets: tuple[float, ...] = ()  # one per class, or none
    images: PositiveInt | None = None  # that it was fitted on; None if that was done in training


class OperatingPoint(Params):
    """Answer `name` where its probability reaches `threshold`, and else the likeliest other."""

    name: str
    threshold: float
    aim: Aim
    target: Share
    images: PositiveInt  # that chose it
    scale: Calibration | None = None  # of the probabilities on which the threshold was chosen

    def __str__(self) -> str:
        return (
            f"{self.name} where its probability is at least {self.threshold:.4g}, "
            f"chosen on {self.images} images for {100 * self.target:g}% {self.aim}"
        )


class Decision(Params):
    """With no part, the probabilities are the raw ones, and the answer is the likeliest class."""

    # The probabilities.
    calibration: Calibration | None = None
    mix: tuple[NonNegativeFloat, ...] | None = None  # each class's share, as they assume it
    # The answers.
    offsets: tuple[float, ...] = ()  # added to log(raw) before the highest is taken
    point: OperatingPoint | None = None

    def calibrated(
        self, calibration: Calibration, mix: Sequence[float] | None, decide: bool = False
    ) -> "Decision":
        """With other probabilities, which assume that `mix`. Only `decide` changes answers."""
        offsets = self.offsets
        if decide:
            offsets = tuple(calibration.temperature * each for each in calibration.offsets)
        shares = None if mix is None else shares_of(mix)
        return Decision(calibration=calibration, mix=shares, offsets=offsets, point=self.point)

    def with_point(self, point: OperatingPoint) -> "Decision":
        """With a threshold that was chosen on the probabilities as they are shown now."""
        fixed = point.model_copy(update={"scale": self.calibration})
        return self.model_copy(update={"point": fixed})

    def for_mix(self, mix: Sequence[float]) -> "Decision":
        """With the probabilities of a place that has this class mix, by Bayes' rule."""
        if self.mix is None:
            raise InputError(
                "This model does not say which class mix it assumes, so it cannot be given "
                "another. Use `frugalfed calibrate` on a fair sample of your images."
            )
        assumed = np.array(self.mix)
        known = assumed > 0  # the model has learnt nothing of the other classes
        offsets = np.zeros(len(assumed))
        offsets[known] = np.log(np.array(shares_of(mix))[known] / assumed[known])
        before = self.calibration or Calibration()
        offsets += before.offsets or 0
        after = before.model_copy(update={"offsets": tuple(offsets.tolist())})
        return self.calibrated(after, np.where(known, mix, 0).tolist())

    def for_named_mix(self, mix: Mapping[str, float] | None, classes: Sequence[str]) -> "Decision":
        """`for_mix`, from a user's share or count for each class. With None it stays as it is."""
        if mix is None:
            return self
        for name, count in mix.items():
            if name not in classes:
                raise InputError(f"The model has no class {name}. {choices(name, classes)}")
            if not 0 < count < np.inf:
                raise InputError(f"The class mix has {name}={count}. Give a number above 0.")
        if lacking := [name for name in classes if name not in mix]:
            raise InputError(f"The class mix lacks {', '.join(lacking)}. Give every class.")
        return self.for_mix([mix[name] for name in classes])

    def assumption(self, classes: Sequence[str]) -> str:
        """A sentence that says which class mix the probabilities assume."""
        if self.mix is None:
            return "The model does not say which class mix its probabilities assume."
        if np.allclose(self.mix, self.mix[0]):
            return "The probabilities assume that all classes are equally common."
        pairs = zip(classes, self.mix, strict=True)
        shares = ", ".join(f"{name} {100 * share:.3g}%" for name, share in pairs)
        return f"The probabilities assume this class mix: {shares}."
