"""A small network beside a frozen model's linear head, which learns where in an image to look.

It reads a coarse map of one of the encoder's late layers, which a site caches with the features.
Its pooling is the attention of Ilse, Tomczak and Welling (2018), with the highest values beside it.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

MOST_SIDE = 8  # cells of the cached map
DROPPED = 0.2  # the share of channels, and of pooled values, that a training step does without
CENTRE_SPREAD = 0.25  # of the attention before training, as a share of the side


def coarse(cells: Tensor) -> Tensor:
    """[B, side * side, D] -> [B, T, D], with at most MOST_SIDE cells a side."""
    side = math.isqrt(cells.shape[1])
    grid = cells.mT.unflatten(2, (side, side))
    return functional.avg_pool2d(grid, math.ceil(side / MOST_SIDE)).flatten(2).mT


class Adapter(nn.Module):
    """It has no `nn.Linear`, since a model's last one is taken for its head."""

    mean: Tensor
    scale: Tensor
    centre: Tensor

    def __init__(self, cells: int, channels: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.inner = nn.Parameter(torch.randn(hidden, channels) / math.sqrt(3 * channels))
        self.inner_bias = nn.Parameter(torch.zeros(hidden))
        self.attention = nn.Parameter(torch.zeros(hidden))
        self.outer = nn.Parameter(torch.zeros(classes, 2 * hidden))
        self.outer_bias = nn.Parameter(torch.zeros(classes))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))
        side = math.isqrt(cells)
        line = -((((torch.arange(side) + 0.5) / side - 0.5) / CENTRE_SPREAD) ** 2) / 2
        self.register_buffer("centre", (line[:, None] + line).flatten(), persistent=False)

    def cells(self, flat: Tensor) -> Tensor:
        """[B, T * D] -> [B, T, D]."""
        return flat.reshape(-1, len(self.centre), len(self.mean))

    def forward(self, flat: Tensor) -> Tensor:
        """[B, T * D] -> logits."""
        cells = (self.cells(flat) - self.mean) * self.scale
        cells = cells * functional.dropout(torch.ones_like(cells[:, :1]), DROPPED, self.training)
        hidden = functional.gelu(functional.linear(cells, self.inner, self.inner_bias))
        attention = (hidden @ self.attention + self.centre).softmax(dim=1)
        pooled = torch.cat([(hidden * attention[..., None]).sum(dim=1), hidden.amax(dim=1)], dim=1)
        pooled = functional.layer_norm(pooled, pooled.shape[1:])
        pooled = functional.dropout(pooled, DROPPED, self.training)
        return functional.linear(pooled, self.outer, self.outer_bias)


class Adapted(nn.Linear):
    """A head whose inputs are the features and then the map. The adapter adds to its logits."""

    def __init__(self, features: int, classes: int, cells: int, channels: int, hidden: int) -> None:
        super().__init__(features, classes)
        self.sizes = features, classes, cells, channels, hidden
        self.adapter = Adapter(cells, channels, hidden, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        features, cells = inputs[:, : self.in_features], inputs[:, self.in_features :]
        added: Tensor = self.adapter(cells)
        return super().forward(features) + added


def input_width(head: nn.Linear) -> int:
    """Of all that enters a head."""
    if not isinstance(head, Adapted):
        return head.in_features
    features, _, cells, channels, _ = head.sizes
    return features + cells * channels
