"""The default encoders in plain torch, for weights that are already at hand.

Importing transformers and timm, and their random initialisation, take several times as long as
labelling an image. These trunks have the published tensors' names and the libraries' arithmetic,
which a test holds them to. Their weights start as zeros, and they have no dropout.
"""

from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from frugalfed.nn.models.hub import Config
from frugalfed.nn.models.trunks import Layer, layer_of

EPSILON = 1e-6  # of every layer norm
MLP_RATIO = 4
# All else that decides what transformers' DINOv2 computes, with its defaults.
USUAL_DINOV2 = {
    "hidden_act": "gelu",
    "layer_norm_eps": EPSILON,
    "mlp_ratio": MLP_RATIO,
    "num_channels": 3,
    "qkv_bias": True,
    "use_mask_token": True,
    "use_swiglu_ffn": False,
}
DINOV2_SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads", "patch_size")
CONVNEXT_TINY = "convnext_tiny"  # in timm
CONVNEXT_STAGES = ((96, 3), (192, 3), (384, 9), (768, 3))  # each one's width and blocks


class PlainTrunk(nn.Module):
    widths: list[int]  # of each layer


def plain_trunk(config: Config, side: int) -> PlainTrunk | None:
    """None for a network that only its library can build."""
    if config.get("model_type") == "dinov2":
        is_usual = all(config.get(key, usual) == usual for key, usual in USUAL_DINOV2.items())
        sizes = [config[key] for key in DINOV2_SIZES if isinstance(config.get(key), int)]
        if is_usual and len(sizes) == len(DINOV2_SIZES):
            return Dinov2Trunk(side, *sizes)
    elif config.keys() == {"architecture"}:
        family, _, _ = config["architecture"].removeprefix("timm/").partition(".")
        if family == CONVNEXT_TINY:
            return ConvNextTrunk()
    return None


class Dinov2Trunk(PlainTrunk):
    """Oquab et al., 2023."""

    def __init__(self, side: int, width: int, depth: int, heads: int, patch: int) -> None:
        super().__init__()
        self.widths = [width] * depth
        embeddings = _named(
            cls_token=_zeros(1, 1, width),
            mask_token=_zeros(1, width),
            position_embeddings=_zeros(1, 1 + (side // patch) ** 2, width),
            patch_embeddings=_named(projection=_blank(nn.Conv2d, 3, width, patch, patch)),
        )
        blocks = nn.ModuleList(_Dinov2Block(width, heads) for _ in range(depth))
        self.network = _named(
            embeddings=embeddings, encoder=_named(layer=blocks), layernorm=_norm(width)
        )

    def forward(self, images: Tensor) -> list[Layer]:
        embeddings = self.network.embeddings
        patches = embeddings.patch_embeddings.projection(images).flatten(2).mT
        first = embeddings.cls_token.expand(patches.shape[0], -1, -1)
        tokens = torch.cat([first, patches], dim=1) + embeddings.position_embeddings
        layers = []
        for block in self.network.encoder.layer:
            tokens = block(tokens)
            layers.append(layer_of(tokens))
        return layers


class _Dinov2Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        inputs = {name: _blank(nn.Linear, width, width) for name in ("query", "key", "value")}
        output = _named(dense=_blank(nn.Linear, width, width))
        self.norm1 = _norm(width)
        self.attention = _named(attention=_named(**inputs), output=output)
        self.layer_scale1 = _named(lambda1=_zeros(width))
        self.norm2 = _norm(width)
        self.mlp = _Mlp(width)
        self.layer_scale2 = _named(lambda1=_zeros(width))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self._attended(self.norm1(tokens)) * self.layer_scale1.lambda1 + tokens
        output: Tensor = self.mlp(self.norm2(tokens)) * self.layer_scale2.lambda1 + tokens
        return output

    def _attended(self, tokens: Tensor) -> Tensor:
        query, key, value = (
            project(tokens).unflatten(-1, (self._heads, -1)).transpose(1, 2)
            for project in self.attention.attention.children()
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        output: Tensor = self.attention.output.dense(mixed.transpose(1, 2).flatten(2))
        return output


class ConvNextTrunk(PlainTrunk):
    """Liu et al., 2022."""

    def __init__(self) -> None:
        super().__init__()
        self.widths = [width for width, _ in CONVNEXT_STAGES]
        stages = nn.ModuleList()
        before = 0
        for width, depth in CONVNEXT_STAGES:
            halving = nn.Sequential()
            if before:
                halving.extend([_norm(before, _MapNorm), _blank(nn.Conv2d, before, width, 2, 2)])
            blocks = nn.Sequential(*(_ConvNextBlock(width) for _ in range(depth)))
            stages.append(nn.Sequential(OrderedDict(downsample=halving, blocks=blocks)))
            before = width
        first = self.widths[0]
        stem = nn.Sequential(_blank(nn.Conv2d, 3, first, 4, 4), _norm(first, _MapNorm))
        self.network = _named(stem=stem, stages=stages, head=_named(norm=_norm(before)))

    def forward(self, images: Tensor) -> list[Layer]:
        maps = self.network.stem(images)
        layers = []
        for stage in self.network.stages:
            maps = stage(maps)
            layers.append(layer_of(maps))
        return layers


class _ConvNextBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = _zeros(width)
        self.conv_dw = _blank(nn.Conv2d, width, width, 7, padding=3, groups=width)
        self.norm = _norm(width)
        self.mlp = _Mlp(width)

    def forward(self, maps: Tensor) -> Tensor:
        cells: Tensor = self.mlp(self.norm(self.conv_dw(maps).permute(0, 2, 3, 1)))
        return (cells * self.gamma).permute(0, 3, 1, 2) + maps


class _Mlp(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1 = _blank(nn.Linear, width, MLP_RATIO * width)
        self.fc2 = _blank(nn.Linear, MLP_RATIO * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        output: Tensor = self.fc2(functional.gelu(self.fc1(tokens)))
        return output


class _MapNorm(nn.LayerNorm):
    """Over the channels of [B, D, side, side]."""

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _norm(width: int, kind: type[nn.LayerNorm] = nn.LayerNorm) -> nn.LayerNorm:
    return kind(width, eps=EPSILON)


def _named(**parts: nn.Module | nn.Parameter) -> Any:
    """A module that only gives its parts their published names."""
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def _zeros(*shape: int) -> nn.Parameter:
    """NumPy's zeros take no time until they are written to, unlike torch's."""
    return nn.Parameter(torch.from_numpy(np.zeros(shape, np.float32)))


def _blank(kind: type[nn.Module], *arguments: int, **options: int) -> nn.Module:
    """A layer, without its random draws."""
    layer = kind(*arguments, **options, device="meta")
    for name, parameter in list(layer.named_parameters()):
        setattr(layer, name, _zeros(*parameter.shape))
    return layer
