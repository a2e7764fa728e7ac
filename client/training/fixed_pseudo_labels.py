"""CBAFed at a site (Li, Li and Wang, 2023): label the pool once, then train on that fixed set."""

from dataclasses import replace

import torch
from torch import Tensor

from frugalfed.client.interface import UNLABELLED
from frugalfed.client.training.augment import Views
from frugalfed.client.training.local_round import LocalRound, Update, merged
from frugalfed.client.training.supervised import Supervised
from frugalfed.client.training.trainer import cross_entropy


def pseudo_labels(probs: Tensor, thresholds: Tensor, is_tail: Tensor) -> tuple[Tensor, Tensor]:
    """The rows to keep and their labels. [N, C], [C], [C] bool -> [K], [K].

    A confident row keeps its first choice. Any other takes its second, if that is a tail class.
    """
    confidence, first = probs.max(dim=1)
    second = probs.scatter(1, first.unsqueeze(1), -1.0).argmax(dim=1)
    confident = confidence > thresholds[first]
    kept = torch.nonzero(confident | is_tail[second]).squeeze(1)
    return kept, torch.where(confident, first, second)[kept]


class FixedPseudoLabels(Supervised):
    """A partly labelled site trains on each part from the received weights, and sends the mean."""

    thresholds: list[float]
    is_tail: list[bool]

    def __call__(self, local: LocalRound) -> Update:
        updates = []
        if len(local.data.labelled):
            updates.append(super().__call__(local))
        if len(local.data.unlabelled):
            updates.append(self._train_on_pool(local))
        return merged(updates)

    def _train_on_pool(self, local: LocalRound) -> Update:
        network = local.network
        network.load(local.received)
        # As in the authors' code, training sees the very view that was labelled.
        views = Views.draw(local.data.unlabelled, local.settings.augment, local.rng)
        kept, labels = pseudo_labels(
            network.score(views).probs,
            torch.tensor(self.thresholds, device=network.device),
            torch.tensor(self.is_tail, device=network.device),
        )
        with local.trainer("unlabelled", local.settings.train.unlabelled_lr) as trainer:
            trainer.epoch(len(kept), cross_entropy(network, views.subset(kept), labels), local.rng)
        guesses = labels.new_full([len(views)], UNLABELLED).index_copy_(0, kept, labels)
        return replace(local.update(trainer, labels, pseudo=True), guesses=guesses.cpu().numpy())


OBJECTIVE = FixedPseudoLabels
