"""Request cases at random, and more often those that the model doubts or that seem rare.

A case's chance rests on no other case, so a private run can use it.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from frugalfed.client.interface import WeakLabels
from frugalfed.client.query.pool import Pool
from frugalfed.client.training.weak import surprise
from frugalfed.core.arrays import Floats
from frugalfed.targets.labels import is_labelled

LEAST_DOUBT = 0.02
LEAST_UNSEEN = 0.25  # the weight of a sure weak label, until a model has seen its case

Weights = NDArray[np.float64]


def doubt_of(probs: Floats) -> Weights:
    """The closer the call between two classes, the more. [N, C] -> [N]."""
    second, first = np.sort(probs, axis=1)[:, -2:].T
    return np.asarray((1 - first + second) ** 2)


def weights_of(
    probs: Floats | None, findings: bool, counts: Floats | None, weak: WeakLabels | None
) -> Weights:
    """Each case's weight, above 0 and at most 1. It needs a model's `probs`, or weak labels.

    `counts` [C] says how common each class is among the labels, if that is known.
    """
    if probs is None:
        assert weak is not None
        weights = np.maximum(_unsure(weak) + ~is_labelled(weak.labels), LEAST_UNSEEN)
        return _bounded(weights)
    probs = np.nan_to_num(probs).astype(np.float64)
    with np.errstate(all="ignore"):
        rarity = np.ones(probs.shape[1]) if counts is None else np.sqrt(counts.min() / counts)
    # With findings, a case that seems to have a rare one teaches most.
    weights = (probs**4 * rarity).max(axis=1) if findings else doubt_of(probs) * (probs @ rarity)
    if weak is not None:
        surprising = surprise(weak, torch.from_numpy(probs)).numpy()
        weights = np.maximum.reduce([weights, surprising, _unsure(weak)])
    return _bounded(weights)


def _unsure(weak: WeakLabels) -> Weights:
    return np.where(is_labelled(weak.labels), 1 - weak.confidence, 0)


def _bounded(weights: Weights) -> Weights:
    return np.asarray(np.nan_to_num(weights, nan=1).clip(LEAST_DOUBT, 1), np.float64)


def by_doubt(pool: Pool, budget: int, rng: np.random.Generator) -> list[int]:
    findings = pool.network.blueprint.form.findings
    weights = weights_of(pool.scores().probs.numpy(), findings, None, pool.data.weak)
    drawn = rng.choice(len(pool), budget, replace=False, p=weights / weights.sum())
    return [int(position) for position in drawn]


QUERY = by_doubt
