"""How the private method shares out each patient's budget over a cycle's rounds.

Its constants were chosen on validation images. Numbers of patients count per unit of noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from frugalfed.protocol.privacy import (
    CENTRE,
    CONFIDENCE,
    GRADIENT,
    GUESSES,
    SEPARATION,
    SPREAD,
    STUDENT,
    Period,
)
from frugalfed.protocol.private_counts import LabelCounts

CENTRE_NEED = 70  # patients' whole budgets
FOR_CENTRE = 0.02, 0.25  # the least and most of a patient's budget
BOOST_NEED = 400  # labelled patients, below which there is a boost
BOOSTS = (1, 2, 4), (1, 2, 8)  # how many times too few there are, and the boost for that
LEAST_BOOST = 1.25  # that is worth its arithmetic
FOR_SPREAD = 0.01
FOR_GUESSES = 0.03
FOR_TRIAL = 0.04  # in the last cycle, and again for all before it
EARLY_CYCLES = 0.65  # of a labelled patient's budget, for all cycles before the last
STUDENT_STEPS = 8
# A student pays only if labels are few and unlabelled patients many, each per class.
MOST_LABELLED = 110
FEWEST_UNLABELLED = 60
UNLABELLED_PER_LABELLED = 2.5


class Round(NamedTuple):
    """An objective, and the part of what a patient has left that it may take."""

    objective: str
    labelled: float
    unlabelled: float


@dataclass(frozen=True)
class Means:
    """What a cycle has to work with. The numbers of patients have noise."""

    labelled: float
    unlabelled: float
    classes: int
    noise: float
    findings: bool
    period: Period

    @property
    def for_steps(self) -> float:
        """Of what a labelled patient has left, the part for this cycle's steps of descent."""
        return self.period.share(1, EARLY_CYCLES)

    @property
    def for_trial(self) -> float:
        """Of a labelled patient's whole budget, for the sum that says how sure the head may be."""
        return self.period.share(FOR_TRIAL, FOR_TRIAL)

    @property
    def pays_for_student(self) -> bool:
        if self.findings:
            return False
        unit = self.classes * self.noise
        fewest = max(FEWEST_UNLABELLED * unit, UNLABELLED_PER_LABELLED * self.labelled)
        return self.labelled < MOST_LABELLED * unit and self.unlabelled > fewest

    def schedule(self, rounds: int, warmup: int, has_centre: bool) -> list[Round]:
        """Patients with no label save their budget until the last request has passed them over."""
        patients = self.labelled + self.unlabelled
        need = float(np.clip(CENTRE_NEED * self.noise / patients, *FOR_CENTRE))
        is_last = self.period.is_ending
        warmup = min(warmup, rounds - 1)
        trial = []
        if rounds - warmup > 1:
            trial = [Round(SEPARATION if self.findings else CONFIDENCE, 0, 0)]
        rounds -= len(trial)
        lessons = min(STUDENT_STEPS, (rounds - warmup - 1) // 2)
        student = _student(lessons) if is_last and lessons > 1 and self.pays_for_student else []
        spare = 0.1 if student else 0.9
        first = []
        if not has_centre:
            first = _warm_up(warmup, need, max(need, spare) if is_last else need)
        elif is_last and self.unlabelled > patients * need**0.5:
            first = _warm_up(min(warmup, 3), 0, spare)
        parts = _even_parts(self.for_steps, rounds - len(first) - len(student))
        return [*first, *(Round(GRADIENT, part, 0) for part in parts), *student, *trial]


def boost_for(labelled: float) -> float:
    """How much to stress the pictures' axes, for so many labelled patients per unit of noise."""
    boost = float(np.interp(BOOST_NEED / labelled, *BOOSTS))
    return boost if boost > LEAST_BOOST else 1.0


def believable(noised: LabelCounts, deviation: float, findings: bool) -> LabelCounts:
    """Counts that are all above zero, as a prior needs them.

    Classes are drawn towards an even mix, by as much as noise explains their differences.
    """
    counts = noised.per_class
    if findings:
        least = min(deviation, max(noised.total, deviation) / 10)
        known = np.maximum(noised.known, 3 * least)
        return LabelCounts(max(noised.total, deviation), counts.clip(least, known - least), known)
    even = max(noised.total, deviation) / len(counts)
    real = max(float(counts.var(ddof=1)) - deviation**2, (even / 3) ** 2)
    drawn = even + (counts - counts.mean()) * real / (real + deviation**2)
    counts = np.maximum(drawn, min(deviation, even))
    return LabelCounts(float(counts.sum()), counts, np.full(len(counts), counts.sum()))


def _warm_up(rounds: int, labelled: float, unlabelled: float) -> list[Round]:
    """Rounds for the centre, each with twice the last one's budget, and one for the spread."""
    moves = rounds - 1 if rounds > 1 else rounds
    parts = 2.0 ** np.arange(moves) / max(1, 2**moves - 1)
    centre = [Round(CENTRE, labelled * part, unlabelled * part) for part in parts.tolist()]
    spread = Round(SPREAD, min(labelled, FOR_SPREAD), max(FOR_SPREAD, unlabelled / 10))
    return centre + [spread] * (rounds - moves)


def _student(steps: int) -> list[Round]:
    lessons = [Round(STUDENT, 0, part) for part in _even_parts(1, steps)]
    return [Round(GUESSES, 0, FOR_GUESSES), *lessons]


def _even_parts(whole: float, count: int) -> list[float]:
    """Parts, each of what the earlier ones leave, that are equal and come to `whole` in all."""
    return [whole / (count - whole * done) for done in range(count)]
