"""What an objective is given for one round at one site, and what it gives back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from frugalfed.client.holding import UNLABELLED, Holding
from frugalfed.client.training.trainer import Trainer
from frugalfed.core.arrays import Integers, NamedArrays
from frugalfed.core.settings import Settings
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network
from frugalfed.protocol.weights import RunningMean, Weights


@dataclass(frozen=True)
class SiteData:
    """A site's images on its device. There is no way from here to a hidden label."""

    labelled: ImageSet
    labels: Tensor
    unlabelled: ImageSet

    @classmethod
    def on(cls, device: torch.device, holding: Holding) -> "SiteData":
        known = holding.labels != UNLABELLED
        return cls(
            ImageSet.on(device, holding.pixels, holding.rows[known]),
            torch.from_numpy(holding.labels[known]).to(device),
            ImageSet.on(device, holding.pixels, holding.rows[~known]),
        )


@dataclass(frozen=True)
class Update:
    weights: Weights
    class_counts: Integers
    labelled: int = 0
    pseudo_labelled: int = 0
    steps: int = 0
    loss_sum: float = 0.0
    unlabelled: int = 0  # images trained on without a fixed label
    statistics: list[float] = field(default_factory=list)  # for the strategy: C or C * C values
    guesses: Integers | None = None  # per unlabelled image, or UNLABELLED; these never leave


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
    settings: Settings
    epochs: int
    lr_scale: float
    rng: np.random.Generator
    state: NamedArrays  # what is left here comes back in the site's next round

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
            np.bincount(labels.cpu().numpy(), minlength=len(self.network.blueprint.classes)),
            labelled=0 if pseudo else len(labels),
            pseudo_labelled=len(labels) if pseudo else 0,
            steps=trainer.steps,
            loss_sum=float(trainer.loss_sum),
        )


Objective = Callable[[LocalRound], Update]
