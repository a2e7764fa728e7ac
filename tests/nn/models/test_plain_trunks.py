import subprocess
import sys
from pathlib import Path

import pytest
import torch
from kit import configured, noise
from PIL import Image

from frugalfed.core.settings import Method
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.model import Model
from frugalfed.nn.models.plain_trunks import PlainTrunk, plain_trunk
from frugalfed.nn.network import Network
from frugalfed.nn.precision import computing_in

SMALL = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 8}
SMALL |= {"model_type": "dinov2"}


@pytest.mark.system
def test_plain_trunks_give_the_libraries_features_and_predict_imports_neither():
    inputs = configured("dataset.size=32 dataset.channels=3").dataset.preprocessing
    method = Method(
        name="encoder", architecture="any", config=SMALL, beside="convnext_tiny.fb_in22k"
    )
    theirs = Network(Blueprint(model=method, classes=("a", "b"), preprocessing=inputs))
    with torch.no_grad():  # or biases, norms and scales would hardly count
        for parameter in theirs.module.parameters():
            if parameter.ndim == 1:
                parameter.uniform_(-0.5, 1)
    model = Model.of(theirs, frozen=True)
    saved = model.saved(model.network.weights())
    ours = Network.restored(saved)
    assert isinstance(ours.module.trunk, PlainTrunk)
    assert isinstance(ours.module.beside, PlainTrunk)
    assert Model.of(ours, frozen=True).encoder.name == model.encoder.name
    images = ImageSet.on(ours.device, noise(6, 32).reshape(2, 3, 32, 32))
    for precision in ("float32", "bf16", "int8"):
        found = []
        for network in (ours, theirs):
            with computing_in(precision, network.module, network.device):
                found.append(network.score(images, features=True).features)
        torch.testing.assert_close(*found)

    saved.write(Path("model"))
    Image.fromarray(noise(1)[0, 0]).save("image.png")
    command = [sys.executable, "-X", "importtime", "-m", "frugalfed", "predict", "model"]
    done = subprocess.run(
        [*command, "image.png", "--out", "x.csv"], capture_output=True, check=True
    )
    imported = {line.split()[-1].partition(".")[0] for line in done.stderr.decode().splitlines()}
    slow = {"transformers", "timm", "torchvision", "flwr", "matplotlib", "scipy", "sklearn"}
    assert imported & (slow | {"torch"}) == {"torch"}


@pytest.mark.parametrize(
    "config",
    [
        SMALL | {"use_swiglu_ffn": True},
        SMALL | {"layer_norm_eps": 1e-5},
        SMALL | {"model_type": "dinov2_with_registers"},
        {"architecture": "convnext_tiny_hnf"},
        {"architecture": "convnext_tiny", "act_layer": "SiLU"},
    ],
)
def test_any_other_network_is_left_to_its_library(config):
    assert plain_trunk(config, 32) is None
