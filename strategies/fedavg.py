"""FedAvg (McMahan et al., 2017) on the labels that there are."""

from typing import Annotated, ClassVar

from pydantic import Field

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol import averaging
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Schema
from frugalfed.protocol.weights import Layout, Weights, mix
from frugalfed.strategies.method import MODEL_CHANGE, Method, Metrics, Plan

LabelledWeight = Annotated[float, Field(gt=0, lt=1)]


def mean_terms(layout: Layout, labelled_weight: float | None) -> Schema:
    if labelled_weight is None:
        return averaging.terms(layout)
    return averaging.terms(layout, averaging.LABELLED) | averaging.terms(layout, averaging.POOL)


def mean_of(previous: Weights, sums: NamedArrays, labelled_weight: float | None) -> Weights | None:
    """The mean, weighted by the images that each site trained on; None if none did.

    `labelled_weight` gives true labels that share of the total, and other images the rest.
    """
    if labelled_weight is None:
        return averaging.mean_model(previous, sums)
    kinds = averaging.LABELLED, averaging.POOL
    first, second = (averaging.mean_model(previous, sums, kind) for kind in kinds)
    return mix(first, second, labelled_weight) if first and second else first or second


class FedAvg(Method):
    """Sites with labels train on them, and the server takes the mean, weighted by their counts."""

    objectives: ClassVar[tuple[str, ...]] = ("supervised",)
    sends = MODEL_CHANGE
    serves_findings = True

    def plan(self, round_: int, census: Census) -> Plan:
        return Plan("supervised", {}, averaging.terms(self.network.layout))

    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        return averaging.mean_model(previous, sums) or previous, {}


STRATEGY = FedAvg
