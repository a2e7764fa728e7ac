"""A package's methods, written to the CONTRIBUTING.md of 0.1.0. Never bring it up to date."""

from dataclasses import replace

import numpy as np
from frugalfed.client.training.supervised import Supervised
from frugalfed.core.messages import Holdings
from frugalfed.core.settings import Params
from frugalfed.core.weights import RunningMean
from frugalfed.strategies.base import CycleStrategy
from frugalfed.strategies.cbafed import CBAFed
from frugalfed.strategies.fedavg import FedAvg
from frugalfed.strategies.frugal import Frugal


class ByHand(CycleStrategy):
    def objective(self, round_, site: Holdings):
        return ("counting", {"scale": 2}) if any(site.label_counts) else None

    def combine(self, round_, previous, contributions):
        mean, seen = RunningMean(), 0
        for each in contributions:
            counts = self.federation.holdings()[each.site].label_counts
            assert each.report.statistics == [2 * count for count in counts]
            mean.add(each.weights, each.report.images)
            seen += each.report.labelled
        return mean.mean() or previous, {"seen": seen, "classes": len(self.federation.run.classes)}


class Counting(Params):
    scale: int

    def __call__(self, local):
        update = Supervised()(local)
        return replace(update, statistics=(self.scale * update.class_counts).tolist())


class Proximal(FedAvg):
    def objective(self, round_, site):
        return ("proximal", {"mu": 0.5}) if any(site.label_counts) else None


def watched(method):
    class Watched(method):
        def combine(self, round_, previous, contributions):
            weights, metrics = super().combine(round_, previous, contributions)
            return weights, metrics | {
                "moved": float(np.abs(weights.floats - previous.floats).max())
            }

    return Watched


WatchedCBAFed, WatchedFrugal = watched(CBAFed), watched(Frugal)


def rarest(pool, budget, rng):
    probs = pool.scores().probs
    counts = pool.labels.bincount(minlength=probs.shape[1])
    return (probs / (1 + counts)).sum(dim=1).topk(budget).indices
