"""Consistency with a private moving average of the model, as FedIRM and RSCFed use it."""

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from frugalfed.client.training.local_round import LocalRound, Update
from frugalfed.client.training.with_unlabelled import Term, WithUnlabelled
from frugalfed.core.settings import Share
from frugalfed.protocol.weights import Weights

PREFIX, STEPS = "teacher/", "teacher/steps"


def sharpened(probs: Tensor) -> Tensor:
    return probs.square() / probs.square().sum(dim=1, keepdim=True)


def consistency(probs: Tensor, targets: Tensor) -> Tensor:
    return (probs - targets).square().sum(dim=1).mean()


class MeanTeacher(WithUnlabelled):
    weight: NonNegativeFloat
    decay: Share = 0.99
    sharpen: bool = False

    def term(self, local: LocalRound) -> Term:
        return Taught(local, self)


class Taught(Term):
    def __init__(self, local: LocalRound, options: MeanTeacher) -> None:
        super().__init__(local)
        self._options, self._teacher = options, local.network.fresh(0)
        self._teacher.module.eval()
        kept = STEPS in local.state
        self._teacher.load(Weights.from_named(local.state, PREFIX) if kept else local.received)
        self._steps = int(local.state[STEPS][0]) if kept else 0

    def loss(self, batch: Tensor) -> Tensor:
        probabilities = self._teacher.target.probabilities
        with torch.no_grad():
            targets = probabilities(self._teacher.logits(self.first.batch(batch)))
        targets = sharpened(targets) if self._options.sharpen else targets
        logits = self.local.network.logits(pixels := self.second.batch(batch))
        loss = consistency(probabilities(logits), targets) + self.extra(pixels, logits)
        return self._options.weight * loss

    def extra(self, pixels: Tensor, logits: Tensor) -> Tensor | float:
        return 0

    @torch.no_grad()
    def after_step(self) -> None:
        decay = min(1 - 1 / (self._steps + 1), self._options.decay)
        teacher, student = self._teacher.module, self.local.network.module
        for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
            slow.lerp_(fast, 1 - decay)
        for copy, buffer in zip(teacher.buffers(), student.buffers(), strict=True):
            copy.copy_(buffer)
        self._steps += 1

    def finish(self, update: Update) -> Update:
        self.local.state.update(self._teacher.weights().named(PREFIX))
        self.local.state[STEPS] = np.array([self._steps])
        return update


OBJECTIVE = MeanTeacher
