import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import tiny
from safetensors.numpy import load_file

import frugalfed

STILL = ["strategy=fedavg", "cycles=1", "rounds=0", "train.epochs=1", "train.lr=1e-12"]


@pytest.mark.parametrize("model", ["resnet18", "timm model.architecture=timm/resnet18.a1_in1k"])
@pytest.mark.parametrize("from_file", [False, True])
def test_a_run_starts_from_the_published_weights(published, model, from_file):
    source = shutil.copy(published, "my weights.safetensors") if from_file else "true"
    result = tiny(*STILL, f"model={model} dataset.channels=3", f"model.pretrained={source}")
    saved = result.run_dir / "model.safetensors"
    name = "layer1.0.conv1.weight"
    np.testing.assert_allclose(load_file(saved)[name], load_file(published)[name], atol=1e-6)
    assert b"my weights" not in saved.read_bytes()
    assert result.load_model().fc.out_features == 10


def test_sites_never_hear_of_the_file_and_a_damaged_one_is_named():
    Path("weights.safetensors").write_bytes(b"cut short")
    overrides = ["model=resnet18", "model.pretrained=weights.safetensors"]
    assert "weights" not in frugalfed.configure(*overrides).for_sites().model_dump_json()
    with pytest.raises(frugalfed.InputError, match=r"could not be read from .*weights\.safet"):
        tiny(*overrides)
