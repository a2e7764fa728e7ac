"""What an objective is given for one round at one site, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from frugalfed.client.interface import SiteInputs, WeakLabels
from frugalfed.client.training.trainer import Trainer
from frugalfed.core.arrays import Integers, NamedArrays
from frugalfed.core.settings import SiteSettings
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network
from frugalfed.protocol.weights import RunningMean, Weights
from frugalfed.targets.labels import class_counts, is_labelled


@dataclass(frozen=True)
class SiteData:
    """A site's images on its device. There is no way from here to a hidden label."""

    labelled: ImageSet
    labels: Tensor
    unlabelled: ImageSet
    weak: WeakLabels | None = None  # of the unlabelled images

    @classmethod
    def on(cls, device: torch.device, cases: SiteInputs) -> "SiteData":
        known = is_labelled(cases.labels)
        return cls(
            ImageSet.on(device, cases.values, cases.rows[known]),
            torch.from_numpy(cases.labels[known]).to(device),
            ImageSet.on(device, cases.values, cases.rows[~known]),
            cases.weak and cases.weak.take(~known),
        )


@dataclass(frozen=True)
class Update:
    """A model that a site has trained. The worker turns it into the terms that were asked for."""

    weights: Weights
    class_counts: Integers
    labelled: int = 0
    pseudo_labelled: int = 0
    steps: int = 0
    loss_sum: float = 0.0
    unlabelled: int = 0  # images trained on without a fixed label
    guesses: Integers | None = None  # per unlabelled image, or UNLABELLED; these never leave
    sums: NamedArrays = field(default_factory=dict)  # more terms; one that is left out is zero


@dataclass(frozen=True)
class Sums:
    """What an objective gives if it trains no model: every term of the method's plan."""

    arrays: Mapping[str, ArrayLike]  # weighted by the site itself, since the server only adds
    steps: int = 0
    loss_sum: float = 0.0
    guesses: Integers | None = None  # as an `Update`'s


def merged(updates: Sequence[Update]) -> Update:
    """One update that averages as its parts would, had each come from a site of its own."""
    mean = RunningMean()
    for update in updates:
        mean.add(update.weights, update.labelled + update.pseudo_labelled)
    return Update(
        mean.mean() or updates[0].weights,
        np.sum([update.class_counts for update in updates], axis=0),
        sum(update.labelled for update in updates),
        sum(update.pseudo_labelled for update in updates),
        sum(update.steps for update in updates),
        sum(update.loss_sum for update in updates),
        guesses=updates[-1].guesses,
    )


@dataclass(frozen=True)
class LocalRound:
    network: Network  # shared with other sites, so load weights before using it
    received: Weights
    data: SiteData
    settings: SiteSettings
    epochs: int
    lr_scale: float
    rng: np.random.Generator
    state: NamedArrays  # what is left here comes back in the site's next round
    given: NamedArrays = field(default_factory=dict)  # read-only, from the method's plan

    @contextmanager
    def trainer(self, name: str, lr: float) -> Iterator[Trainer]:
        """A trainer whose momentum is kept under `name`, if the run keeps momentum."""
        key, train = f"momentum/{name}", self.settings.train
        trainer = Trainer(self.network, train, lambda _: lr * self.lr_scale, self.state.get(key))
        yield trainer
        if train.keep_momentum:
            self.state[key] = trainer.momentum()

    def update(self, trainer: Trainer, labels: Tensor, pseudo: bool = False) -> Update:
        """The network as `trainer` left it, after training on those labels."""
        return Update(
            self.network.weights(),
            class_counts(labels.cpu().numpy(), len(self.network.blueprint.classes)),
            labelled=0 if pseudo else len(labels),
            pseudo_labelled=len(labels) if pseudo else 0,
            steps=trainer.steps,
            loss_sum=float(trainer.loss_sum),
        )


Objective = Callable[[LocalRound], Update | Sums]
