"""CBAFed (Li, Li and Wang, 2023): FedAvg+ whose unlabelled images train on pseudo-labels."""

from typing import Any, cast

import numpy as np
from pydantic import NonNegativeFloat

from frugalfed.core.arrays import Integers, NamedArrays
from frugalfed.core.settings import Share
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Term
from frugalfed.protocol.weights import Weights
from frugalfed.rounds.federation import Federation
from frugalfed.strategies.fedavg import LabelledWeight, mean_of, mean_terms
from frugalfed.strategies.fedavg_plus import FedAvgPlus, ResidualOptions
from frugalfed.strategies.flower import FlowerStrategy
from frugalfed.strategies.method import MODEL_CHANGE, Metrics, Plan, Setup
from frugalfed.strategies.thresholds import balanced_thresholds, tail_classes


class CBAFedOptions(ResidualOptions):
    residual_keep_after_warmup: Share  # the paper's alpha 2
    tau: Share
    tau_h: Share
    beta: NonNegativeFloat
    fixed_threshold: Share | None  # in place of the class-balanced ones
    scaled_shares: bool
    second_choices: bool | None  # None: on, unless there are only two classes
    labelled_weight: LabelledWeight | None


class CBAFed(FedAvgPlus, FlowerStrategy):
    """It is its own Flower strategy too, so that `CBAFed(federation).start(...)` runs it."""

    objectives = ("supervised", "fixed_pseudo_labels")
    sends = f"{MODEL_CHANGE} in each class"
    Options = CBAFedOptions
    options: CBAFedOptions
    uses_unlabelled = True
    counts: Integers | None = None  # of the last round's labels, true and pseudo

    def __init__(self, setup: Setup) -> None:
        FedAvgPlus.__init__(self, setup)
        FlowerStrategy.__init__(self, cast(Federation, setup), self)

    def plan(self, round_: int, census: Census) -> Plan:
        terms = mean_terms(self.network.layout, self.options.labelled_weight)
        terms["class_counts"] = Term.counts(len(self.classes), at_most="images")
        terms["pseudo_labelled"] = Term.counts(at_most="unlabelled")
        options = self.local_options(round_)
        # With no warm-up at all, round 1 stands in for one: thresholds need counts.
        if round_ <= self.options.warmup_rounds or self.counts is None:
            return Plan("supervised", options, terms)
        return Plan("fixed_pseudo_labels", options | self._rule(self.counts), terms, "images")

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        options, counts = self.options, sums["class_counts"]
        metrics: Metrics = {"pseudo_labels": int(sums["pseudo_labelled"])}
        mean = mean_of(previous, sums, options.labelled_weight)
        warming_up = round_ <= options.warmup_rounds
        if not warming_up and self.counts is not None:
            metrics["thresholds"] = self._rule(self.counts)["thresholds"]
            metrics["class_counts"] = counts.tolist()
        if counts.any():
            self.counts = counts
        keep = options.residual_keep if warming_up else options.residual_keep_after_warmup
        weights, mixed = self.connect(round_, previous, mean, keep)
        return weights, metrics | mixed

    def state(self) -> NamedArrays:
        return super().state() | ({} if self.counts is None else {"counts": self.counts})

    def load_state(self, state: NamedArrays) -> None:
        super().load_state(state)
        self.counts = state.get("counts")

    def _rule(self, counts: Integers) -> dict[str, Any]:
        options = self.options
        thresholds = balanced_thresholds(counts, options.tau, options.scaled_shares)
        thresholds = np.minimum(thresholds, options.tau_h)
        if options.fixed_threshold is not None:
            thresholds[:] = options.fixed_threshold
        # Of two classes the second choice is just the other, so every doubt would become the tail.
        second = len(counts) > 2 if options.second_choices is None else options.second_choices
        return {
            "thresholds": thresholds.tolist(),
            "is_tail": (tail_classes(counts, options.beta) & second).tolist(),
        }


STRATEGY = CBAFed
