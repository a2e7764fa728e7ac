"""Cross-entropy on a site's labels, with CBAFed's local residual weights if asked."""

from collections.abc import Callable
from typing import Literal

from pydantic import PositiveInt

from frugalfed.client.training.augment import Views
from frugalfed.client.training.local_round import LocalRound, Update
from frugalfed.client.training.trainer import BatchLoss, cross_entropy
from frugalfed.core.settings import Params, Share
from frugalfed.nn.network import Network
from frugalfed.protocol.weights import mix


class Residual(Params):
    """Every few epochs, go most of the way back to an anchor (Li, Li and Wang, 2023).

    The paper anchors at the received weights. The authors' code anchors after the first epoch,
    so that with 11 epochs the upload is a mixed model.
    """

    every: PositiveInt
    keep: Share
    anchor: Literal["received", "first_epoch"]

    def train(self, network: Network, epochs: int, epoch: Callable[[], None]) -> None:
        if self.anchor == "first_epoch":
            epoch()
            epochs -= 1
        anchor = network.weights()
        for done in range(1, epochs + 1):
            epoch()
            if done % self.every == 0:
                anchor = mix(anchor, network.weights(), self.keep)
                network.load(anchor)


class Supervised(Params):
    residual: Residual | None = None

    def loss(self, local: LocalRound, views: Views) -> BatchLoss:
        return cross_entropy(local.network, views, local.data.labels)

    def __call__(self, local: LocalRound) -> Update:
        network, data = local.network, local.data
        network.load(local.received)
        with local.trainer("labelled", local.settings.train.lr) as trainer:

            def epoch() -> None:
                views = Views.draw(data.labelled, local.settings.augment, local.rng)
                trainer.epoch(len(views), self.loss(local, views), local.rng)

            if self.residual is None:
                for _ in range(local.epochs):
                    epoch()
            else:
                self.residual.train(network, local.epochs, epoch)
        return local.update(trainer, data.labels)


OBJECTIVE = Supervised
