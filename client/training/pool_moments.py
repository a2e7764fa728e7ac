"""`ridge` at a site, after round 1: sums over the unlabelled images, by the head's guesses."""

import torch

from frugalfed.client.training.label_moments import in_parts
from frugalfed.client.training.local_round import LocalRound, Sums
from frugalfed.client.training.weak import likelihoods
from frugalfed.core.arrays import Floats
from frugalfed.core.settings import Params, Share
from frugalfed.nn.temperature import left_out_losses
from frugalfed.targets.decision import logs_of
from frugalfed.targets.labels import UNLABELLED

PRIOR_LABELS = 2  # added to each class's count, so that one that the site lacks is still guessed


class PoolMoments(Params):
    site_mix: Share  # the power to which the site's class mix is the prior of its guesses
    without_weak: bool = False  # whether the head has the cases with weak labels already

    def __call__(self, local: LocalRound) -> Sums:
        network, data = local.network, local.data
        weights, directions = (torch.tensor(local.given[key]) for key in ("weights", "directions"))
        network.load(local.received)
        counts = torch.bincount(data.labels, minlength=len(weights))
        mix = (counts + PRIOR_LABELS) ** self.site_mix
        chances = (network.score(data.unlabelled).probs * mix).cpu()
        rows = torch.arange(len(chances))
        if data.weak is not None:
            chances *= likelihoods(data.weak, len(weights))
            rows = rows[data.weak.labels == UNLABELLED] if self.without_weak else rows
        pool = data.unlabelled.subset(rows)
        guesses = chances[rows].argmax(dim=1)
        class_sums = directions.new_zeros(len(weights), len(directions))
        spread = torch.zeros_like(directions)
        for positions, features in in_parts(pool, network):
            class_sums.index_add_(0, guesses[positions], features)
            spread.addmm_(features.T, features @ directions * weights[guesses[positions], None])
        sums = {
            "pseudo_counts": torch.bincount(guesses, minlength=len(weights)),
            "class_sums": class_sums,
            "spread": spread,
        }
        arrays = {name: each.numpy() for name, each in sums.items()}
        if "leverage" in local.given:
            arrays["left_out_losses"] = _left_out_losses(local)
        of_all = torch.full([len(chances)], UNLABELLED).index_copy_(0, rows, guesses)
        return Sums(arrays, guesses=of_all.numpy())


def _left_out_losses(local: LocalRound) -> Floats:
    """The site's part of the sum from which the model's temperature is fitted."""
    logits = logs_of(local.network.score(local.data.labelled).probs.cpu().numpy())
    labels = local.data.labels.cpu().numpy()
    given = local.given
    return left_out_losses(logits, labels, given["leverage"], given["gains"], given["offsets"])


OBJECTIVE = PoolMoments
