"""`ridge`, and then an adapter beside its head, trained by Adam at the server on summed gradients.

The adapter learns the labels by itself, and the model's logits end as a mean of the two. Fitted to
what the head gets wrong it would learn little, since the head has nearly every label right.
"""

import math
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.settings import Share, SiteSettings
from frugalfed.nn.adapter import Adapted
from frugalfed.nn.description import Description
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Schema, Term
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.method import Metrics, Plan, Schedule, Setup
from frugalfed.strategies.ridge import Ridge
from frugalfed.strategies.ridge_fit import RidgeOptions
from frugalfed.targets.decision import Decision

MEMORY, SQUARES_MEMORY, WEIGHT_DECAY = 0.9, 0.99, 0.05  # of AdamW (Loshchilov and Hutter, 2019)
RISING = 0.15  # the share of the steps over which their size rises, before it falls to nothing
OWN = "adapter/"  # starts the names of the state that is not the head's


def step_scale(step: int, steps: int) -> float:
    done = step / (steps + 1)
    return min(done / RISING, (1 + math.cos(math.pi * done)) / 2)


class TunedOptions(RidgeOptions):
    step: PositiveFloat
    batch: PositiveInt
    adapter_share: Share


class Tuned(Ridge):
    """The warm-up rounds are `ridge`'s. The next scales the adapter's inputs, and the rest step."""

    objectives = (*Ridge.objectives, "adapter_sums")
    sends = f"{Ridge.sends}. Then it sends gradients, which can give away much about few images"
    Options = TunedOptions
    options: TunedOptions
    serves_findings = True
    trains_adapter = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        head = self.network.head
        assert isinstance(head, Adapted)
        self._channels = len(head.adapter.mean)
        self._shapes = {name: tuple(each.shape) for name, each in head.adapter.named_parameters()}
        self._own: NamedArrays = {}

    @classmethod
    def options_from(cls, settings: SiteSettings) -> Schedule:
        options = super().options_from(settings)
        if not (settings.model.options.get("adapter") and options.warmup_rounds):
            raise InputError(
                "strategy=tuned needs model.adapter and strategy.warmup_rounds, which "
                "experiment=medical_tuned sets."
            )
        return options

    @property
    def ridge_rounds(self) -> int:
        return self.options.warmup_rounds

    def terms_with(self, round_: int, options: dict[str, Any]) -> Schema:
        if round_ <= self.ridge_rounds:
            return super().terms_with(round_, options)
        if round_ == self.ridge_rounds + 1:
            return {"moments": Term(shape=(3, self._channels))}
        terms = {name: Term(shape=shape, dtype="float32") for name, shape in self._shapes.items()}
        return terms | {"drawn": Term.counts(at_most="labelled")}

    def plan(self, round_: int, census: Census) -> Plan:
        if round_ <= self.ridge_rounds:
            return super().plan(round_, census)
        if "temperature" not in self._own:
            self._close_ridge(census)
        labelled = max(1, census.together.labelled)
        counts = census.label_counts + 0.5
        against = labelled + 1 - counts if self.network.blueprint.form.findings else 1
        share = min(1, self.options.batch / labelled) if round_ > self.ridge_rounds + 1 else None
        options = {"share": share}
        given = {"prior": np.log(counts / against)}
        return Plan("adapter_sums", options, self.terms_with(round_, options), "labels", given)

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        if round_ <= self.ridge_rounds:
            return super().update(round_, previous, sums)
        layout = self.network.layout
        tensors = layout.split(previous)
        if "moments" in sums:
            cells, total, squares = sums["moments"]
            mean = total / cells.clip(1)
            tensors["adapter.mean"] = mean
            tensors["adapter.scale"] = (squares / cells.clip(1) - mean**2).clip(1e-4) ** -0.5
        elif sums["drawn"]:
            step = round_ - self.ridge_rounds - 1
            for name in self._shapes:
                key = f"adapter.{name}"
                tensors[key] = self._stepped(name, tensors[key], sums[name] / sums["drawn"], step)
        if round_ == self.rounds:
            share = self.options.adapter_share
            for name in ("weight", "bias"):
                tensors[name] = tensors[name] * (1 - share) / self._own["temperature"]
            for name in ("adapter.outer", "adapter.outer_bias"):
                tensors[name] = tensors[name] * share
        return layout.join({name: each.astype(np.float32) for name, each in tensors.items()}), {}

    def description(self, census: Census) -> Description:
        """The head's temperature is in its weights by now."""
        if self.network.blueprint.form.findings:
            return super().description(census)
        return Description(decision=Decision(mix=super().description(census).decision.mix))

    def state(self) -> NamedArrays:
        return super().state() | {OWN + name: each for name, each in self._own.items()}

    def load_state(self, state: NamedArrays) -> None:
        super().load_state({name: each for name, each in state.items() if not name.startswith(OWN)})
        self._own = {name[len(OWN) :]: each for name, each in state.items() if name.startswith(OWN)}

    def _close_ridge(self, census: Census) -> None:
        """Keep its temperature, and let go of its large sums, which each checkpoint would hold."""
        calibration = super().description(census).decision.calibration
        self._own["temperature"] = np.array([calibration.temperature if calibration else 1]).ravel()
        self.fit.forget_products()

    def _stepped(self, name: str, values: Floats, gradient: Floats, step: int) -> Floats:
        own = self._own
        mean = own[name] = MEMORY * own.get(name, 0) + (1 - MEMORY) * gradient
        squares = SQUARES_MEMORY * own.get(f"{name}^2", 0) + (1 - SQUARES_MEMORY) * gradient**2
        own[f"{name}^2"] = squares
        spread = np.sqrt(squares / (1 - SQUARES_MEMORY**step)) + 1e-8
        size = self.options.step * step_scale(step, self.settings.rounds - 1)
        moved: Floats = values - size * (mean / (1 - MEMORY**step) / spread + WEIGHT_DECAY * values)
        return moved


STRATEGY = Tuned
