"""FedAvg (McMahan et al., 2017) on the labels that there are."""

from collections.abc import Iterable
from typing import Annotated, ClassVar

from pydantic import Field

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol import averaging
from frugalfed.protocol.sums import Schema
from frugalfed.protocol.weights import Layout, RunningMean, Weights, mix
from frugalfed.strategies.base import Contribution, CycleStrategy
from frugalfed.strategies.method import MODEL_CHANGE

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


def average(
    contributions: Iterable[Contribution], labelled_weight: float | None = None
) -> Weights | None:
    """The same, for a method that has each site's own model."""
    labelled, pseudo = RunningMean(), RunningMean()
    for each in contributions:
        if labelled_weight is None:
            labelled.add(each.weights, each.report.images)
        else:
            labelled.add(each.weights, each.report.labelled)
            pseudo.add(each.weights, each.report.images - each.report.labelled)
    first, second = labelled.mean(), pseudo.mean()
    if first is None or second is None or labelled_weight is None:
        return first or second
    return mix(first, second, labelled_weight)


class FedAvg(CycleStrategy):
    """Sites with labels train on them, and the server takes the mean, weighted by their counts."""

    objectives: ClassVar[tuple[str, ...]] = ("supervised",)
    sends = MODEL_CHANGE


STRATEGY = FedAvg
