"""What `ridge` does alike for classes and for findings: its options, and the labels' system."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.settings import Share
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Schema, Term
from frugalfed.strategies import ridge_system
from frugalfed.strategies.method import Metrics, Plan, Schedule, Setup
from frugalfed.strategies.ridge_system import Solver, Standard
from frugalfed.targets.decision import Decision

LABELS = "label_moments"  # the objective that sums the labelled cases' products


class RidgeOptions(Schedule):
    penalty: PositiveFloat
    findings_penalty: PositiveFloat
    balance: Share
    equal_rows: bool
    pseudo_weight: NonNegativeFloat
    directions: PositiveInt
    site_mix: Share
    weak_weight: Share


class Fit(ABC):
    """One cycle's head. All that it remembers between rounds is in `kept`."""

    def __init__(self, setup: Setup, options: RidgeOptions, rounds: int) -> None:
        self.options = options
        self.rounds = rounds
        self.seed = setup.settings.seed
        self.layout = setup.network.layout
        self.width = setup.network.head.in_features
        self.classes = len(setup.network.blueprint.classes)
        self.inherited = setup.inherited
        self.kept: dict[str, Tensor] = {}

    @property
    @abstractmethod
    def penalty(self) -> float: ...

    @abstractmethod
    def terms(self, round_: int, options: dict[str, Any]) -> Schema:
        """Of a plan with these options."""

    @abstractmethod
    def plan(self, round_: int, census: Census) -> Plan: ...

    @abstractmethod
    def update(self, round_: int, sums: dict[str, Tensor]) -> tuple[NamedArrays, Metrics]:
        """The head's new tensors, if it has any."""

    @abstractmethod
    def decision(self, census: Census) -> Decision: ...

    @abstractmethod
    def labelled_totals(self) -> tuple[Tensor, Tensor]:
        """The weighted sum of the labelled cases' features [D], and that of their weights."""

    def label_terms(self, options: dict[str, Any], *kinds: int) -> Schema:
        """`kinds` is the shape of the groups by which the labelled cases are summed."""
        return {
            "images": Term.counts(),
            "sum": Term(shape=(self.width,)),
            "squares": Term(shape=(self.width,), low=0),
            "class_sums": Term(shape=(*kinds, self.width)),
            "class_weights": Term(shape=kinds, low=0),
        } | ridge_system.product_terms(self.width, options.get("columns"))

    def label_plan(self, round_: int, census: Census, weak: bool, given: NamedArrays) -> Plan:
        cases = census.together.labelled + weak * census.together.weak
        options = {
            "columns": ridge_system.sketch_columns(cases, self.width),
            "weak_weight": weak * self.options.weak_weight,
        }
        return Plan(LABELS, options, self.terms(round_, options), "images", given)

    def take_labels(self, sums: dict[str, Tensor]) -> None:
        """Keep the sums of a `label_plan`, in place of any earlier ones."""
        self.forget_products()
        self.kept |= sums

    def forget_products(self) -> None:
        self.kept.pop("sketch", None)
        self.kept.pop("products", None)
        vars(self).pop("solve", None)

    @property
    def standard(self) -> Standard:
        return Standard.of(self.kept)

    @cached_property
    def solve(self) -> Solver:
        """It is factored once, and serves the later rounds."""
        return ridge_system.solver_of(self.kept, *self.labelled_totals(), self.penalty, self.seed)

    def total_leverage(self) -> float:
        return ridge_system.total_leverage(self.solve, self.width, self.penalty, self.seed)

    def inherited_head(self) -> Tensor | None:
        """[D + 1, C]: the logits of `start_from`."""
        if self.inherited is None:
            return None
        old = self.layout.split(self.inherited.weights)
        return self.standard.on_rows(
            *(torch.tensor(old[key]).double() for key in ("weight", "bias"))
        )

    def tensors_of(self, logits: Tensor) -> NamedArrays:
        """From [D + 1, C]."""
        weight, bias = self.standard.on_raw_features(logits)
        return {"weight": weight.float().numpy(), "bias": bias.float().numpy()}
