"""What a model file says of its outputs: the probabilities that it shows, and how it answers.

The two are separate. Both start from the network's raw probabilities, so new probabilities
change no answer. A model of one class has a `mix` and at most one `point`. A model of findings
has `prevalences`, and `points`: at most one for each finding.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from frugalfed.core.arrays import Floats
from frugalfed.core.errors import InputError, choices
from frugalfed.core.settings import Params, Share

Aim = Literal["specificity", "sensitivity"]
Prevalence = Annotated[float, Field(gt=0, lt=1)]
SMALLEST = 1e-37  # float32 rounds smaller probabilities to 0, which has no logarithm
RAREST = 1e-3  # prevalence that is assumed of a finding, even if no label had it
NO_MIX = (
    "This model does not say which class mix it assumes, so it cannot be given another. "
    "Use `frugalfed calibrate` on a fair sample of your images."
)


def logs_of(probs: Floats) -> Floats:
    return np.log(np.maximum(probs.astype(np.float64), SMALLEST))


def shares_of(counts: Sequence[float] | Floats) -> tuple[float, ...]:
    """The counts, scaled to add up to 1."""
    return tuple((np.asarray(counts) / np.sum(counts)).tolist())


def log_odds(shares: ArrayLike) -> Floats:
    """Infinite for a share of 0, and for one of 1 or more."""
    within = np.clip(shares, 0, 1)
    with np.errstate(divide="ignore"):
        odds: Floats = np.log(within) - np.log1p(-within)
    return odds


class Calibration(Params):
    """New probabilities are softmax(log(raw) / temperature + offsets).

    Those of findings are sigmoid(logit(raw) / temperature + offsets).
    """

    temperature: PositiveFloat | tuple[PositiveFloat, ...] = 1  # findings may each have their own
    offsets: tuple[float, ...] = ()  # one per class, or none
    images: PositiveInt | None = None  # that it was fitted on; None if that was done in training


class OperatingPoint(Params):
    """Answer `name` where its probability reaches `threshold`, and nowhere else."""

    name: str
    threshold: float
    aim: Aim
    target: Share
    images: PositiveInt  # that chose it
    scale: Calibration | None = None  # of the probabilities on which the threshold was chosen

    def __str__(self) -> str:
        return (
            f"{self.name} where its probability is at least {self.threshold:.4g}, "
            f"chosen on {self.images} cases for {100 * self.target:g}% {self.aim}"
        )


class Decision(Params):
    """With no part, the probabilities are the raw ones, and the answer is the likeliest class.

    Of findings, it is then each one whose raw probability is at least a half.
    """

    # The probabilities.
    calibration: Calibration | None = None
    mix: tuple[NonNegativeFloat, ...] | None = None  # each class's share, as they assume it
    prevalences: tuple[Prevalence, ...] | None = (
        None  # likewise, of the cases that have each finding
    )
    # The answers.
    offsets: tuple[float, ...] = ()  # added to log(raw) before the highest is taken
    point: OperatingPoint | None = None
    points: tuple[OperatingPoint, ...] = ()

    @classmethod
    def of_balanced_findings(
        cls, prevalences: ArrayLike, temperature: float | tuple[float, ...] = 1
    ) -> "Decision":
        """For raw probabilities that take each finding to be present in half of the cases."""
        shares = np.clip(prevalences, RAREST, 1 - RAREST)
        calibration = Calibration(temperature=temperature, offsets=log_odds(shares).tolist())
        return cls(calibration=calibration, prevalences=shares.tolist())

    def calibrated(
        self, calibration: Calibration, mix: Sequence[float] | None, decide: bool = False
    ) -> "Decision":
        """With other probabilities, which assume that `mix`. Only `decide` changes answers."""
        offsets = self.offsets
        if decide:
            offsets = tuple(np.multiply(calibration.temperature, calibration.offsets).tolist())
        shares = None if mix is None else shares_of(mix)
        changed = {"calibration": calibration, "mix": shares, "offsets": offsets}
        return self.model_copy(update=changed)

    def assuming(self, prevalences: Floats | None) -> "Decision":
        """With the same probabilities, which are now known to assume those prevalences."""
        shares = None if prevalences is None else tuple(prevalences.tolist())
        return self.model_copy(update={"prevalences": shares})

    def with_point(self, point: OperatingPoint) -> "Decision":
        """With a threshold that was chosen on the probabilities as they are shown now."""
        fixed = point.model_copy(update={"scale": self.calibration})
        return self.model_copy(update={"point": fixed})

    def with_finding_point(self, point: OperatingPoint) -> "Decision":
        """As `with_point`. The other findings keep their own."""
        points = {each.name: each for each in self.points}
        points[point.name] = point.model_copy(update={"scale": self.calibration})
        return self.model_copy(update={"points": tuple(points[name] for name in sorted(points))})

    def without_points(self) -> "Decision":
        return self.model_copy(update={"point": None, "points": ()})

    def cuts(self, findings: Sequence[str]) -> Floats:
        """[C]: the logit of the raw probability from which each finding is answered."""
        cuts = np.zeros(len(findings)) - (self.offsets or 0)
        for point in self.points:
            scale = point.scale or Calibration()
            shifted = np.full(len(findings), log_odds(point.threshold)) - (scale.offsets or 0)
            at = findings.index(point.name)
            cuts[at] = (shifted * scale.temperature)[at]
        return cuts

    def thresholds(self, findings: Sequence[str]) -> dict[str, float]:
        """The same cuts, on the probabilities as they are shown."""
        shown = self.calibration or Calibration()
        logits = self.cuts(findings) / shown.temperature + (shown.offsets or 0)
        return dict(zip(findings, (1 / (1 + np.exp(-logits))).tolist(), strict=True))

    def rule(self, classes: Sequence[str], findings: bool) -> str:
        """What the model answers, in words that go on from "It answers"."""
        if not findings:
            return str(self.point or "the likeliest class")
        each = ", ".join(f"{name} {cut:.3g}" for name, cut in self.thresholds(classes).items())
        return f"each finding whose probability reaches its threshold: {each}"

    def for_mix(self, mix: Sequence[float]) -> "Decision":
        """With the probabilities of a place that has this class mix, by Bayes' rule."""
        if self.mix is None:
            raise InputError(NO_MIX)
        assumed = np.array(self.mix)
        known = assumed > 0  # the model has learnt nothing of the other classes
        offsets = np.zeros(len(assumed))
        offsets[known] = np.log(np.array(shares_of(mix))[known] / assumed[known])
        before = self.calibration or Calibration()
        offsets += before.offsets or 0
        after = before.model_copy(update={"offsets": tuple(offsets.tolist())})
        return self.calibrated(after, np.where(known, mix, 0).tolist())

    def for_named_mix(self, mix: Mapping[str, float] | None, classes: Sequence[str]) -> "Decision":
        """`for_mix`, from a user's share or count for each class, or prevalence of some findings.

        With None it stays as it is.
        """
        if mix is None:
            return self
        for name, count in mix.items():
            if name not in classes:
                raise InputError(f"The model has no class {name}. {choices(name, classes)}")
            if not 0 < count < np.inf:
                raise InputError(f"The class mix has {name}={count}. Give a number above 0.")
        if self.prevalences is not None:
            return self._for_prevalences(mix, dict(zip(classes, self.prevalences, strict=True)))
        if self.mix is None:
            raise InputError(NO_MIX)
        if lacking := [name for name in classes if name not in mix]:
            raise InputError(f"The class mix lacks {', '.join(lacking)}. Give every class.")
        return self.for_mix([mix[name] for name in classes])

    def _for_prevalences(
        self, true: Mapping[str, float], assumed: Mapping[str, float]
    ) -> "Decision":
        """By Bayes' rule. A finding that is not named stays as it is."""
        for name, share in true.items():
            if share >= 1:
                raise InputError(
                    f"The class mix has {name}={share:g}. For a finding, give the share of cases "
                    f"that have it, as in {name}=0.05 or {name}=5%."
                )
        shares = np.array([true.get(name, share) for name, share in assumed.items()])
        before = self.calibration or Calibration()
        offsets = log_odds(shares) - log_odds([*assumed.values()]) + (before.offsets or 0)
        after = before.model_copy(update={"offsets": tuple(offsets.tolist())})
        return self.calibrated(after, None).assuming(shares)

    def assumption(self, classes: Sequence[str]) -> str:
        """A sentence that says which class mix the probabilities assume."""
        if self.prevalences is not None:
            shares = _in_percent(classes, self.prevalences)
            return f"The probabilities assume that the findings are this common: {shares}."
        if self.mix is None:
            return "The model does not say which class mix its probabilities assume."
        if np.allclose(self.mix, self.mix[0]):
            return "The probabilities assume that all classes are equally common."
        return f"The probabilities assume this class mix: {_in_percent(classes, self.mix)}."


def _in_percent(classes: Sequence[str], shares: Sequence[float]) -> str:
    pairs = zip(classes, shares, strict=True)
    return ", ".join(f"{name} {100 * share:.3g}%" for name, share in pairs)
