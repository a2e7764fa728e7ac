"""A linear head from noised sums over patients. docs/differential-privacy.md has the reasons.

The first rounds find the centre of the features and their spread, and each later one takes a step
down a softmax's loss. Sites clip and add the noise, so this only shares out the patients' budgets.
"""

import math
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.settings import SiteSettings
from frugalfed.nn.description import Description
from frugalfed.nn.familiar import Familiar
from frugalfed.protocol import privacy
from frugalfed.protocol.census import Census
from frugalfed.protocol.privacy import CENTRE, GRADIENT, NOISED, SPREAD, NoisedCensus
from frugalfed.protocol.sums import Term
from frugalfed.protocol.weights import Weights
from frugalfed.strategies import private_pictures
from frugalfed.strategies.method import Method, Metrics, Plan, Schedule, Setup
from frugalfed.targets.decision import Calibration, Decision

CENTRE_NEED = 100  # patients' whole budgets, per unit of noise
FOR_SPREAD = 0.01
EARLY_CYCLES = 0.4  # of a labelled patient's budget, for all cycles before the last
FULL_ERROR = 0.5
WIDEST_AXES = 32
CUT = 2.5


class PrivateOptions(Schedule):
    warmup_rounds: PositiveInt
    step_size: PositiveFloat
    pictures: int = Field(ge=8)


class Round(NamedTuple):
    """An objective, and the part of what a patient has left that it may take."""

    objective: str
    labelled: float
    unlabelled: float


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
            raise InputError("strategy=private learns the classes after warm-up. Set rounds=16.")
        return super().options_from(settings)

    def begin(self, cycle: int, carried: NamedArrays) -> None:
        super().begin(cycle, carried)
        self._kept = dict(carried)

    def plan(self, round_: int, census: Census) -> Plan:
        if "schedule" not in self._kept:
            self._start(round_, cast(NoisedCensus, census))
        kept = self._kept
        objective, labelled, unlabelled = self._round(round_)
        options = {"labelled": labelled, "unlabelled": unlabelled}
        given = {"centre": kept["centre"], "scale": kept["scale"]}
        shape = (1, 2) if objective == SPREAD else (1, len(kept["centre"]) + 1)
        if objective == GRADIENT:
            options["full_error"] = FULL_ERROR
            given |= {"weights": kept["weights"], "priors": np.log(kept["counts"])}
            shape = kept["weights"].shape
        return Plan(objective, options, {NOISED: Term(shape=shape)}, "images", given)

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        objective = self._round(round_).objective
        {CENTRE: self._move_centre, SPREAD: self._rescale, GRADIENT: self._descend}[objective](
            sums[NOISED]
        )
        return self._head(), {}

    def description(self, census: Census) -> Description:
        kept = self._kept
        even = (1 / len(self.classes),) * len(self.classes)
        variance = kept["scale"] ** 2 / len(kept["scale"])
        familiar = Familiar.of_moments(kept["centre"], variance, CUT)
        decision = Decision(calibration=Calibration(), mix=even)
        return Description(decision=decision, familiar=familiar)

    def state(self) -> NamedArrays:
        return dict(self._kept)

    def load_state(self, state: NamedArrays) -> None:
        self._kept = dict(state)

    def carried(self) -> NamedArrays:
        return {name: each for name, each in self._kept.items() if name != "schedule"}

    @cached_property
    def _reference(self) -> private_pictures.Reference:
        features = private_pictures.features_of_pictures(self._encoder, self.options.pictures)
        return private_pictures.Reference.of(features)

    def _start(self, round_: int, census: NoisedCensus) -> None:
        """Share out the budgets over the cycle's rounds, from that one on."""
        counts = shrunk_counts(census.patients, census.deviation)
        unlabelled = max(0, census.unlabelled)
        patients = counts.sum() + unlabelled
        need = float(np.clip(CENTRE_NEED * self._noise / patients, 0.02, 0.5))
        is_last = self.cycle == self.settings.cycles
        remaining = self.rounds - round_ + 1
        warmup = min(self.options.warmup_rounds, remaining - 1)
        rounds = []
        if not self._kept:
            reference = self._reference
            weights = np.zeros((len(self.classes), len(reference.mean)))
            self._kept = {"centre": reference.mean, "scale": reference.scale, "weights": weights}
            rounds = _warm_up(warmup, need, 0.9 if is_last else need)
        elif is_last and unlabelled > patients * math.sqrt(need):
            rounds = _warm_up(warmup, 0, 0.9)
        steps = remaining - len(rounds)
        part = self._cycle_part()
        rounds += [Round(GRADIENT, part / (steps - part * at), 0) for at in range(steps)]
        table = [(privacy.OBJECTIVES.index(each.objective), *each[1:]) for each in rounds]
        self._kept |= {"counts": counts, "schedule": np.array(table, float)}

    def _round(self, round_: int) -> Round:
        objective, labelled, unlabelled = self._kept["schedule"][round_ - self.rounds - 1].tolist()
        return Round(privacy.OBJECTIVES[int(objective)], labelled, unlabelled)

    def _cycle_part(self) -> float:
        """Of what a labelled patient has left, the part that this cycle's steps may take."""
        cycles = self.settings.cycles
        return 1 if self.cycle == cycles else EARLY_CYCLES / max(2, cycles - 1)

    def _move_centre(self, total: Floats) -> None:
        """A step of Weiszfeld's, trusted in each band of directions as far as it stands out."""
        kept = self._kept
        pull = total[0, :-1]
        weight = max(total[0, -1], 3 * self._noise) / privacy.CENTRE_WEIGHT
        step = np.zeros_like(pull)
        for axes in np.split(self._reference.axes, [WIDEST_AXES]):
            within = (axes @ pull) @ axes
            step += shrunk(within, len(axes), self._noise)
            pull = pull - within
        step += shrunk(pull, len(pull) - len(self._reference.axes), self._noise)
        kept["centre"] = kept["centre"] + kept["scale"] * step / weight

    def _rescale(self, total: Floats) -> None:
        weight, logs = total[0]
        weight = max(weight, 0)
        log_distance = privacy.LOG_RANGE * logs * weight / (weight**2 + (3 * self._noise) ** 2)
        self._kept["scale"] = self._kept["scale"] * math.exp(log_distance)

    def _descend(self, total: Floats) -> None:
        steps = np.count_nonzero(self._kept["schedule"][:, 0] == privacy.OBJECTIVES.index(GRADIENT))
        size = self.options.step_size * math.sqrt(self._cycle_part() / steps) / self._noise
        self._kept["weights"] = self._kept["weights"] + size * (total - total.mean(axis=0))

    def _head(self) -> Weights:
        """On raw features. It leaves out the priors, so that every class counts alike."""
        kept = self._kept
        weight = kept["weights"] / kept["scale"]
        tensors = {"weight": weight, "bias": -weight @ kept["centre"]}
        return self.network.layout.join({n: each.astype(np.float32) for n, each in tensors.items()})


def _warm_up(rounds: int, labelled: float, unlabelled: float) -> list[Round]:
    """Rounds for the centre, each with twice the last one's budget, and one for the spread."""
    moves = rounds - 1 if rounds > 1 else rounds
    parts = 2.0 ** np.arange(moves) / max(1, 2**moves - 1)
    centre = [Round(CENTRE, labelled * part, unlabelled * part) for part in parts.tolist()]
    spread = Round(SPREAD, min(labelled, FOR_SPREAD), max(FOR_SPREAD, unlabelled / 10))
    return centre + [spread] * (rounds - moves)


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
