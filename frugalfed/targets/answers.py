"""From a network's raw probabilities to what a user sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from frugalfed.core.arrays import Floats, Integers, Mask
from frugalfed.core.errors import InputError
from frugalfed.targets.decision import Decision
from frugalfed.targets.labels import UNLABELLED
from frugalfed.targets.target import ONE_CLASS, Target


@dataclass(frozen=True)
class Answers:
    probabilities: Floats  # [N, C], calibrated
    chosen: Integers  # in the form of labels; not always what is likeliest
    confidence: Floats  # [N]: the probability of the chosen class, or of the least sure finding
    answered: Mask  # [N]: false where the model abstains

    def are_right(self, labels: Integers) -> Mask:
        """[N]. Of findings, each that is known must be right."""
        agree: Mask = (self.chosen == labels) | (labels == UNLABELLED)
        return agree if agree.ndim == 1 else np.asarray(agree.all(axis=1))


def answers_of(
    raw: Floats,
    classes: Sequence[str],
    decision: Decision,
    abstain_below: float = 0,
    target: Target = ONE_CLASS,
) -> Answers:
    """Apply the decision. What an operating point finds is answered, however doubtful."""
    if not 0 <= abstain_below <= 1:
        raise InputError(f"{abstain_below} is no probability to abstain below. Try 0.8.")
    exact = torch.tensor(raw, dtype=torch.float64)
    probs = target.calibrated(exact, decision.calibration)
    chosen = target.decide(exact, decision, classes)
    confidence = target.confidence(probs, chosen)
    answered = (confidence >= abstain_below) | target.found(chosen, decision, classes)
    return Answers(probs.numpy(), chosen.numpy(), confidence.numpy(), answered.numpy())
