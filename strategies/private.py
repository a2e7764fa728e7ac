"""A linear head from noised sums over patients. docs/differential-privacy.md has the reasons.

The first rounds find the centre of the features and their spread, and later ones take steps down a
logistic loss. Then a student may learn the head's guesses from the patients who have no label, and
a last round finds how sure the head may be. Sites clip and add the noise, so this only says what
each round may cost.
"""

import math
from functools import cached_property
from typing import cast

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.settings import SiteSettings
from frugalfed.nn.description import Description
from frugalfed.nn.familiar import Familiar
from frugalfed.protocol import privacy
from frugalfed.protocol.census import Census
from frugalfed.protocol.privacy import (
    CENTRE,
    CONFIDENCE,
    GRADIENT,
    GUESSES,
    NOISED,
    SEPARATION,
    SPREAD,
    STUDENT,
    WEAK_WEIGHT,
)
from frugalfed.protocol.private_counts import LabelCounts, NoisedCensus
from frugalfed.protocol.sums import Term
from frugalfed.protocol.weights import Weights
from frugalfed.strategies import private_confidence, private_pictures
from frugalfed.strategies.method import Method, Metrics, Plan, Schedule, Setup
from frugalfed.strategies.private_schedule import Means, Round, believable, boost_for
from frugalfed.targets.decision import Calibration, Decision, log_odds

# These were chosen on validation images.
WITHIN_AXES = 0.3  # about the share of images' variance that lies along the pictures' axes
WIDEST_AXES = 32
FULL_ERROR = {GRADIENT: 0.4, STUDENT: 0.5}
FINDINGS_STEP = 0.3  # of the step for classes
FINDINGS_PULL = 0.3  # likewise, of a label's pull on its own case's logit
AVERAGED = 0.25  # the share of the last steps whose mean is kept, since large steps swing
SHARPNESS = 3  # of the guesses that the student learns
STUDENT_STEP, STUDENT_NEED, MOMENTUM = 7, 300, 0.5
TEACHER_WEIGHT = 0.5  # in the last head, where the student's is 1
LOGIT_SCALE = 0.9
CUT = 2.5  # an unfamiliar image's squared distance from the centre, where a usual one's is 1


class PrivateOptions(Schedule):
    warmup_rounds: PositiveInt
    step_size: PositiveFloat
    pictures: int = Field(ge=8)


class Private(Method):
    allows_site_fraction = False
    Options = PrivateOptions
    options: PrivateOptions
    objectives = privacy.OBJECTIVES
    sends = "one sum over its patients' features or gradients, with noise"
    serves_findings = True
    uses_weak_labels = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.encoder is not None
        self._encoder = setup.encoder
        self._noise = setup.noise
        self._findings = self.network.blueprint.form.findings
        self._kept: NamedArrays = {}

    @classmethod
    def options_from(cls, settings: SiteSettings) -> Schedule:
        if not settings.rounds:
            raise InputError("strategy=private learns the classes after warm-up. Set rounds=20.")
        return super().options_from(settings)

    def begin(self, cycle: int, carried: NamedArrays) -> None:
        super().begin(cycle, carried)
        self._kept = _lasting(carried)  # a run that was ended early has left a cycle's state

    def plan(self, round_: int, census: Census) -> Plan:
        if "schedule" not in self._kept:
            self._start(round_, cast(NoisedCensus, census))
        kept = self._kept
        objective, labelled, unlabelled = self._schedule[round_ - self.rounds - 1]
        options = {"labelled": labelled, "unlabelled": unlabelled}
        given = {"centre": kept["centre"], "scale": self._scale, "axes": self._axes}
        if objective == SPREAD:  # as the test for unfamiliar images measures it
            given |= {"scale": kept["scale"], "axes": self._axes[:0]}
        if objective in (GUESSES, STUDENT):
            given["teacher"] = SHARPNESS * kept["weights"]
        if objective in FULL_ERROR:
            options |= self._step_options(objective)
            priors = self._priors if objective == GRADIENT else np.log(kept["guesses"])
            given |= {"weights": kept["learning"], "priors": priors}
        if objective in (CONFIDENCE, SEPARATION):
            trust = 1 if self._findings else kept["trust"].item()
            options |= {"reserve": self._means.for_trial, "own_pull": trust * self._own_pull}
            given |= {"weights": trust * self._logits, "priors": self._priors}
        shape = privacy.shape_of(objective, *kept["weights"].shape)
        return Plan(objective, options, {NOISED: Term(shape=shape)}, "images", given)

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        objectives = [each.objective for each in self._schedule]
        objective, *later = objectives[round_ - self.rounds - 1 :]
        total = sums[NOISED]
        if objective == CENTRE:
            self._move_centre(total[0])
        elif objective == SPREAD:
            self._rescale(*total[0])
        elif objective == GRADIENT:
            self._descend(total, objectives.count(GRADIENT), later.count(GRADIENT))
        elif objective == GUESSES:
            self._begin_student(total[0])
        elif objective == STUDENT:
            self._teach(total, objectives.count(STUDENT), later.count(STUDENT))
        else:
            self._calibrate(total[0])
        return self._head(), {}

    def description(self, census: Census) -> Description:
        kept = self._kept
        familiar = None
        if "cut" in kept:
            variance = kept["scale"] ** 2 / len(kept["scale"])
            familiar = Familiar.of_moments(kept["centre"], variance, kept["cut"].item())
        if self._findings:
            decision = Decision.of_balanced_findings(self._prevalences)
        else:
            even = (1 / len(self.classes),) * len(self.classes)
            calibration = Calibration(temperature=1 / kept["trust"].item())
            decision = Decision(calibration=calibration, mix=even)
        return Description(decision=decision, familiar=familiar)

    def state(self) -> NamedArrays:
        return dict(self._kept)

    def load_state(self, state: NamedArrays) -> None:
        self._kept = dict(state)

    def carried(self) -> NamedArrays:
        return _lasting(self._kept)

    @cached_property
    def _reference(self) -> private_pictures.Reference:
        features = private_pictures.features_of_pictures(self._encoder, self.options.pictures)
        return private_pictures.Reference.of(features, self._encoder.whole.pooling)

    @cached_property
    def _axes(self) -> Floats:
        """[K, D]. With few patients, the directions in which all images vary get more weight."""
        if (boost := self._kept["boost"].item()) == 1:
            return np.zeros((0, len(self._kept["centre"])), np.float32)
        return (math.sqrt(boost - 1) * self._reference.axes).astype(np.float32)

    @property
    def _scale(self) -> Floats:
        """[D], under which offsets are about 1 long after the boost."""
        boost = self._kept["boost"].item()
        return self._kept["scale"] * math.sqrt(1 + WITHIN_AXES * (boost**2 - 1))

    @property
    def _means(self) -> Means:
        labelled, unlabelled = self._kept["patients"].tolist()
        classes = len(self.classes)
        period = privacy.Period.of(self.settings, self.cycle)
        return Means(labelled, unlabelled, classes, self._noise, self._findings, period)

    @property
    def _schedule(self) -> list[Round]:
        """The cycle's last rounds: all of them, unless it was begun by another method."""
        rounds, has_centre = self._kept["schedule"].tolist()
        return self._means.schedule(rounds, self.options.warmup_rounds, bool(has_centre))

    @property
    def _prevalences(self) -> Floats:
        return self._kept["counts"] / self._kept["known"]

    @property
    def _priors(self) -> Floats:
        return log_odds(self._prevalences) if self._findings else np.log(self._kept["counts"])

    @property
    def _logits(self) -> Floats:
        """[C, D]: the head on standard scores. Its size follows the budget that it has had."""
        return LOGIT_SCALE / math.sqrt(self._kept["fullest"].item()) * self._kept["weights"]

    @property
    def _own_pull(self) -> float:
        """About how far its label has raised a hard case's logit. The trial takes that off."""
        pull = math.sqrt(self._means.for_steps / self._noise)
        if self._findings:
            return FINDINGS_PULL * pull
        return TEACHER_WEIGHT * pull if "guesses" in self._kept else pull

    def _step_options(self, objective: str) -> dict[str, float]:
        steps = [each.objective for each in self._schedule].count(GRADIENT)
        return {
            "full_error": FULL_ERROR[objective],
            "reserve": self._means.for_trial,
            "weak": WEAK_WEIGHT**2 * self._means.for_steps / steps,
        }

    def _start(self, round_: int, census: NoisedCensus) -> None:
        taught = census.read.plus(census.weak, WEAK_WEIGHT)
        taught = believable(taught, census.deviation, self._findings)
        labelled = taught.total
        unlabelled = max(0, census.unlabelled)
        has_centre = bool(self._kept)
        if not has_centre:
            reference = self._reference
            at_end = min(labelled * self.settings.cycles / self.cycle, labelled + unlabelled)
            self._kept = {
                "centre": reference.mean,
                "scale": reference.scale,
                "boost": np.array([boost_for(at_end / self._noise)]),
                "weights": np.zeros((len(self.classes), len(reference.mean))),
            }
        self._kept |= {
            "learning": self._kept["weights"].copy(),
            "counts": taught.per_class,
            "known": taught.known,
            "read": np.array([census.read.total]),
            "read_counts": np.stack([census.read.per_class, census.read.known]),
            "lines": np.outer([0.0, 1.0], np.ones(len(self.classes))),
            "patients": np.array([labelled, unlabelled]),
            "schedule": np.array([self.rounds - round_ + 1, has_centre]),
        }
        fullest = np.maximum(self._kept.get("fullest", 0), [self._means.for_steps])
        per_class = taught.per_class if self._findings else np.mean([taught.per_class], axis=1)
        trust = private_confidence.usual_trust(per_class * np.sqrt(fullest) / self._noise)
        self._kept |= {"fullest": fullest, "trust": trust}

    def _move_centre(self, total: Floats) -> None:
        """A step of Weiszfeld's, trusted in each band of directions as far as it stands out."""
        kept = self._kept
        pull = total[:-1]
        weight = max(total[-1], 3 * self._noise) / privacy.CENTRE_WEIGHT
        step = np.zeros_like(pull)
        for axes in np.split(self._reference.axes, [WIDEST_AXES]):
            within = (axes @ pull) @ axes
            step += shrunk(within, len(axes), self._noise) / kept["boost"]
            pull = pull - within
        step += shrunk(pull, len(pull) - len(self._reference.axes), self._noise)
        kept["centre"] = kept["centre"] + self._scale * step / weight

    def _rescale(self, weight: float, logs: float) -> None:
        """To the patients' usual distance from the centre. The less sure, the wider the cut."""
        weight = max(weight, 0)
        doubt = privacy.LOG_RANGE * self._noise / max(weight, self._noise)
        log_distance = privacy.LOG_RANGE * logs * weight / (weight**2 + (3 * self._noise) ** 2)
        self._kept["scale"] = self._kept["scale"] * math.exp(log_distance)
        self._kept["cut"] = np.array([CUT * math.exp(2 * doubt)])

    def _descend(self, total: Floats, steps: int, steps_left: int) -> None:
        kept = self._kept
        size = self.options.step_size * math.sqrt(self._means.for_steps / steps / self._noise)
        step = FINDINGS_STEP * total if self._findings else total - total.mean(axis=0)
        kept["learning"] = kept["learning"] + size * step
        in_mean = max(1, math.ceil(AVERAGED * steps) - steps_left)
        kept["weights"] = kept["weights"] + (kept["learning"] - kept["weights"]) / in_mean

    def _begin_student(self, guesses: Floats) -> None:
        kept = self._kept
        kept["guesses"] = np.maximum(guesses, max(guesses.mean() / 20, self._noise))
        kept["learning"] = np.zeros_like(kept["weights"])
        kept["velocity"] = np.zeros_like(kept["weights"])

    def _teach(self, total: Floats, steps: int, steps_left: int) -> None:
        """Many patients' sums have little noise, and the student keeps what their images share."""
        kept = self._kept
        per_class = self._means.unlabelled / len(self.classes)
        trust = min(1, math.sqrt(per_class / self._noise / STUDENT_NEED))
        kept["velocity"] = MOMENTUM * kept["velocity"] + total - total.mean(axis=0)
        size = trust * STUDENT_STEP * math.sqrt(steps) / per_class
        kept["learning"] = kept["learning"] + size * kept["velocity"]
        if not steps_left:
            kept["weights"] = kept["learning"] + TEACHER_WEIGHT * kept["weights"]

    def _calibrate(self, total: Floats) -> None:
        kept = self._kept
        weight = math.sqrt(self._means.for_trial)
        total = total / weight
        deviation = self._noise / weight
        read = LabelCounts(kept["read"].item(), *kept["read_counts"])
        if self._findings:
            lines = private_confidence.balanced_lines(total, deviation, read, kept["trust"])
            kept["lines"] = np.stack(lines)
        else:
            further = private_confidence.further_trust(total.item(), read.total, deviation)
            kept["trust"] = further * kept["trust"]

    def _head(self) -> Weights:
        """On raw features. It leaves out the priors, so that every class counts alike."""
        kept = self._kept
        cuts, slopes = kept["lines"]
        weight = slopes[:, None] * privacy.boosted(self._logits, self._axes) / self._scale
        tensors = {"weight": weight, "bias": -weight @ kept["centre"] - slopes * cuts}
        return self.network.layout.join({n: each.astype(np.float32) for n, each in tensors.items()})


def _lasting(state: NamedArrays) -> NamedArrays:
    names = state.keys() & {"centre", "scale", "boost", "cut", "weights", "fullest", "counts"}
    return {name: state[name] for name in sorted(names)}


def shrunk(vector: Floats, dimensions: int, noise: float) -> Floats:
    """Less by the share of its squared length that noise explains (James and Stein, 1961)."""
    squared = float(vector @ vector)
    return vector * max(0, 1 - dimensions * noise**2 / squared) if squared else vector


STRATEGY = Private
