"""`ridge` at a site, in round 1: sums of all features, and of the labelled ones' products."""

from collections.abc import Iterator

import torch
from pydantic import PositiveInt
from scipy.linalg.lapack import dtrttp
from torch import Tensor
from torch.nn import functional

from frugalfed.client.training.local_round import LocalRound, Sums
from frugalfed.client.training.weak import Taught, taught
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.settings import Params, Share
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network
from frugalfed.strategies.ridge_system import sketch_signs
from frugalfed.targets.labels import UNLABELLED

ROWS_AT_ONCE = 2048


def in_parts(images: ImageSet, network: Network) -> Iterator[tuple[Tensor, Tensor]]:
    """Positions and their features, in float64 on the CPU: the server subtracts large sums."""
    if not images.are_features:
        raise Refusal("Moments are taken of a frozen model's features. Add model.frozen=true.")
    for start in range(0, len(images), ROWS_AT_ONCE):
        positions = torch.arange(start, min(start + ROWS_AT_ONCE, len(images)))
        yield positions, images.batch(positions)[:, : network.head.in_features].cpu().double()


class LabelMoments(Params):
    """With few labels the products have a low rank, so `columns` of a sketch hold all of them."""

    columns: PositiveInt | None = None
    weak_weight: Share = 0

    def __call__(self, local: LocalRound) -> Sums:
        width = local.network.head.in_features
        classes = local.network.head.out_features
        findings = local.network.blueprint.form.findings
        kinds = (3, classes) if findings else (classes,)
        signs = sketch_signs(local.settings.seed, width, self.columns) if self.columns else None
        class_sums = torch.zeros(*kinds, width + 1, dtype=torch.float64)
        products = class_sums.new_zeros(width + 1, self.columns or width + 1)
        for cases in taught(local, self.weak_weight):
            weights, members = _by_finding(cases) if findings else _by_class(cases, local)
            for positions, features in in_parts(cases.images, local.network):
                rows = functional.pad(features, (0, 1), value=1)
                weighted = rows * weights[positions, None]
                class_sums += members[..., positions] @ weighted
                products.addmm_(weighted.T, rows if signs is None else rows @ signs)
        sums = _of_all_cases(local) | {
            "class_sums": class_sums[..., :-1].numpy(),
            "class_weights": class_sums[..., -1].numpy(),
        }
        if signs is not None:
            return Sums(sums | {"sketch": products.numpy()})
        triangle = dtrttp(products[:-1, :-1].numpy().T, uplo="L")[0]  # the other half is the same
        return Sums(sums | {"products": triangle})


def _by_class(cases: Taught, local: LocalRound) -> tuple[Tensor, Tensor]:
    """Each case's weight [N], and whether it is of each class [C, N]."""
    balance = torch.tensor(local.given["weights"])
    members = functional.one_hot(cases.labels, len(balance)).T.double()
    return cases.weights * balance[cases.labels], members


def _by_finding(cases: Taught) -> tuple[Tensor, Tensor]:
    """Each case's weight [N], and whether each finding is absent, present or unknown [3, C, N]."""
    members = torch.stack([cases.labels.T.eq(value) for value in (0, 1, UNLABELLED)])
    return cases.weights, members.double()


def _of_all_cases(local: LocalRound) -> NamedArrays:
    data = local.data
    total, squares = torch.zeros(2, local.network.head.in_features, dtype=torch.float64)
    for images in (data.labelled, data.unlabelled):
        for _, features in in_parts(images, local.network):
            total += features.sum(dim=0)
            squares += features.square().sum(dim=0)
    count = torch.tensor(len(data.labelled) + len(data.unlabelled))
    return {"images": count.numpy(), "sum": total.numpy(), "squares": squares.numpy()}


OBJECTIVE = LabelMoments
