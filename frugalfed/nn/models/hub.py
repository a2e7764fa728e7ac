"""Finds out which network some published weights belong to, from their own config files."""

import json
from pathlib import Path
from typing import Any

from frugalfed.core.errors import InputError
from frugalfed.core.settings import Method
from frugalfed.nn.models import timm
from frugalfed.nn.models.published import IMAGENET, Inputs, reading

Config = dict[str, Any]  # of transformers, with `model_type`; or of timm, with `architecture`

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # beside a config.json
# So that the default encoder needs no hub when its weights are given as a file.
BUILT_IN: dict[str, Config] = {
    "facebook/dinov2-small": {
        "model_type": "dinov2",
        "hidden_size": 384,
        "num_hidden_layers": 12,
        "num_attention_heads": 6,
        "patch_size": 14,
        "image_size": 518,
    }
}


def folder_of(weights: Path | None) -> Path | None:
    """The folder whose config.json describes these weights, if there is one."""
    if weights is not None and weights.is_dir():
        if not (weights / "config.json").is_file():
            raise InputError(f"{weights} has no config.json. Add it, or name the weights' file.")
        return weights
    if weights is None or weights.name not in WEIGHT_FILES:
        return None
    return weights.parent if weights.with_name("config.json").is_file() else None


def describe(name: str, folder: Path | None) -> tuple[Config, Inputs]:
    if folder is None and name in BUILT_IN:
        return BUILT_IN[name], IMAGENET
    if folder is None and ("/" not in name or timm.listed(name)):
        return {"architecture": name}, Inputs.of_timm(timm.known(name).to_dict())
    with reading(name, folder):
        config = _read(name, folder, "config.json")
        if "model_type" not in config:
            usual = timm.known(config["architecture"]).to_dict()
            inputs = Inputs.of_timm(usual | config.get("pretrained_cfg", config))
            return {**config.get("model_args", {}), "architecture": config["architecture"]}, inputs
        if config["model_type"] == "clip":
            config = config["vision_config"] | {"model_type": "clip_vision_model"}
        kept = {
            key: value
            for key, value in config.items()
            if not (key.startswith("_") or isinstance(value, dict))  # paths, and lists of classes
        }
        return kept, _inputs(_read(name, folder, "preprocessor_config.json"))


def source_of(model: Method) -> str | None:
    """OWNER/NAME@REVISION of weights that were just loaded from the hub, as its cache has them."""
    from huggingface_hub import try_to_load_from_cache

    name = timm.RESNET18 if model.name == "resnet18" else model.options.get("architecture", "")
    config = model.options.get("config") or {}
    record = None if "model_type" in config else timm.listed(name)
    repository = record.hf_hub_id if record else name
    if not repository or "/" not in repository:
        return None
    for file in (*WEIGHT_FILES, "config.json"):
        if isinstance(path := try_to_load_from_cache(repository, file), str):
            return f"{repository}@{Path(path).parent.name}"
    return repository


def _read(name: str, folder: Path | None, file: str) -> Config:
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download(name, file)) if folder is None else folder / file
    if not path.is_file():
        raise InputError(f"{folder} has no {file}. Add the one published with the weights.")
    config: Config = json.loads(path.read_bytes())
    return config


def _inputs(processor: Config) -> Inputs:
    cropped = processor.get("do_center_crop") and processor.get("crop_size")
    size = cropped or processor["size"]
    side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    if not processor.get("do_normalize", True):
        return Inputs(side, (0,), (1,))
    return Inputs(side, tuple(processor["image_mean"]), tuple(processor["image_std"]))
