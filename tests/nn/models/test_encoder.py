"""Encoders in the hub's two formats. The small ones are written by the libraries themselves."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from kit import network_for
from safetensors.torch import load_file, save_file

import frugalfed
from frugalfed import InputError
from frugalfed.nn.build import build_model
from frugalfed.nn.models import hub
from frugalfed.nn.models.encoder import Encoder, centre_weights
from frugalfed.nn.tensor_names import with_published_names, with_short_names

pytestmark = pytest.mark.system  # importing the two libraries alone takes several seconds

SMALL_VIT = {"hidden_size": 8, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 4}
SMALL_VIT |= {"image_size": 16, "intermediate_size": 16}
SMALL_CNN = {"hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}
KINDS = {
    "clip_vision_model": SMALL_VIT,
    "convnext": SMALL_CNN,
    "convnextv2": SMALL_CNN,
    "deit": SMALL_VIT,
    "dinov2": SMALL_VIT,
    "dinov2_with_registers": SMALL_VIT,
    "dinov3_vit": SMALL_VIT,
    "regnet": SMALL_CNN | {"groups_width": 8},
    "resnet": SMALL_CNN,
    "siglip_vision_model": SMALL_VIT,
    "swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [2, 2], "window_size": 2},
    "vit": SMALL_VIT,
}


def publish(kind, folder="weights", **changes):
    config = transformers.AutoConfig.for_model(kind, architectures=[], **KINDS[kind] | changes)
    classifies = type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    auto = transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
    model = auto.from_config(config).eval()
    model.save_pretrained(folder)
    processor = {"size": {"height": 48}, "image_mean": [0.1, 0.2, 0.6], "image_std": [0.4] * 3}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(processor))
    return model


def loaded(overrides):
    settings = frugalfed.configure(f"dataset=folder {overrides}")
    network, source = network_for(settings), settings.model.pretrained
    file = None if source is True else Path(source)
    network.module.load_state_dict(network.factory.pretrained(file, 3, settings.dataset.size, 3))
    return network.module.eval()


@pytest.mark.parametrize("kind", KINDS)
def test_a_folder_gives_the_published_network_and_runs_at_another_size(kind):
    model, side = publish(kind), KINDS[kind].get("image_size", 32)
    images = torch.randn(2, 3, side, side)
    last = model(images, output_hidden_states=True).hidden_states[-1]
    cells = loaded(f"model=encoder model.pretrained=weights dataset.size={side}").trunk(images)
    cells = cells[-1].cells
    expected = last.flatten(2).mT if last.ndim == 4 else last[:, -cells.shape[1] :]
    torch.testing.assert_close(cells, expected)
    assert loaded("model=encoder model.pretrained=weights")(torch.ones(2, 3, 48, 48)).shape == (
        2,
        3,
    )


@pytest.mark.parametrize(
    ("kind", "changes"), [*((kind, {}) for kind in KINDS), ("dinov2", {"use_swiglu_ffn": True})]
)
def test_a_model_file_has_the_published_tensors_under_their_own_names(kind, changes):
    publish(kind, **changes)
    side = KINDS[kind].get("image_size", 32)
    overrides = f"dataset=folder model=encoder model.pretrained=weights dataset.size={side}"
    model = build_model(frugalfed.configure(overrides), ("a", "b"))
    saved = model.saved(model.start)
    published = {
        name.removeprefix(f"{kind}.").removeprefix("vision_model."): tensor
        for name, tensor in load_file("weights/model.safetensors").items()
    }
    for name in saved.tensors.keys() - {"head.weight", "head.bias"}:
        own = published[name.removeprefix("trunk.network.")]
        np.testing.assert_array_equal(saved.tensors[name], own)
    np.testing.assert_array_equal(model.weights_of(saved).floats, model.start.floats)
    short = with_short_names(saved.tensors, kind)
    np.testing.assert_equal(with_published_names(short, kind), saved.tensors)
    if transformers.__version__.startswith("5.27."):  # whose names the short ones are
        np.testing.assert_equal(short, model.network.layout.split(model.start))


def test_a_folder_of_timms_with_its_own_arguments():
    sizes = {"embed_dim": 8, "depth": 3, "num_heads": 2, "init_values": 0.5}
    model = timm.create_model("vit_tiny_patch16_224", img_size=32, **sizes).eval()
    model.pretrained_cfg |= {"input_size": (3, 32, 32), "mean": (0.7, 0.6, 0.7)}
    timm.models.save_for_hf(model, "weights", model_args=sizes, safe_serialization=True)
    inputs = frugalfed.configure("dataset=folder model=encoder model.pretrained=weights").dataset
    assert (inputs.size, inputs.mean) == (32, (0.7, 0.6, 0.7))
    images = torch.randn(2, 3, 32, 32)
    last = loaded("model=encoder model.pretrained=weights/model.safetensors").trunk(images)[-1]
    torch.testing.assert_close(model.norm(last.summary), model.forward_features(images)[:, 0])


SMALL = {"embed_dim": 32, "depth": 2, "num_heads": 2}
GATED = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
VIRCHOW2 = {"init_values": 1e-5, "reg_tokens": 4, "mlp_ratio": 5.3375, "global_pool": ""}
UNI = {"patch_size": 16, "init_values": 1.0, "dynamic_img_size": True}
UNI2_H = {"init_values": 1e-5, "mlp_ratio": 2.66667 * 2, "no_embed_class": True, "reg_tokens": 8}


@pytest.mark.parametrize(
    ("architecture", "config", "on_its_page"),
    [
        ("vit_large_patch16_224", UNI | {"global_pool": "token", "model_args": SMALL}, UNI),
        ("vit_huge_patch14_224", {"model_args": VIRCHOW2 | SMALL}, VIRCHOW2 | GATED),
        ("vit_giant_patch14_224", {"num_features": 1536, "model_args": SMALL}, UNI2_H | GATED),
    ],
    ids=["UNI", "Virchow2", "UNI2-h"],
)
def test_a_pathology_encoder_is_built_as_its_page_says(architecture, config, on_its_page):
    model = timm.create_model(architecture, num_classes=0, **on_its_page | SMALL).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("gamma"):  # or the blocks would add next to nothing
            torch.nn.init.ones_(parameter)
    Path("weights").mkdir()
    torch.save(model.state_dict(), "weights/pytorch_model.bin")
    Path("weights/config.json").write_text(json.dumps(config | {"architecture": architecture}))
    images = torch.randn(1, 3, 224, 224)
    last = loaded("model=encoder model.pretrained=weights").trunk(images)[-1]
    tokens = model.forward_features(images)
    torch.testing.assert_close(model.norm(last.summary), tokens[:, 0])
    torch.testing.assert_close(model.norm(last.cells), tokens[:, model.num_prefix_tokens :])


def test_siglip_gives_its_half_for_images():
    text = {key: SMALL_VIT[key] for key in SMALL_VIT.keys() - {"patch_size", "image_size"}}
    config = transformers.SiglipConfig(text_config=text, vision_config=SMALL_VIT)
    publish("vit")  # for its preprocessor_config.json
    (model := transformers.SiglipModel(config).eval()).save_pretrained("weights")
    images = torch.randn(2, 3, 16, 16)
    last = loaded("model=encoder model.pretrained=weights dataset.size=16").trunk(images)[-1]
    expected = model.vision_model(images, output_hidden_states=True).hidden_states[-1]
    torch.testing.assert_close(last.cells, expected)


@pytest.mark.parametrize(
    "copies", [("encoder_q", "encoder_k"), ("base_encoder", "momentum_encoder")]
)
def test_a_checkpoint_of_moco_gives_the_network_that_it_trained(copies):
    tensors = {"module.queue": torch.ones(2), "module.predictor.0.weight": torch.ones(2)}
    for copy in copies:
        own = timm.create_model("test_resnet", num_classes=0).state_dict()
        own["fc.0.weight"] = torch.ones(2)
        tensors |= {f"module.{copy}.{name}": each for name, each in own.items()}
    torch.save({"epoch": 200, "arch": "resnet", "state_dict": tensors}, "moco.pth.tar")
    found = loaded("model=encoder model.architecture=test_resnet model.pretrained=moco.pth.tar")
    expected = tensors[f"module.{copies[0]}.conv1.0.weight"]
    torch.testing.assert_close(found.trunk.network.conv1[0].weight, expected)


def test_inputs_are_the_weights_own_unless_given():
    def inputs(overrides):
        dataset = frugalfed.configure(overrides).dataset
        return dataset.size, dataset.mean, dataset.std

    publish("vit")
    own = "model=encoder model.pretrained=weights"
    assert inputs(f"dataset=folder {own}") == (48, (0.1, 0.2, 0.6), (0.4,) * 3)
    given = "dataset.size=32 dataset.mean=[0.5]"
    assert inputs(f"dataset=folder {own} {given}") == (32, (0.5,), (0.4,) * 3)
    assert inputs(own)[:2] == (16, (pytest.approx(0.3),))  # digits are grey, and have a size
    assert inputs("experiment=cbafed_vit") == (32, (0.5,) * 3, (0.5,) * 3)
    assert inputs("dataset=svhn model=vit_tiny")[1] == (0.4377, 0.4438, 0.4728)
    assert inputs("dataset=folder model=resnet18 model.pretrained=true")[0] == 224
    assert inputs("dataset=folder model=resnet18") == (32, (0.5,), (0.25,))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 2}, "are missing"),
        ({"num_hidden_layers": 4}, "have no place"),
        ({"hidden_size": 12}, "of another shape"),
    ],
)
def test_weights_of_another_transformer_are_refused(changes, message):
    publish("dinov2")
    publish("dinov2", "other", **changes)
    shutil.copy("other/model.safetensors", "weights")
    for source in ("weights", "weights/model.safetensors"):
        with pytest.raises(InputError, match=f"{source} do not fit dinov2.*{message}"):
            loaded(f"model=encoder model.pretrained={source}")


@pytest.mark.parametrize("model", ["timm", "encoder"])
def test_timm_weights_that_do_not_load_whole_are_refused(model):
    whole = timm.create_model("test_resnet").state_dict()
    overrides = f"model={model} model.architecture=test_resnet model.pretrained=w.safetensors"
    for tensors, message in [
        ({f"backbone.{name}": each for name, each in whole.items()}, "are missing"),
        ({name: each for name, each in whole.items() if name != "bn1.bias"}, "such as bn1.bias"),
        (whole | {"layer5.weight": torch.ones(1)}, "no place, such as layer5.weight"),
        (whole | {"bn1.bias": torch.ones(1)}, "size mismatch for bn1.bias"),
    ]:
        save_file(tensors, "w.safetensors")
        with pytest.raises(InputError, match=rf"w\.safetensors.*{message}"):
            loaded(overrides)
    save_file(whole, "w.safetensors")
    found = loaded(overrides).state_dict()
    name = "bn1.bias" if model == "timm" else "trunk.network.bn1.bias"
    torch.testing.assert_close(found[name], whole["bn1.bias"])


def test_a_site_passes_on_nothing_that_could_fetch_or_open_a_file():
    for config, message in [
        ({"architecture": "test_resnet", "checkpoint_path": "file"}, "checkpoint_path"),
        ({"architecture": "hf-hub:some/model"}, "timm has no model"),
        ({"model_type": "timm_wrapper"}, "not supported"),
    ]:
        with pytest.raises(InputError, match=message):
            Encoder(architecture="any", config=config)(3, 16, 2)
    config = SMALL_VIT | {"model_type": "vit", "attn_implementation": "some/kernel"}
    built = Encoder(architecture="any", config=config)(3, 16, 2)
    assert built.trunk.network.config._attn_implementation == "sdpa"


def test_the_centre_counts_most():
    weights = centre_weights(5).view(5, 5).numpy()
    assert weights.sum() == pytest.approx(1)
    assert weights[2, 2] / weights[2, 1] == pytest.approx(np.exp(0.2**2 / 2 / 0.18**2))


def test_dinov2_by_name_is_as_its_own_files_say(dinov2):
    built_in, inputs = hub.describe("facebook/dinov2-small", None)
    config, own = hub.describe("any", dinov2)
    assert own == inputs
    complete = transformers.AutoConfig.for_model(**built_in).to_dict()
    about = {"architectures", "torch_dtype", "transformers_version"}
    assert all(complete[key] == value for key, value in config.items() if key not in about)
    model = build_model(frugalfed.configure("experiment=medical dataset.size=28"), ("a", "b", "c"))
    saved = model.saved(model.start)
    published = load_file(dinov2 / "model.safetensors")
    name = "encoder.layer.3.attention.attention.query.weight"
    np.testing.assert_array_equal(saved.tensors[f"trunk.network.{name}"], published[name])
    assert saved.tensors["head.weight"].shape == (3, 6 * 384 + 768 + 2 * 384 + 192)
    assert saved.source.startswith(f"facebook/dinov2-small@{dinov2.name} and timm/convnext_tiny")
