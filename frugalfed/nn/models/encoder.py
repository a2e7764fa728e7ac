"""A published ViT or CNN, and perhaps a CNN beside it, read at several depths, under a head."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from frugalfed.core.errors import InputError
from frugalfed.core.settings import Params
from frugalfed.nn.adapter import Adapted, coarse
from frugalfed.nn.models import hub
from frugalfed.nn.models.plain_trunks import PlainTrunk, plain_trunk
from frugalfed.nn.models.timm import resize_inside
from frugalfed.nn.models.trunks import Layer, library_trunk
from frugalfed.nn.pooling import Block

Pooling = Literal["summary", "centre", "mean", "highest"]

# Each is a depth, as a share of the layers, and a pooling; the most useful come first.
PARTS: tuple[tuple[float, Pooling], ...] = (
    (1, "summary"),
    (2 / 3, "centre"),
    (1 / 3, "centre"),
    (1, "centre"),
    (2 / 3, "summary"),
    (1 / 2, "mean"),
)
PARTS_BESIDE: tuple[tuple[float, Pooling], ...] = (
    (1, "centre"),
    (3 / 4, "centre"),
    (1 / 2, "centre"),
    (3 / 4, "highest"),
)
ADAPTED_DEPTH = 5 / 6  # of the layer that an adapter reads
MOST_FEATURES = 4096  # parts that would exceed it are left out, since sums grow with its square
CENTRE_SPREAD = 0.18  # the standard deviation of the centre's weights, as a share of the side


def centre_weights(side: int) -> Tensor:
    """[side * side], adding up to 1. People put what they photograph in the middle."""
    offsets = (torch.arange(side) + 0.5) / side - 0.5
    line = (-((offsets / CENTRE_SPREAD) ** 2) / 2).softmax(dim=0)
    return torch.outer(line, line).flatten()


def _normed(tokens: Tensor) -> Tensor:
    return functional.layer_norm(tokens.float(), tokens.shape[-1:])


def pooled(layer: Layer, pooling: Pooling) -> Tensor:
    """[B, D]. A network with no class token has its mean as its summary."""
    cells, summary = layer
    if pooling == "summary" and summary is not None:
        return _normed(summary)
    cells = _normed(cells)
    if pooling == "highest":
        return cells.amax(dim=1)
    if pooling != "centre":
        return cells.mean(dim=1)
    weights = centre_weights(math.isqrt(cells.shape[1])).to(cells.device)
    return (cells * weights[:, None]).sum(dim=1)


def _cell_shares(cells: Tensor, pooling: Pooling) -> Tensor:
    """How much each cell has of each pooled feature. [T, D] -> one that broadcasts to that."""
    if pooling == "highest":
        return torch.zeros_like(cells).scatter_(0, cells.argmax(dim=0, keepdim=True), 1)
    if pooling == "centre":
        return centre_weights(math.isqrt(len(cells))).to(cells.device)[:, None]
    return cells.new_tensor(1 / len(cells))


def _widths(trunk: nn.Module, side: int) -> list[int]:
    """Of each layer. A library's network has to be run to tell."""
    if isinstance(trunk, PlainTrunk):
        return trunk.widths
    with torch.no_grad():
        return [layer.cells.shape[-1] for layer in trunk.eval()(torch.zeros(1, 3, side, side))]


class Pooled(nn.Module):
    def __init__(
        self,
        trunk: nn.Module,
        side: int,
        classes: int,
        middle: bool,
        beside: nn.Module | None = None,
        adapter: int | None = None,
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.beside = beside
        self._parts: list[tuple[int, Pooling]] = []  # positions among the layers of both trunks
        self.feature_blocks: tuple[Block, ...] = ()
        width = 0
        before = 0
        for each, parts in ((trunk, PARTS), (beside, PARTS_BESIDE)):
            if each is None:
                continue
            widths = _widths(each, side)
            for depth, pooling in parts if middle else parts[:1]:
                at = math.ceil(round(depth * len(widths), 6)) - 1
                if width + widths[at] <= MOST_FEATURES or not width:
                    self._parts.append((before + at, pooling))
                    self.feature_blocks += (Block(widths[at], pooling, at < len(widths) - 1),)
                    width += widths[at]
            before += len(widths)
        self.head = nn.Linear(width, classes)
        if adapter is not None:
            with torch.no_grad():
                layers = trunk.eval()(torch.zeros(1, 3, side, side))
            self._adapted = math.ceil(round(ADAPTED_DEPTH * len(layers), 6)) - 1
            _, cells, channels = coarse(layers[self._adapted].cells).shape
            self.head = Adapted(width, classes, cells, channels, adapter)
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        images = images.expand(-1, 3, -1, -1)
        layers = self.trunk(images)
        if self.beside is not None:
            layers = layers + self.beside(images.contiguous(memory_format=torch.channels_last))
        features = torch.cat([pooled(layers[at], how) for at, how in self._parts], dim=1)
        if isinstance(self.head, Adapted):
            cells = coarse(_normed(layers[self._adapted].cells))
            features = torch.cat([features, cells.flatten(1)], dim=1)
        logits: Tensor = self.head(features)
        return logits

    def contributions(self, layers: list[Layer], weights: Tensor, usual: Tensor) -> list[Tensor]:
        """What each of one image's cells adds to `(features - usual) @ weights`.

        There is a map [side, side] for each part of the features that pools cells.
        """
        widths = [block.width for block in self.feature_blocks]
        maps = []
        parts = zip(self._parts, weights.split(widths), usual.split(widths), strict=True)
        for (at, pooling), own_weights, own_usual in parts:
            cells, summary = layers[at]
            if pooling == "summary" and summary is not None:
                continue
            side = math.isqrt(cells.shape[1])
            normed = _normed(cells[0])
            scores = ((normed - own_usual) * _cell_shares(normed, pooling)) @ own_weights
            maps.append(scores.view(side, side))
        if not maps:
            raise InputError(
                "This model reads only its encoder's class token, which has no place in the "
                "image, so it has no heat map. Train one with model.middle_layers=true."
            )
        return maps


class Encoder(Params):
    architecture: str  # a name on the Hugging Face hub, or in timm
    config: dict[str, Any] | None = None  # all that a site needs to build it
    input_size: PositiveInt | None = None  # images are enlarged to this inside the model
    middle_layers: bool = True
    beside: str | None = None  # a CNN in timm, which sees the same pixels
    adapter: PositiveInt | None = None  # its width

    def __call__(self, channels: int, size: int, classes: int) -> Pooled:
        return self._built(size, classes, library_trunk)

    def blank(self, channels: int, size: int, classes: int) -> Pooled:
        """The same model, built sooner where it can be. Its weights must then be loaded."""
        return self._built(size, classes, lambda *how: plain_trunk(*how) or library_trunk(*how))

    def _built(
        self, size: int, classes: int, build: Callable[[hub.Config, int], nn.Module]
    ) -> Pooled:
        config = self.config or hub.BUILT_IN.get(self.architecture)
        config = config or {"architecture": self.architecture}
        patch = config.get("patch_size", 1)
        side = patch * max(1, round((self.input_size or size) / patch))
        trunk = build(config, side)
        beside = None
        if self.beside is not None:
            beside = build({"architecture": self.beside}, side)
            beside.to(memory_format=torch.channels_last)
        model = Pooled(trunk, side, classes, self.middle_layers, beside, self.adapter)
        resize_inside(model, size, side)
        return model

    def pretrained(
        self, file: Path | None, channels: int, size: int, classes: int
    ) -> dict[str, Tensor]:
        """The tensors from that file or folder, or else from the hub, with a new head."""
        model: Any = self(channels, size, classes)
        model.trunk.load(self.architecture, file)
        if model.beside is not None and self.beside is not None:
            model.beside.load(self.beside, None)
        return dict(model.state_dict())


MODEL = Encoder
