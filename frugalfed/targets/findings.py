"""A label is any number of findings, so labels have the shape [N, C]. See `labels`."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from frugalfed.targets.decision import Calibration, Decision
from frugalfed.targets.labels import UNLABELLED, Findings

NEAREST = 1e-7  # to 0 and 1, at which float32 still has a finite logit


class AnyFindings:
    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The sum over the findings that are known."""
        present = (labels == 1).to(logits.dtype)
        each = functional.binary_cross_entropy_with_logits(logits, present, reduction="none")
        return (each * (labels != UNLABELLED)).sum(dim=1)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.losses(logits, labels).mean()

    def doubt(self, probs: Tensor) -> Tensor:
        """How close the closest call is."""
        return 1 - (2 * probs - 1).abs().amin(dim=1)

    def calibrated(self, raw: Tensor, calibration: Calibration | None) -> Tensor:
        if calibration is None:
            return raw
        logits = _logits(raw) / raw.new_tensor(calibration.temperature)
        return self.probabilities(logits + raw.new_tensor(calibration.offsets or 0))

    def decide(self, raw: Tensor, decision: Decision, classes: Sequence[str]) -> Tensor:
        return (_logits(raw) >= raw.new_tensor(decision.cuts(classes).tolist())).long()

    def confidence(self, probs: Tensor, answers: Tensor) -> Tensor:
        """That of the least certain finding."""
        return torch.where(answers == 1, probs, 1 - probs).amin(dim=1)

    def found(self, answers: Tensor, decision: Decision, classes: Sequence[str]) -> Tensor:
        sought = [classes.index(point.name) for point in decision.points]
        return (answers[:, sought] == 1).any(dim=1)

    def names(self, answers: Tensor, classes: Sequence[str]) -> list[str]:
        return [str(Findings.from_row(row, classes)) for row in answers.tolist()]


def _logits(probs: Tensor) -> Tensor:
    return probs.logit(NEAREST)
