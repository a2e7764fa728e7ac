"""RSCFed (Liang et al., 2022): average random groups of sites, each weighted against outliers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from frugalfed.core.arrays import Floats, Mask
from frugalfed.core.seeds import stream
from frugalfed.core.settings import Share
from frugalfed.protocol.messages import Holdings
from frugalfed.protocol.weights import Layout, RunningMean, Weights
from frugalfed.rounds.own_models import Contribution
from frugalfed.strategies.base import CycleStrategy
from frugalfed.strategies.method import Metrics, Schedule


class RSCOptions(Schedule):
    groups: PositiveInt
    group_size: PositiveInt
    weight: NonNegativeFloat
    teacher_decay: Share
    unlabelled_lr: PositiveFloat
    labelled_factor: PositiveFloat
    distance_scale: NonNegativeFloat
    distance_scale_unlabelled: NonNegativeFloat


def weighted(models: Sequence[Weights], shares: Floats) -> Weights:
    mean = RunningMean()
    for model, share in zip(models, shares, strict=True):
        mean.add(model, float(share))
    return mean.mean() or models[0]


def group_model(
    models: Sequence[Weights], sizes: Floats, labelled: Mask, layout: Layout, options: RSCOptions
) -> Weights:
    boost = np.where(labelled, options.labelled_factor, 1)
    centre = layout.split(weighted(models, sizes * boost))
    names = [slot.name for slot in layout.slots if slot.is_float]
    distances = np.array(
        [
            sum(float(np.linalg.norm(tensors[name] - centre[name])) for name in names)
            for tensors in map(layout.split, models)
        ]
    )
    scale = options.distance_scale if labelled.any() else options.distance_scale_unlabelled
    logs = np.log(sizes * boost * boost) - scale * distances / sizes  # the plain form underflows
    return weighted(models, np.exp(logs - logs.max()))


class RSCFed(CycleStrategy):
    """It measures how far each site's model lies from the others, so sums are not enough."""

    objectives = ("supervised", "mean_teacher")
    sends = "several models that it has trained, and its labels per class"
    allows_site_fraction = False
    Options = RSCOptions
    options: RSCOptions
    uses_unlabelled = True
    _groups: Sequence[Sequence[str]] = ()  # of the round that is under way

    def copies(self, round_: int, sites: Sequence[str]) -> dict[str, int]:
        options = self.options
        if round_ <= options.warmup_rounds:
            return super().copies(round_, sites)
        rng = stream(self.settings.seed, "groups", self.cycle, round_)
        self._groups = [
            [sites[at] for at in sorted(rng.permutation(len(sites))[: options.group_size])]
            for _ in range(options.groups)
        ]
        return Counter(site for group in self._groups for site in group)

    def objective(self, round_: int, site: Holdings) -> tuple[str, dict[str, Any]] | None:
        options = self.options
        if round_ <= options.warmup_rounds or not site.unlabelled:
            return super().objective(round_, site)
        return "mean_teacher", {
            "weight": options.weight,
            "decay": options.teacher_decay,
            "lr": options.unlabelled_lr,
            "sharpen": True,
        }

    def combine(
        self, round_: int, previous: Weights, contributions: Iterator[Contribution]
    ) -> tuple[Weights, Metrics]:
        if round_ <= self.options.warmup_rounds:
            return super().combine(round_, previous, contributions)
        sent = {each.site: (each.report, list(each.models)) for each in contributions}
        mean, layout = RunningMean(), self.network.layout
        for group in self._groups:
            members = [sent[s] for s in group if s in sent and sent[s][0].images and sent[s][1]]
            if members:
                sizes = np.array([report.images for report, _ in members], float)
                labelled = np.array([report.labelled > 0 for report, _ in members])
                models = [copies.pop(0) for _, copies in members]
                mean.add(group_model(models, sizes, labelled, layout, self.options), 1)
        return mean.mean() or previous, {}


STRATEGY = RSCFed
