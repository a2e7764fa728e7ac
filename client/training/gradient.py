"""`frugal` at a site: one gradient at the received weights, on labels and pseudo-labels."""

import math

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from frugalfed.client.interface import UNLABELLED
from frugalfed.client.training.augment import Views
from frugalfed.client.training.local_round import LocalRound, Sums
from frugalfed.core.settings import Params, Share, whole_count
from frugalfed.nn.network import Network
from frugalfed.protocol import averaging
from frugalfed.protocol.weights import Weights


def adjusted_loss(logits: Tensor, labels: Tensor, log_prior: Tensor, smoothing: float) -> Tensor:
    """[B] cross-entropies of `logits + log_prior` (Menon et al., 2021). Both are [B, C].

    Labels are smoothed towards the prior: towards even shares, rare classes would win everywhere.
    """
    targets = functional.one_hot(labels, logits.shape[1]).float()
    targets = targets.lerp(log_prior.softmax(dim=1), smoothing)
    return functional.cross_entropy(logits + log_prior, targets, reduction="none")


def pseudo_labels(probs: Tensor, mix: Tensor, threshold: float) -> Tensor:
    """[N] classes, or UNLABELLED, by Bayes' rule with the site's class mix as the prior.

    The mix may settle a doubt, but never overrules a confident model: a class that is rare at
    the site would be taught as another.
    """
    confidence, labels = functional.normalize(probs * mix, p=1).max(dim=1)
    own_confidence, own = probs.max(dim=1)
    overruled = (own != labels) & (own_confidence >= threshold)
    return torch.where((confidence >= threshold) & ~overruled, labels, UNLABELLED)


class Gradient(Params):
    """It sends minus the gradient, and the change in the batch-norm statistics."""

    # Both are per labelled and per unlabelled image that the site holds.
    draws: tuple[NonNegativeFloat, NonNegativeFloat]
    weights: tuple[NonNegativeFloat, NonNegativeFloat]  # in the federation's loss
    label_prior: list[float]
    pseudo_prior: list[float]
    concentration: PositiveFloat | None  # added to each label count for the mix; None is no mix
    smoothing: Share
    threshold: Share
    fixed_norm: bool

    def __call__(self, local: LocalRound) -> Sums:
        network, data, device = local.network, local.data, local.network.device
        network.load(local.received)
        counts = torch.bincount(data.labels, minlength=len(self.label_prior))
        held = np.array([len(data.labelled), len(data.unlabelled)])
        draws, parts = [whole_count(each) for each in held * self.draws], held * self.weights
        drawn = _draw(local, len(data.labelled), draws[0])
        guesses = self._guesses(local, draws[1], counts)
        kept = torch.nonzero(guesses != UNLABELLED).squeeze(1)
        images = data.labelled.subset(drawn).followed_by(data.unlabelled.subset(kept))
        views = Views.draw(images, local.settings.augment, local.rng)
        labels = torch.cat([data.labels[drawn], guesses[kept]])
        kinds = (torch.arange(len(labels), device=device) >= len(drawn)).long()
        priors = torch.tensor([self.label_prior, self.pseudo_prior], device=device)[kinds]
        # Over all that were drawn, so that a few confident images cannot dominate.
        shares = (parts / parts.sum() / np.maximum(1, draws)).tolist()
        weights = torch.tensor(shares, device=device)[kinds]

        steps = math.ceil(len(labels) / local.settings.train.batch_size)
        total = torch.zeros((), device=device)
        order = _draw(local, len(labels), len(labels))
        for batch in order.tensor_split(steps) if steps else ():
            _train_mode(network.module, self.fixed_norm or len(batch) < 2)
            logits = network.logits(views.batch(batch))
            losses = adjusted_loss(logits, labels[batch], priors[batch], self.smoothing)
            (loss := losses @ weights[batch]).backward()
            total += loss.detach()
        sums = averaging.weighted(_descent(network, local.received), parts.sum(), averaging.DESCENT)
        sums["pseudo_counts"] = np.bincount(guesses[kept].cpu().numpy(), minlength=len(counts))
        return Sums(sums, steps, float(total) * steps, guesses.cpu().numpy() if draws[1] else None)

    def _guesses(self, local: LocalRound, count: int, counts: Tensor) -> Tensor:
        """One per unlabelled image; UNLABELLED if it was not drawn, or is in doubt."""
        pool = local.data.unlabelled
        drawn = _draw(local, len(pool), min(len(pool), count))
        mix = torch.ones_like(counts) if self.concentration is None else counts + self.concentration
        probs = local.network.score(pool.subset(drawn)).probs
        labels = pseudo_labels(probs, mix, self.threshold)
        return labels.new_full([len(pool)], UNLABELLED).index_copy_(0, drawn, labels)


def _draw(local: LocalRound, available: int, count: int) -> Tensor:
    """Positions in random order. None comes again until all have come."""
    drawn = np.resize(local.rng.permutation(available), count if available else 0)
    return torch.from_numpy(drawn).to(local.network.device)


def _train_mode(module: nn.Module, fixed_norm: bool) -> None:
    module.train()
    for part in module.modules():
        if fixed_norm and isinstance(part, nn.modules.batchnorm._BatchNorm):
            part.eval()


def _descent(network: Network, received: Weights) -> Weights:
    change = averaging.difference(network.weights(), received)
    tensors = network.layout.split(change)
    for name, param in network.module.named_parameters(remove_duplicate=False):
        if param.grad is not None:
            torch.from_numpy(tensors[name]).copy_(param.grad).neg_()
    return change


OBJECTIVE = Gradient
