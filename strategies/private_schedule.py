"""How the private method shares out each patient's budget over a cycle's rounds.

Its constants were chosen on validation images. Numbers of patients count per unit of noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from frugalfed.protocol.privacy import CENTRE, GRADIENT, GUESSES, SPREAD, STUDENT

CENTRE_NEED = 70  # patients' whole budgets
FOR_CENTRE = 0.02, 0.35  # the least and most of a patient's budget
FOR_SPREAD = 0.01
FOR_GUESSES = 0.03
EARLY_CYCLES = 0.2  # of a labelled patient's budget, for all cycles before the last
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
    cycle: int
    cycles: int

    @property
    def for_steps(self) -> float:
        """Of what a labelled patient has left, the part for this cycle's steps of descent."""
        return 1 if self.cycle == self.cycles else EARLY_CYCLES / max(2, self.cycles - 1)

    @property
    def pays_for_student(self) -> bool:
        unit = self.classes * self.noise
        fewest = max(FEWEST_UNLABELLED * unit, UNLABELLED_PER_LABELLED * self.labelled)
        return self.labelled < MOST_LABELLED * unit and self.unlabelled > fewest

    def schedule(self, rounds: int, warmup: int, has_centre: bool) -> list[Round]:
        """Patients with no label save their budget until the last request has passed them over."""
        patients = self.labelled + self.unlabelled
        need = float(np.clip(CENTRE_NEED * self.noise / patients, *FOR_CENTRE))
        is_last = self.cycle == self.cycles
        warmup = min(warmup, rounds - 1)
        lessons = min(STUDENT_STEPS, (rounds - warmup - 1) // 2)
        student = _student(lessons) if is_last and lessons > 1 and self.pays_for_student else []
        spare = 0.1 if student else 0.9
        first = []
        if not has_centre:
            first = _warm_up(warmup, need, max(need, spare) if is_last else need)
        elif is_last and self.unlabelled > patients * need**0.5:
            first = _warm_up(min(warmup, 3), 0, spare)
        parts = _even_parts(self.for_steps, rounds - len(first) - len(student))
        return [*first, *(Round(GRADIENT, part, 0) for part in parts), *student]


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
