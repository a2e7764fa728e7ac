"""FedAvg (McMahan et al., 2017) on the labels that there are."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import Field

from frugalfed.protocol.messages import Holdings
from frugalfed.protocol.weights import RunningMean, Weights, mix
from frugalfed.strategies.base import Contribution, CycleStrategy, Metrics

LabelledWeight = Annotated[float, Field(gt=0, lt=1)]


def average(
    contributions: Iterable[Contribution], labelled_weight: float | None = None
) -> Weights | None:
    """The mean, weighted by the images that each site trained on; None if none did.

    `labelled_weight` gives true labels that share of the total, and other images the rest.
    """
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
    def objective(self, round_: int, site: Holdings) -> tuple[str, dict[str, Any]] | None:
        return ("supervised", {}) if any(site.label_counts) else None

    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        return average(contributions) or previous, {}


STRATEGY = FedAvg
