"""A label is one class of several: its position among them, so labels have the shape [N]."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from frugalfed.targets.decision import SMALLEST, Calibration, Decision


class OneClass:
    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=1)

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits, labels, reduction="none")

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits, labels)

    def doubt(self, probs: Tensor) -> Tensor:
        """How close the call is between the two likeliest classes."""
        first, second = probs.topk(2, dim=1).values.unbind(dim=1)
        return 1 - first + second

    def calibrated(self, raw: Tensor, calibration: Calibration | None) -> Tensor:
        if calibration is None:
            return raw
        logits = _logs(raw) / raw.new_tensor(calibration.temperature)
        return self.probabilities(logits + raw.new_tensor(calibration.offsets or 0))

    def decide(self, raw: Tensor, decision: Decision, classes: Sequence[str]) -> Tensor:
        scores = _logs(raw) + raw.new_tensor(decision.offsets or 0)
        if (point := decision.point) is None:
            return scores.argmax(dim=1)
        at = classes.index(point.name)
        is_sought = torch.arange(len(classes), device=raw.device) == at
        other = scores.masked_fill(is_sought, -torch.inf).argmax(dim=1)
        reached = self.calibrated(raw, point.scale)[:, at] >= point.threshold
        return other.masked_fill(reached, at)

    def confidence(self, probs: Tensor, answers: Tensor) -> Tensor:
        return probs.gather(1, answers[:, None])[:, 0]

    def found(self, answers: Tensor, decision: Decision, classes: Sequence[str]) -> Tensor:
        if decision.point is None:
            return torch.zeros_like(answers, dtype=torch.bool)
        return answers == classes.index(decision.point.name)

    def names(self, answers: Tensor, classes: Sequence[str]) -> list[str]:
        return [classes[at] for at in answers.tolist()]


def _logs(probs: Tensor) -> Tensor:
    return probs.clamp_min(SMALLEST).log()
