"""The kinds of label. A new kind is a module beside this one, and an entry in `TARGETS`."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from frugalfed.core.errors import InputError
from frugalfed.targets.decision import Calibration, Decision
from frugalfed.targets.findings import AnyFindings
from frugalfed.targets.one_class import OneClass


class Target(Protocol):
    """What a model's C outputs mean. ONNX export traces it, so it computes with tensors alone."""

    def probabilities(self, logits: Tensor) -> Tensor:
        """The raw ones: [N, C] -> [N, C]."""

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Each case's: [N]."""

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean over the cases."""

    def doubt(self, probs: Tensor) -> Tensor:
        """[N], from 0 for a sure case to 1."""

    def calibrated(self, raw: Tensor, calibration: Calibration | None) -> Tensor:
        """The probabilities to show: [N, C]."""

    def decide(self, raw: Tensor, decision: Decision, classes: Sequence[str]) -> Tensor:
        """Each case's answer, in the form of a label."""

    def confidence(self, probs: Tensor, answers: Tensor) -> Tensor:
        """[N]: the probability that each answer is right."""

    def found(self, answers: Tensor, decision: Decision, classes: Sequence[str]) -> Tensor:
        """[N] bool: the answers that an operating point gave."""

    def names(self, answers: Tensor, classes: Sequence[str]) -> list[str]:
        """The answers as a sheet has them."""


ONE_CLASS: Target = OneClass()
FINDINGS: Target = AnyFindings()
TARGETS = {"one_class": ONE_CLASS, "findings": FINDINGS}


def target_named(name: str) -> Target:
    if name not in TARGETS:
        raise InputError(f"This model's labels are of the kind {name}. Upgrade to use it.")
    return TARGETS[name]
