"""FedIRM (Liu et al., 2021): unlabelled sites match the labelled sites' relations of classes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.settings import Share
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Term
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.method import MODEL_CHANGE, Metrics, Plan
from frugalfed.strategies.semi_supervised import SemiOptions, SemiSupervised


def ramp(done: int, length: int) -> float:
    return math.exp(-5 * (1 - min(done, length) / length) ** 2)


def mean_relation(total: Floats) -> Floats:
    """[C, C], from the sites' total. Each site's row sums to 1, or is zero without that class."""
    mean: Floats = total / np.maximum(total.sum(axis=1, keepdims=True).round(), 1)
    return mean


class IRMOptions(SemiOptions):
    weight: NonNegativeFloat
    ramp_rounds: PositiveInt
    teacher_decay: Share


class FedIRM(SemiSupervised):
    objectives = ("supervised", "relation_matching")
    sends = f"{MODEL_CHANGE}; also the model's mean answer for each class"
    Options = IRMOptions
    options: IRMOptions
    relation: Floats | None = None

    def plan(self, round_: int, census: Census) -> Plan:
        plan = super().plan(round_, census)
        if round_ < self.options.warmup_rounds:
            return plan
        if round_ == self.options.warmup_rounds:  # labels alone, and the first matrix
            plan = replace(plan, objective="relation_matching", options={"weight": 0})
        matrix = Term(shape=(len(self.classes),) * 2, low=0, high=1)
        return replace(plan, terms=plan.terms | {"relation": matrix})

    def after_warmup(self, round_: int) -> tuple[str, dict[str, Any]]:
        options = self.options
        return "relation_matching", {
            "weight": options.weight * ramp(round_ - options.warmup_rounds, options.ramp_rounds),
            "decay": options.teacher_decay,
            "relation": None if self.relation is None else self.relation.tolist(),
        }

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        if "relation" in sums and sums["relation"].any():
            self.relation = mean_relation(sums["relation"])
        return super().update(round_, previous, sums)

    def state(self) -> NamedArrays:
        return {} if self.relation is None else {"relation": self.relation}

    def load_state(self, state: NamedArrays) -> None:
        self.relation = state.get("relation")


STRATEGY = FedIRM
