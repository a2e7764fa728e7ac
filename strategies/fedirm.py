"""FedIRM (Liu et al., 2021): unlabelled sites match the labelled sites' relations of classes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.settings import Share
from frugalfed.protocol.messages import Holdings
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.base import Contribution, Metrics
from frugalfed.strategies.semi_supervised import SemiOptions, SemiSupervised


def ramp(done: int, length: int) -> float:
    return math.exp(-5 * (1 - min(done, length) / length) ** 2)


def mean_relation(matrices: Floats) -> Floats:
    """[sites, C, C] -> [C, C]. A class's row is zero where it is absent, and is not counted."""
    present = np.count_nonzero(matrices.any(axis=2), axis=0)
    mean: Floats = matrices.sum(axis=0) / np.maximum(present, 1)[:, None]
    return mean


class IRMOptions(SemiOptions):
    weight: NonNegativeFloat
    ramp_rounds: PositiveInt
    teacher_decay: Share


class FedIRM(SemiSupervised):
    Options = IRMOptions
    options: IRMOptions
    relation: Floats | None = None

    def objective(self, round_: int, site: Holdings) -> tuple[str, dict[str, Any]] | None:
        if round_ == self.options.warmup_rounds and any(site.label_counts):
            return "relation_matching", {"weight": 0}  # labels alone, and the first matrix
        return super().objective(round_, site)

    def after_warmup(self, round_: int) -> tuple[str, dict[str, Any]]:
        options = self.options
        return "relation_matching", {
            "weight": options.weight * ramp(round_ - options.warmup_rounds, options.ramp_rounds),
            "decay": options.teacher_decay,
            "relation": None if self.relation is None else self.relation.tolist(),
        }

    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        classes, matrices = len(self.federation.run.classes), []

        def noted() -> Iterator[Contribution]:
            for each in contributions:
                if len(each.report.statistics) == classes**2:
                    matrices.append(each.report.statistics)
                yield each

        result = super().combine(round_, previous, noted())
        if matrices:
            self.relation = mean_relation(np.reshape(matrices, (-1, classes, classes)))
        return result

    def state(self) -> NamedArrays:
        return {} if self.relation is None else {"relation": self.relation}

    def load_state(self, state: NamedArrays) -> None:
        self.relation = state.get("relation")


STRATEGY = FedIRM
