"""Networks of timm and of transformers behind one face: images in, each layer's output out."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from frugalfed.core.errors import InputError, Refusal, choices
from frugalfed.nn.models import timm
from frugalfed.nn.models.hub import WEIGHT_FILES, Config
from frugalfed.nn.models.published import reading, require_whole

# A site builds what the server describes, so nothing outside these lists is passed to a library:
# other types and arguments can name files, or code to fetch.
MODEL_TYPES = (
    "clip_vision_model", "convnext", "convnextv2", "deit", "dinov2", "dinov2_with_registers",
    "dinov3_vit", "regnet", "resnet", "siglip_vision_model", "swin", "vit",
)  # fmt: skip
TIMM_ARGUMENTS = (
    "act_layer", "class_token", "depth", "dynamic_img_size", "embed_dim", "global_pool",
    "init_values", "mlp_layer", "mlp_ratio", "no_embed_class", "num_heads", "patch_size",
    "qkv_bias", "reg_tokens",
)  # fmt: skip
SET_BY_THE_RUN = ("architecture", "img_size", "in_chans", "num_classes")
UNUSED_PARTS = (
    "pooler", "cls_classifier", "distillation_classifier", "embeddings.mask_token",
    "text_model", "text_projection", "visual_projection", "logit_scale", "logit_bias",
)  # fmt: skip


class Layer(NamedTuple):
    cells: Tensor  # [B, side * side, D], row by row
    summary: Tensor | None  # [B, D]: a transformer's class token


def layer_of(output: Tensor) -> Layer:
    """Of a map [B, D, side, side], or of tokens [B, T, D] whose last are the patches."""
    if output.ndim == 4:
        return Layer(output.flatten(2).mT, None)
    before = output.shape[1] - math.isqrt(output.shape[1]) ** 2
    return Layer(output[:, before:], output[:, 0] if before else None)


def _layer_named(name: object) -> Any:
    from timm.layers import mlp

    layers = {"GELU": nn.GELU, "SiLU": nn.SiLU, "Mlp": mlp.Mlp, "SwiGLUPacked": mlp.SwiGLUPacked}
    if str(name) not in layers:
        raise Refusal(f"The encoder's config names the layer {name}. {choices(str(name), layers)}")
    return layers[str(name)]


class TimmTrunk(nn.Module):
    def __init__(self, config: Config, side: int) -> None:
        super().__init__()
        options = {key: value for key, value in config.items() if key not in SET_BY_THE_RUN}
        if unknown := sorted(options.keys() - TIMM_ARGUMENTS):
            raise Refusal(f"The encoder's config has {unknown[0]}, which is not supported.")
        for key in options.keys() & {"act_layer", "mlp_layer"}:
            options[key] = _layer_named(options[key])
        self.network: Any = timm.create(config["architecture"], 3, side, 0, **options)
        if not hasattr(self.network, "forward_intermediates"):
            raise Refusal(f"{config['architecture']} hides its middle layers. Use model=timm.")
        self._options = {"intermediates_only": True}
        if "return_prefix_tokens" in _arguments(self.network.forward_intermediates):
            self._options["return_prefix_tokens"] = True

    def forward(self, images: Tensor) -> list[Layer]:
        outputs = self.network.forward_intermediates(images, **self._options)
        pairs = (each if isinstance(each, tuple) else (each, None) for each in outputs)
        return [
            Layer(layer_of(cells).cells, None if tokens is None else tokens[:, 0])
            for cells, tokens in pairs
        ]

    def load(self, name: str, weights: Path | None) -> None:
        if weights is not None and weights.is_dir():
            files = [weights / each for each in WEIGHT_FILES]
            weights = next(filter(Path.is_file, files), files[0])
        timm.load(self.network, name, weights, 3)


class TransformersTrunk(nn.Module):
    def __init__(self, config: Config, side: int) -> None:
        import transformers  # slow to import

        super().__init__()
        if (kind := config["model_type"]) not in MODEL_TYPES:
            raise Refusal(
                f"An encoder of type {kind} is not supported. {choices(kind, MODEL_TYPES)}"
            )
        schema: Any = transformers.CONFIG_MAPPING[kind]
        own = {each.name for each in fields(schema)}
        own -= {each.name for each in fields(transformers.PreTrainedConfig)}
        values = {key: value for key, value in config.items() if key in own}
        if "vision_use_head" in own:  # SigLIP's last pooling, which nothing reads
            values["vision_use_head"] = False
        self._published = schema(**values)
        found: Any = transformers.MODEL_MAPPING[schema]
        self._class = found
        pooled = "add_pooling_layer" in _arguments(self._class)
        self._options = {"add_pooling_layer": False} if pooled else {}
        sized = schema(**values | ({"image_size": side} if "image_size" in own else {}))
        self.network: Any = self._class(sized, **self._options)

    def forward(self, images: Tensor) -> list[Layer]:
        if self._published.num_channels == 1:
            images = images.mean(dim=1, keepdim=True)
        states = self.network(images, output_hidden_states=True).hidden_states
        return [layer_of(each) for each in states[1:]]  # the first is only the embedding

    def published_names(self) -> dict[str, list[str]]:
        """Each published tensor's name, and those of this version's tensors that it joins."""
        from transformers.core_model_loading import revert_weight_conversion

        own = list(self.network.state_dict())
        marks = {name: torch.tensor([at]) for at, name in enumerate(own)}
        names = {}
        for published, found in revert_weight_conversion(self.network, marks).items():
            bare = published.removeprefix("vision_model.")  # only some versions have it
            names[f"network.{bare}"] = [f"network.{own[at]}" for at in found.tolist()]
        return names

    def load(self, name: str, weights: Path | None) -> None:
        from timm.models import load_state_dict

        with reading(name, weights), _quiet():
            tensors = load_state_dict(str(weights)) if weights and weights.is_file() else None
            model, outcome = self._class.from_pretrained(
                str(weights or name) if tensors is None else None,
                config=self._published,
                state_dict=tensors,
                dtype="float32",
                ignore_mismatched_sizes=True,  # refused below, by name
                output_loading_info=True,
                **self._options,
            )
        missing = [*outcome["missing_keys"], *(each[0] for each in outcome["mismatched_keys"])]
        unused = ["embeddings.mask_token"] if "embeddings.mask_token" in missing else []
        require_whole(name, weights, missing, outcome["unexpected_keys"], UNUSED_PARTS)
        own, found = self.network.state_dict(), model.state_dict()
        found |= {key: found[key].zero_() for key in unused}
        self.network.load_state_dict({key: _resized(key, found[key], own[key]) for key in own})


def library_trunk(config: Config, side: int) -> TimmTrunk | TransformersTrunk:
    return (TransformersTrunk if "model_type" in config else TimmTrunk)(config, side)


def _resized(name: str, published: Tensor, own: Tensor) -> Tensor:
    """Position embeddings, for another number of patches. Nothing else depends on the size."""
    from timm.layers.pos_embed import resample_abs_pos_embed

    if published.shape == own.shape:
        return published
    if "position_embedding" not in name:
        raise InputError("This encoder takes only its own size. Set dataset.size=null.")
    count, width = published.shape[-2:]
    before = count - math.isqrt(count) ** 2
    side = math.isqrt(own.shape[-2] - before)
    grid = published.reshape(1, count, width)
    resized: Tensor = resample_abs_pos_embed(grid, [side, side], num_prefix_tokens=before)
    return resized.reshape(own.shape)


def _arguments(function: Any) -> set[str]:
    return set(inspect.signature(function).parameters)


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers prints a table of the tensors that it left out, which we judge ourselves."""
    from transformers.utils import logging

    library: Any = logging
    level, bars = library.get_verbosity(), library.is_progress_bar_enabled()
    library.set_verbosity_error()
    library.disable_progress_bar()
    try:
        yield
    finally:
        library.set_verbosity(level)
        if bars:
            library.enable_progress_bar()
