"""A ridge head on frozen features, solved at the server from sums over the sites.

`ridge_classes` and `ridge_findings` have the rounds, and docs/medical.md has the reasons.
"""

from typing import Any, ClassVar

import torch

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.settings import SiteSettings
from frugalfed.nn.description import Description
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Schema
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.method import Method, Metrics, Plan, Schedule, Setup
from frugalfed.strategies.ridge_classes import ClassesFit
from frugalfed.strategies.ridge_findings import FindingsFit
from frugalfed.strategies.ridge_fit import LABELS, RidgeOptions


class Ridge(Method):
    objectives: ClassVar[tuple[str, ...]] = (LABELS, "pool_moments", "finding_moments")
    sends = (
        "sums of the numbers that describe its images, in all and per class, and of how well the "
        "model fits its labels. Those of the first round can show whether a known image was "
        "labelled here"
    )
    allows_site_fraction = False
    Options: ClassVar[type[Schedule]] = RidgeOptions
    options: RidgeOptions
    uses_unlabelled = True
    uses_weak_labels = True
    serves_findings = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if self.network.head.bias is None:
            raise InputError("strategy=ridge needs a last layer with a bias. Give it one.")
        kind = FindingsFit if self.network.blueprint.form.findings else ClassesFit
        self.fit = kind(setup, self.options, self.ridge_rounds)

    @classmethod
    def options_from(cls, settings: SiteSettings) -> Schedule:
        if not settings.model.frozen:
            raise InputError(
                "strategy=ridge fits only a last layer, so it needs model.frozen=true, which "
                "experiment=medical sets. For a way up from many labels, use "
                "experiment=medical_tuned, and for a whole network strategy=fedavg or frugal."
            )
        return super().options_from(settings)

    @property
    def ridge_rounds(self) -> int:
        return self.rounds

    def terms_with(self, round_: int, options: dict[str, Any]) -> Schema:
        return self.fit.terms(round_, options)

    def plan(self, round_: int, census: Census) -> Plan:
        return self.fit.plan(round_, census)

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        totals = {name: torch.tensor(each, dtype=torch.float64) for name, each in sums.items()}
        head, metrics = self.fit.update(round_, totals)
        layout = self.network.layout
        return layout.join(layout.split(previous) | head), metrics

    def description(self, census: Census) -> Description:
        return Description(decision=self.fit.decision(census))

    def state(self) -> NamedArrays:
        return {name: each.contiguous().numpy() for name, each in self.fit.kept.items()}

    def load_state(self, state: NamedArrays) -> None:
        self.fit.kept = {name: torch.tensor(each) for name, each in state.items()}


STRATEGY = Ridge
