"""FedAvg+ (Li, Li and Wang, 2023): FedAvg with residual weights at the sites and at the server."""

from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.settings import Share
from frugalfed.protocol import averaging
from frugalfed.protocol.census import Census
from frugalfed.protocol.weights import Weights, mix
from frugalfed.strategies.method import MODEL_CHANGE, Method, Metrics, Plan, Schedule


class ResidualOptions(Schedule):
    local_residual: bool
    global_residual: bool
    residual_every: PositiveInt  # the paper's s
    residual_keep: Share  # the paper's alpha 1
    local_anchor: Literal["received", "first_epoch"]
    warmup_residual: Literal["none", "local", "global", "both"] | None  # None: as after it
    first_global_mix: PositiveInt | None  # rounds after the warm-up

    def mixes_at(self, round_: int) -> bool:
        if self.first_global_mix is None or round_ <= self.warmup_rounds:
            return not round_ % self.residual_every
        since = round_ - self.warmup_rounds - self.first_global_mix
        return since >= 0 and not since % self.residual_every

    def has_residual(self, where: Literal["local", "global"], round_: int) -> bool:
        if round_ <= self.warmup_rounds and self.warmup_residual is not None:
            return self.warmup_residual in (where, "both")
        return self.local_residual if where == "local" else self.global_residual


class FedAvgPlus(Method):
    objectives: ClassVar[tuple[str, ...]] = ("supervised",)
    sends = MODEL_CHANGE
    Options: ClassVar[type[Schedule]] = ResidualOptions
    options: ResidualOptions
    anchor: Weights | None = None  # until the first round brings the initial model

    def plan(self, round_: int, census: Census) -> Plan:
        return Plan("supervised", self.local_options(round_), averaging.terms(self.network.layout))

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        mean = averaging.mean_model(previous, sums)
        return self.connect(round_, previous, mean, self.options.residual_keep)

    def local_options(self, round_: int) -> dict[str, Any]:
        options = self.options
        residual = {
            "every": options.residual_every,
            "keep": options.residual_keep,
            "anchor": options.local_anchor,
        }
        return {"residual": residual if options.has_residual("local", round_) else None}

    def connect(
        self, round_: int, previous: Weights, mean: Weights | None, keep: float
    ) -> tuple[Weights, Metrics]:
        """The global residual: every few rounds, go part of the way back to the anchor."""
        options = self.options
        if self.anchor is None or (
            options.first_global_mix and round_ == options.warmup_rounds + 1
        ):
            self.anchor = previous
        if mean is None:
            return previous, {}
        if not (options.has_residual("global", round_) and options.mixes_at(round_)):
            return mean, {}
        self.anchor = mix(self.anchor, mean, keep)
        return self.anchor, {"residual_keep": keep}

    def state(self) -> NamedArrays:
        return {} if self.anchor is None else self.anchor.named("anchor/")

    def load_state(self, state: NamedArrays) -> None:
        self.anchor = Weights.from_named(state, "anchor/") if state else None


STRATEGY = FedAvgPlus
