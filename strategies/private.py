"""A linear head from noised sums over patients. docs/differential-privacy.md has the reasons.

The first rounds find the centre of the features and their spread, and later ones take steps down a
softmax's loss. Last, a student may learn the head's guesses from the patients who have no label.
Sites clip and add the noise, so this only says what each round may cost.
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
from frugalfed.protocol.privacy import CENTRE, GRADIENT, GUESSES, NOISED, SPREAD, STUDENT
from frugalfed.protocol.sums import Term
from frugalfed.protocol.weights import Weights
from frugalfed.strategies import private_pictures
from frugalfed.strategies.method import Method, Metrics, Plan, Schedule, Setup
from frugalfed.strategies.private_schedule import Means, Round
from frugalfed.targets.decision import Calibration, Decision

# These were chosen on validation images.
BOOST_NEED, MOST_BOOST = 400, 4  # labelled patients per unit of noise, below which there is one
WITHIN_AXES = 0.3  # about the share of images' variance that lies along the pictures' axes
WIDEST_AXES = 32
FULL_ERROR = {GRADIENT: 0.3, STUDENT: 0.5}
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

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.encoder is not None
        self._encoder = setup.encoder
        self._noise = setup.noise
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
            self._start(round_, cast(privacy.NoisedCensus, census))
        kept = self._kept
        objective, labelled, unlabelled = self._schedule[round_ - self.rounds - 1]
        options = {"labelled": labelled, "unlabelled": unlabelled}
        given = {"centre": kept["centre"], "scale": self._scale, "axes": self._axes}
        if objective == SPREAD:  # as the test for unfamiliar images measures it
            given |= {"scale": kept["scale"], "axes": self._axes[:0]}
        if objective in (GUESSES, STUDENT):
            given["teacher"] = SHARPNESS * kept["weights"]
        if objective in FULL_ERROR:
            options["full_error"] = FULL_ERROR[objective]
            given |= {"weights": kept["learning"], "priors": np.log(kept["counts"])}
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
        else:
            self._teach(total, objectives.count(STUDENT), later.count(STUDENT))
        return self._head(), {}

    def description(self, census: Census) -> Description:
        kept = self._kept
        even = (1 / len(self.classes),) * len(self.classes)
        familiar = None
        if "cut" in kept:
            variance = kept["scale"] ** 2 / len(kept["scale"])
            familiar = Familiar.of_moments(kept["centre"], variance, kept["cut"].item())
        decision = Decision(calibration=Calibration(), mix=even)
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
        return private_pictures.Reference.of(features)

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
        return Means(labelled, unlabelled, classes, self._noise, period.cycle, period.cycles)

    @property
    def _schedule(self) -> list[Round]:
        """The cycle's last rounds: all of them, unless it was begun by another method."""
        rounds, has_centre = self._kept["schedule"].tolist()
        return self._means.schedule(rounds, self.options.warmup_rounds, bool(has_centre))

    def _start(self, round_: int, census: privacy.NoisedCensus) -> None:
        counts = shrunk_counts(census.patients, census.deviation)
        labelled = float(counts.sum())
        unlabelled = max(0, census.unlabelled)
        has_centre = bool(self._kept)
        if not has_centre:
            reference = self._reference
            at_end = min(labelled * self.settings.cycles / self.cycle, labelled + unlabelled)
            boost = min(BOOST_NEED * self._noise / at_end, MOST_BOOST)
            self._kept = {
                "centre": reference.mean,
                "scale": reference.scale,
                "boost": np.array([boost if boost > 1.25 else 1.0]),
                "weights": np.zeros((len(self.classes), len(reference.mean))),
            }
        self._kept |= {
            "learning": self._kept["weights"].copy(),
            "counts": counts,
            "patients": np.array([labelled, unlabelled]),
            "schedule": np.array([self.rounds - round_ + 1, has_centre]),
        }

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
        kept["learning"] = kept["learning"] + size * (total - total.mean(axis=0))
        in_mean = max(1, math.ceil(AVERAGED * steps) - steps_left)
        kept["weights"] = kept["weights"] + (kept["learning"] - kept["weights"]) / in_mean

    def _begin_student(self, guesses: Floats) -> None:
        kept = self._kept
        kept["counts"] = np.maximum(guesses, max(guesses.mean() / 20, self._noise))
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

    def _head(self) -> Weights:
        """On raw features. It leaves out the priors, so that every class counts alike."""
        kept = self._kept
        logits = LOGIT_SCALE / math.sqrt(self._means.for_steps) * kept["weights"]
        weight = privacy.boosted(logits, self._axes) / self._scale
        tensors = {"weight": weight, "bias": -weight @ kept["centre"]}
        return self.network.layout.join({n: each.astype(np.float32) for n, each in tensors.items()})


def _lasting(state: NamedArrays) -> NamedArrays:
    names = state.keys() & {"centre", "scale", "boost", "cut", "weights"}
    return {name: state[name] for name in sorted(names)}


def shrunk(vector: Floats, dimensions: int, noise: float) -> Floats:
    """Less by the share of its squared length that noise explains (James and Stein, 1961)."""
    squared = float(vector @ vector)
    return vector * max(0, 1 - dimensions * noise**2 / squared) if squared else vector


def shrunk_counts(counts: Floats, deviation: float) -> Floats:
    """Noised counts, drawn towards an even mix by as much as noise explains their differences."""
    even = max(float(counts.sum()), deviation) / len(counts)
    real = max(float(counts.var(ddof=1)) - deviation**2, (even / 3) ** 2)
    drawn = even + (counts - counts.mean()) * real / (real + deviation**2)
    floored: Floats = np.maximum(drawn, min(deviation, even))
    return floored


STRATEGY = Private
