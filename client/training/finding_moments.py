"""`ridge` for findings at a site, after round 1: sums of how the fit scores the site's cases."""

import torch
from torch import Tensor
from torch.nn import functional

from frugalfed.client.training.label_moments import in_parts
from frugalfed.client.training.local_round import LocalRound, Sums
from frugalfed.client.training.weak import taught
from frugalfed.core.settings import Params, Share
from frugalfed.targets.labels import UNLABELLED, is_labelled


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
                for value in (0, 1):
                    moments[value] += _moments(left_out, weights * (labels == value))
        labelled, unlabelled = _chances(local)
        # A query asks for hard cases, so the others show better how a usual case scores.
        others = _without_weak_label(local, self.weak_weight)
        for positions, features in in_parts(local.data.unlabelled.subset(others), local.network):
            scores = functional.pad(features, (0, 1), value=1) @ fit.T
            moments[0] += _moments(scores, 1 - unlabelled[others[positions]])
        expected = labelled.sum(dim=0) + unlabelled.sum(dim=0)
        sums = {"score_moments": moments, "unsure_sums": unsure_sums, "expected": expected}
        return Sums({name: each.numpy() for name, each in sums.items()})


def _moments(scores: Tensor, weights: Tensor) -> Tensor:
    """The weighted count, sum and sum of squares: [N, C] and [N, C] -> [3, C]."""
    return torch.stack([(weights * scores**power).sum(dim=0) for power in range(3)])


def _without_weak_label(local: LocalRound, weak_weight: float) -> Tensor:
    """Positions of the unlabelled cases that the fit has not seen."""
    rows = torch.arange(len(local.data.unlabelled))
    weak = local.data.weak
    if weak is None or not weak_weight:
        return rows
    return rows[torch.from_numpy(~is_labelled(weak.labels))]


def _chances(local: LocalRound) -> tuple[Tensor, Tensor]:
    """That each labelled and each unlabelled case has each finding, by its label or the model.

    A query seeks out rare findings, so the labels alone would overstate them. The sum of these
    is a step of the EM of Saerens, Latinne and Decaestecker (2002).
    """
    network, data = local.network, local.data
    network.load(local.received)
    prior = torch.tensor(local.given["prevalences"]).logit()
    labelled, unlabelled = (
        (network.score(images).probs.cpu().double().logit(1e-7) + prior).sigmoid()
        for images in (data.labelled, data.unlabelled)
    )
    labels = data.labels.cpu()
    return torch.where(labels == UNLABELLED, labelled, labels), unlabelled


OBJECTIVE = FindingMoments
