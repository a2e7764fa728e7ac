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
WITH_TEXT = ("clip", "siglip")  # of which only the half for images is used
AT_THE_TOP = ("patch_size", "init_values", "dynamic_img_size")  # of UNI's config
SWIGLU: Config = {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU"}
VIRCHOW_MLP_RATIO = 5.3375  # of Virchow and Virchow2
UNI2_H: Config = SWIGLU | {
    "patch_size": 14,
    "embed_dim": 1536,
    "depth": 24,
    "num_heads": 24,
    "mlp_ratio": 5.33334,
    "init_values": 1e-5,
    "reg_tokens": 8,
    "no_embed_class": True,
    "dynamic_img_size": True,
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
            return {**_timm_arguments(config), "architecture": config["architecture"]}, inputs
        if config["model_type"] in WITH_TEXT:
            config = config["vision_config"] | {
                "model_type": f"{config['model_type']}_vision_model"
            }
        kept = {
            key: value
            for key, value in config.items()
            if not (key.startswith("_") or isinstance(value, dict))  # paths, and lists of classes
        }
        return kept, _inputs(_read(name, folder, "preprocessor_config.json"))


def _timm_arguments(config: Config) -> Config:
    """Those in the config, and those that some publishers give only on their model's page."""
    arguments = {key: config[key] for key in AT_THE_TOP if key in config}
    arguments |= config.get("model_args", {})
    if arguments.get("mlp_ratio") == VIRCHOW_MLP_RATIO:
        return SWIGLU | arguments
    # timm's own network of that name is 1,408 wide.
    is_giant = config["architecture"] == "vit_giant_patch14_224"
    if is_giant and config.get("num_features", UNI2_H["embed_dim"]) == UNI2_H["embed_dim"]:
        return UNI2_H | arguments
    return arguments


def source_of(model: Method) -> str | None:
    """OWNER/NAME@REVISION of weights that were just loaded from the hub, as its cache has them."""
    name = timm.RESNET18 if model.name == "resnet18" else model.options.get("architecture", "")
    trunks = [(name, model.options.get("config") or {}), (model.options.get("beside"), {})]
    sources = (_source_of(name, config) for name, config in trunks if name)
    return " and ".join(filter(None, sources)) or None


def _source_of(name: str, config: Config) -> str | None:
    from huggingface_hub import try_to_load_from_cache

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
