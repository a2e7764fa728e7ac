"""`ridge` for findings at a site, after round 1: sums of how the fit scores the site's cases."""

import torch
from torch import Tensor
from torch.nn import functional

from frugalfed.client.training.label_moments import in_parts
from frugalfed.client.training.local_round import LocalRound, Sums
from frugalfed.client.training.weak import taught
from frugalfed.core.settings import Params, Share
from frugalfed.targets.labels import UNLABELLED


class FindingMoments(Params):
    weak_weight: Share

    def __call__(self, local: LocalRound) -> Sums:
        fit = torch.tensor(local.given["fit"])  # [C, D + 1]
        moments = fit.new_zeros(2, 3, len(fit))
        unsure_sums = torch.zeros_like(fit)
        for cases in taught(local, self.weak_weight):
            for positions, features in in_parts(cases.images, local.network):
                rows = functional.pad(features, (0, 1), value=1)
                scores = rows @ fit.T
                labels = cases.labels[positions]
                weights = cases.weights[positions, None]
                unsure_sums += (scores * weights * (labels == UNLABELLED)).T @ rows
                # As a fit that had not seen the label would score it: see `nn.temperature`.
                leverage = local.given["leverage"].item() * weights
                left_out = (scores - leverage * labels) / (1 - leverage)
                powers = torch.stack([left_out**power for power in range(3)])
                for value in (0, 1):
                    moments[value] += (powers * weights * (labels == value)).sum(dim=1)
        sums = {"score_moments": moments, "unsure_sums": unsure_sums, "expected": _expected(local)}
        return Sums({name: each.numpy() for name, each in sums.items()})


def _expected(local: LocalRound) -> Tensor:
    """[C]: how many of the site's cases have each finding, by their labels or else by the model.

    A query seeks out rare findings, so the labels alone would overstate them. This is a step of
    the EM of Saerens, Latinne and Decaestecker (2002).
    """
    network, data = local.network, local.data
    network.load(local.received)
    prior = torch.tensor(local.given["prevalences"]).logit()
    labelled, unlabelled = (
        (network.score(images).probs.cpu().double().logit(1e-7) + prior).sigmoid()
        for images in (data.labelled, data.unlabelled)
    )
    labels = data.labels.cpu()
    return torch.where(labels == UNLABELLED, labelled, labels).sum(dim=0) + unlabelled.sum(dim=0)


OBJECTIVE = FindingMoments
