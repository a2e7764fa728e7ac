import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import configured, network_for
from safetensors.numpy import load_file, save_file
from sites import cli

from frugalfed import InputError
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.description import Description, Guarantee
from frugalfed.nn.model import Model
from frugalfed.targets.answers import answers_of


def saved_model(description=None):
    model = Model.of(network_for(configured("dataset.size=8")), frozen=True)
    return model.saved(model.network.weights(), description)


def test_a_folder_keeps_one_encoder_and_export_gives_a_whole_file():
    guarantee = Guarantee(epsilon=8, delta=1e-5).excepting("the calibration")
    saved = saved_model(Description(guarantee=guarantee))
    for cycle in (1, 2):
        saved.keep(Path(f"models/{cycle}.safetensors"))
    assert set(load_file("models/2.safetensors")) == {"head.weight", "head.bias"}
    assert len(list(Path("models/encoders").iterdir())) == 1
    shown = cli("export", "models/2.safetensors", "--out", "whole.safetensors")
    assert "epsilon 8 and delta 1e-05 per patient. That does not cover the calibration." in shown
    shutil.rmtree("models/encoders")
    whole = SavedModel.read(Path("whole.safetensors"))
    assert (whole.sha256, whole.guarantee) == (saved.sha256, guarantee)
    with pytest.raises(InputError, match=r"only a model's head.*--format safetensors"):
        SavedModel.read(Path("models/2.safetensors"))


def test_an_encoder_with_one_other_number_is_not_taken():
    saved_model().keep(Path("models/1.safetensors"))
    (file,) = Path("models/encoders").iterdir()
    tensors = load_file(file)
    next(iter(tensors.values())).flat[0] += 1
    save_file(tensors, file)
    with pytest.raises(InputError, match="missing or damaged"):
        SavedModel.read(Path("models/1.safetensors"))


def test_a_calibration_of_format_2_still_chooses_the_class():
    saved = saved_model()
    blueprint = saved.blueprint.model_dump(exclude={"target": True, "preprocessing": {"decoder"}})
    decision = {
        "calibration": {"temperature": 2, "offsets": [0, 1, 0], "images": 50},
        "point": {"name": "2", "threshold": 0.3, "aim": "specificity", "target": 0.9, "images": 9},
    }
    metadata = {"blueprint": json.dumps(blueprint), "decision": json.dumps(decision)}
    save_file(saved.tensors, "old", metadata | {"frugalfed_format": "2"})
    old = SavedModel.read(Path("old"))
    # Calibrated, these are about 0.30, 0.58, 0.12; then 0.11, 0.67, 0.22; and 0.16, 0.42, 0.42.
    raw = np.float32([[0.6, 0.3, 0.1], [0.1, 0.5, 0.4], [0.11, 0.11, 0.78]])
    assert answers_of(raw, old.blueprint.classes, old.decision).chosen.tolist() == [1, 1, 2]
    assert old.blueprint.preprocessing.decoder == 2
