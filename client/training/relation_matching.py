"""FedIRM at a site (Liu et al., 2021): a mean teacher, and matching how classes relate."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from frugalfed.client.training.local_round import LocalRound, Update
from frugalfed.client.training.mean_teacher import MeanTeacher, Taught
from frugalfed.client.training.supervised import Supervised
from frugalfed.client.training.with_unlabelled import Term

TEMPERATURE, LEAST_CONFIDENCE, MOST_ENTROPY, DROPOUT_PASSES = 2, 0.3, 2, 11
TINY = 1e-12


def relation_matrix(logits: Tensor, labels: Tensor, used: Tensor) -> Tensor:
    """[C, C]: row c is the softened mean of class c's `used` logits, or zero if there are none."""
    members = functional.one_hot(labels, logits.shape[1]).T * used.float()
    counts = members.sum(dim=1, keepdim=True)
    return (members @ logits / counts.clamp_min(1) / TEMPERATURE).softmax(dim=1) * (counts > 0)


def relation_loss(first: Tensor, second: Tensor) -> Tensor:
    """The symmetric KL divergence, averaged over the rows that both have."""
    both = first.any(dim=1) & second.any(dim=1)
    gaps = (first - second) * (first.clamp_min(TINY).log() - second.clamp_min(TINY).log())
    return (gaps.sum(dim=1) / 2 * both).sum() / both.sum().clamp_min(1)


class RelationMatching(MeanTeacher):
    relation: list[list[float]] | None = None

    def term(self, local: LocalRound) -> Term:
        return _Matching(local, self)

    def __call__(self, local: LocalRound) -> Update:
        update = super().__call__(local) if self.weight else Supervised()(local)
        if not len(labels := local.data.labels):
            return update
        # Log-probabilities are the logits less a constant per image, which softmax ignores.
        logits = local.network.score(local.data.labelled).probs.clamp_min(1e-38).log()
        matrix = relation_matrix(logits, labels, torch.ones_like(labels))
        return replace(update, sums={"relation": matrix.cpu().numpy()})


class _Matching(Taught):
    def __init__(self, local: LocalRound, options: RelationMatching) -> None:
        super().__init__(local, options)
        network, rows = local.network, options.relation
        self._relation = None if rows is None else torch.tensor(rows, device=network.device)
        self._dropouts = [m for m in network.module.modules() if isinstance(m, nn.Dropout) and m.p]

    def extra(self, pixels: Tensor, logits: Tensor) -> Tensor | float:
        if self._relation is None:
            return 0
        confidence, labels = logits.detach().softmax(dim=1).max(dim=1)
        mean = self._with_dropout(pixels) if self._dropouts else logits.detach()
        doubt = torch.special.entr(mean.softmax(dim=1)).sum(dim=1)
        used = (confidence >= LEAST_CONFIDENCE) & (doubt < MOST_ENTROPY)
        return relation_loss(self._relation, relation_matrix(logits, labels, used))

    @torch.no_grad()
    def _with_dropout(self, pixels: Tensor) -> Tensor:
        network = self.local.network
        network.module.eval()
        for layer in self._dropouts:
            layer.train()
        mean = torch.stack([network.logits(pixels) for _ in range(DROPOUT_PASSES)]).mean(dim=0)
        network.module.train()
        return mean


OBJECTIVE = RelationMatching
