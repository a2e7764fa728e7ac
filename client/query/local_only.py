"""A model that has seen only this site's labels (Kim et al., 2023)."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt

from frugalfed.client.query.pool import Pool
from frugalfed.client.training.augment import Views
from frugalfed.client.training.trainer import Trainer, cross_entropy
from frugalfed.core.seeds import draw_seed
from frugalfed.core.settings import Params, Share
from frugalfed.nn.image_set import Images
from frugalfed.nn.network import Network
from frugalfed.targets.decision import Decision
from frugalfed.targets.labels import UNLABELLED


class LocalOnly(Params):
    max_epochs: PositiveInt = 50
    enough_accuracy: Share = 0.99
    lr_drop_after: PositiveInt = 37
    # The authors' code counts steps, where epochs were probably meant.
    lr_drop_unit: Literal["steps", "epochs"] = "steps"
    check_augmented: bool = False

    def train(self, pool: Pool, rng: np.random.Generator, from_global: bool = False) -> Network:
        """Train a new network until it fits the site's labels."""
        network, data, settings = pool.network.fresh(draw_seed(rng)), pool.data, pool.settings
        if from_global:
            network.load(pool.network.weights())
        epochs = 0

        def lr(steps: int) -> float:
            done = steps if self.lr_drop_unit == "steps" else epochs
            return settings.train.lr * (0.1 if done >= self.lr_drop_after else 1)

        trainer = Trainer(network, settings.train, lr)
        while epochs < self.max_epochs:
            views = Views.draw(data.labelled, settings.augment, rng)
            trainer.epoch(len(views), cross_entropy(network, views, data.labels), rng)
            epochs += 1
            checked: Images = data.labelled
            if self.check_augmented:
                checked = Views.draw(data.labelled, settings.augment, rng)
            probs = network.score(checked).probs.cpu()
            answers = network.target.decide(probs, Decision(), network.blueprint.classes)
            correct = (answers == pool.labels) | (pool.labels == UNLABELLED)
            if correct.float().mean() >= self.enough_accuracy:
                break
        return network
