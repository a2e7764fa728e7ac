"""Weak labels as evidence: they count for less than a reader's, and the model can outvote them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from frugalfed.client.interface import WeakLabels
from frugalfed.client.training.local_round import LocalRound
from frugalfed.nn.image_set import ImageSet
from frugalfed.targets.labels import UNLABELLED, is_labelled

RIGHT = 0.75  # the chance that a weak label of full confidence is taken to be right


@dataclass(frozen=True)
class Taught:
    """Cases with the labels that a head is fitted to, on the CPU."""

    images: ImageSet
    labels: Tensor
    weights: Tensor  # [N]; a reader's label has 1


def likelihoods(weak: WeakLabels, classes: int) -> Tensor:
    """[N, C]: the chance of each case's weak label, were it of each class; even with none."""
    labels = torch.from_numpy(weak.labels)
    trust = torch.from_numpy(weak.confidence).float() * (labels != UNLABELLED)
    named = functional.one_hot(labels.clamp_min(0), classes)
    sure = torch.where(named == 1, RIGHT, (1 - RIGHT) / (classes - 1))
    return torch.lerp(torch.full_like(sure, 1 / classes), sure, trust[:, None])


def surprise(weak: WeakLabels, probs: Tensor) -> Tensor:
    """[N], from 0 to 1: how far the model's probabilities contradict each weak label."""
    labels = torch.from_numpy(weak.labels)
    if labels.ndim == 2:
        wrong_side = (1 - 2 * labels) * (2 * probs - 1) * (labels != UNLABELLED)
        return wrong_side.amax(dim=1).clamp_min(0)
    named = probs.gather(1, labels.clamp_min(0)[:, None])[:, 0]
    return (1 - named / probs.amax(dim=1)) * (labels != UNLABELLED)


def taught(local: LocalRound, weak_weight: float) -> Iterator[Taught]:
    """The labelled cases, and then any with a weak label.

    If the round gives the classes' `shares`, the model has a say in each weak label.
    """
    data = local.data
    yield Taught(data.labelled, data.labels.cpu(), torch.ones(len(data.labels)).double())
    if data.weak is None or not weak_weight:
        return
    rows = np.flatnonzero(is_labelled(data.weak.labels))
    weak = data.weak.take(rows)
    images = data.unlabelled.subset(torch.from_numpy(rows))
    labels = torch.from_numpy(weak.labels)
    if "shares" in local.given:
        local.network.load(local.received)
        probs = local.network.score(images).probs.cpu() * torch.tensor(local.given["shares"])
        labels = (probs * likelihoods(weak, probs.shape[1])).argmax(dim=1)
    yield Taught(images, labels, weak_weight * torch.from_numpy(weak.confidence).double())
