"""Fed-Consist, FixMatch and FlexMatch at a site: the model labels each batch as it trains."""

from dataclasses import replace

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from frugalfed.client.interface import UNLABELLED
from frugalfed.client.training.local_round import LocalRound, Update
from frugalfed.client.training.strong_views import strengthened
from frugalfed.client.training.with_unlabelled import Term, WithUnlabelled
from frugalfed.core.settings import Share

RECORDS = "flexmatch/records"


def flexible_thresholds(records: Tensor, classes: int, threshold: float) -> Tensor:
    """[C], from each image's last confident class, or UNLABELLED (Zhang et al., 2021)."""
    counts = records.new_zeros(classes + 1).index_add_(0, records + 1, torch.ones_like(records))
    learnt = counts[1:] / counts.max()
    return threshold * learnt / (2 - learnt)


class BatchPseudoLabels(WithUnlabelled):
    threshold: Share
    weight: NonNegativeFloat = 1
    strong: bool = False
    flexible: bool = False

    def term(self, local: LocalRound) -> Term:
        return _Confident(local, self)


class _Confident(Term):
    def __init__(self, local: LocalRound, options: BatchPseudoLabels) -> None:
        super().__init__(local)
        self._options, device = options, local.network.device
        self._guesses = torch.full([len(self.first)], UNLABELLED, device=device)
        self._records = self._guesses.clone()
        if len(local.state.get(RECORDS, ())) == len(self.first) > 0:  # else images were erased
            self._records = torch.tensor(local.state[RECORDS], device=device)

    def loss(self, batch: Tensor) -> Tensor:
        network, options = self.local.network, self._options
        # In train mode, as in FixMatch. Running statistics would give targets that differ from
        # the batch's own at a skewed site, and chasing that gap collapses the model to one class.
        with torch.no_grad():
            probs = network.target.probabilities(network.logits(self.first.batch(batch)))
        confidence, labels = probs.max(dim=1)
        mask = confident = confidence >= options.threshold
        if options.flexible:
            lowered = flexible_thresholds(self._records, probs.shape[1], options.threshold)
            mask = confidence >= lowered[labels]
            self._records[batch] = torch.where(confident, labels, self._records[batch])
        self._guesses[batch] = torch.where(mask, labels, UNLABELLED)
        pixels = self.second.batch(batch)
        logits = network.logits(strengthened(pixels) if options.strong else pixels)
        # Over the whole batch, so that a few confident images cannot dominate.
        losses = network.target.losses(logits, labels)
        return options.weight * (losses * mask).mean()

    def finish(self, update: Update) -> Update:
        if self._options.flexible:
            self.local.state[RECORDS] = self._records.cpu().numpy()
        return replace(update, guesses=self._guesses.cpu().numpy())


OBJECTIVE = BatchPseudoLabels
