"""`ridge` at a site, in round 1: sums of all features, and of the labelled ones' products."""

from collections.abc import Iterator

import torch
from scipy.linalg.lapack import dtrttp
from torch import Tensor

from frugalfed.client.training.local_round import LocalRound, Sums
from frugalfed.core.errors import Refusal
from frugalfed.nn.image_set import ImageSet

ROWS_AT_ONCE = 2048


def in_parts(images: ImageSet) -> Iterator[tuple[Tensor, Tensor]]:
    """Positions and their features, in float64 on the CPU: the server subtracts large sums."""
    if not images.are_features:
        raise Refusal("Moments are taken of a frozen model's features. Add model.frozen=true.")
    for start in range(0, len(images), ROWS_AT_ONCE):
        positions = torch.arange(start, min(start + ROWS_AT_ONCE, len(images)))
        yield positions, images.batch(positions).cpu().double()


def label_moments(local: LocalRound) -> Sums:
    data, width = local.data, local.network.head.in_features
    weights, labels = torch.tensor(local.given["weights"]), data.labels.cpu()
    total, squares = torch.zeros(2, width, dtype=torch.float64)
    for images in (data.labelled, data.unlabelled):
        for _, features in in_parts(images):
            total += features.sum(dim=0)
            squares += features.square().sum(dim=0)
    class_sums, products = total.new_zeros(len(weights), width), total.new_zeros(width, width)
    for positions, features in in_parts(data.labelled):
        weighted = features * weights[labels[positions], None]
        class_sums.index_add_(0, labels[positions], weighted)
        products.addmm_(weighted.T, features)
    sums = {
        "images": torch.tensor(len(data.labelled) + len(data.unlabelled)),
        "sum": total,
        "squares": squares,
        "class_sums": class_sums,
        "class_weights": weights * torch.bincount(labels, minlength=len(weights)),
    }
    triangle = dtrttp(products.numpy().T, uplo="L")[0]  # the other half is the same
    return Sums({name: each.numpy() for name, each in sums.items()} | {"products": triangle})


OBJECTIVE = label_moments
