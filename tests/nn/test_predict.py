import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from kit import configured, network_for
from PIL import Image
from pydicom import examples
from sites import cli, read_csv
from torch import nn

from frugalfed import InputError
from frugalfed.data.images import decode, fit
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.familiar import Familiar, cut_from, histogram_of
from frugalfed.nn.model import Model
from frugalfed.nn.onnx_export import OPSET, to_onnx
from frugalfed.nn.onnx_resize import resizing_graph
from frugalfed.nn.predict import Predictor
from frugalfed.targets.decision import Calibration, Decision, OperatingPoint

DIM = np.random.default_rng(0).integers(40, 120, (60, 8, 8), np.uint8)
WHITE = np.full((8, 8), 255, np.uint8)


def linear(channels, size, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * size * size, classes))


def knowing_dim_images(factory=None):
    network = network_for(configured("dataset.size=8"), factory=factory)
    saved = Model(network).saved(network.weights())
    features = Predictor(saved, factory=factory).score(DIM[:, None]).features
    familiar = Familiar.of_moments(features.mean(axis=0), features.var(axis=0))
    cut = cut_from(histogram_of(familiar.distances(features)))
    decision = Decision(calibration=Calibration(temperature=2), mix=(1 / 3,) * 3)
    return replace(saved, familiar=familiar.model_copy(update={"cut": cut}), decision=decision)


def test_the_cut_is_a_quarter_above_the_99th_percentile():
    assert cut_from(histogram_of(np.linspace(0, 2, 1001))) == pytest.approx(1.25 * 1.98, rel=0.06)


def test_a_sheet_withholds_the_unfamiliar_and_names_the_model_and_dicom_files():
    saved = knowing_dim_images()
    saved.write(Path("model"))
    Path("images").mkdir()
    Image.fromarray(DIM[0]).save("images/dim.png")
    Image.fromarray(WHITE).save("images/white.png")
    Path("images/x.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    scan = examples.ct
    scan.save_as("images/scan.dcm")
    cli("predict", "model", "images", "--out", "even.csv")
    dim, dicom, white, unreadable = read_csv("even.csv")
    assert (dim["unfamiliar"], dim["SOPInstanceUID"]) == ("false", "")
    assert dim["label"] == max("012", key=dim.get)
    assert (white["unfamiliar"], white["label"]) == ("true", "")
    assert sum(float(white[name]) for name in "012") == pytest.approx(1, abs=1e-5)
    assert (unreadable["label"], unreadable["0"], unreadable["model"]) == ("", "", saved.name)
    assert dim["model"].startswith(saved.sha256[:12])
    for uid in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        assert dicom[uid] == scan.get(uid)

    mix = [f"{name}={1 if name == dim['label'] else 100}" for name in "012"]
    cli("predict", "model", "images/dim.png", "--out", "true.csv", "--class-mix", *mix)
    (rare,) = read_csv("true.csv")
    assert rare["label"] == dim["label"]
    assert float(rare["confidence"]) < 0.1
    assert "SOPInstanceUID" not in rare
    cli("export", "model", "--out", "true.safetensors", "--class-mix", *mix)
    assert rare["model"] == SavedModel.read(Path("true.safetensors")).name != saved.name


def test_an_array_is_one_image_or_several_or_is_refused():
    model = Predictor(knowing_dim_images())
    colour = np.stack([DIM[0]] * 3)
    one = model.predict(DIM[0]).probabilities
    for same in (colour[None], [colour], colour.transpose(1, 2, 0), DIM[:1]):
        np.testing.assert_allclose(model.predict(same).probabilities, one)
    assert model.predict(DIM[:5]).probabilities.shape == (5, 3)
    assert model.predict([]).labels == []
    with pytest.raises(InputError, match="one colour image or 3 grey ones"):
        model.predict(colour)


@pytest.mark.parametrize(("size", "channels"), [(224, 3), (28, 1), (300, 3)])
def test_onnx_resizes_to_the_very_pixels_that_predict_sees(size, channels):
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    graph = onnx.helper.make_model_gen_version(resizing_graph(size, channels), opset_imports=opsets)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for shape in [(150, 200), (224, 224), (450, 601), (1, 7)]:
        image = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
        Image.fromarray(image).save(file := io.BytesIO(), "PNG", compress_level=0)
        expected = fit(decode(Path("x"), file.getvalue(), size <= 256), size, channels)
        np.testing.assert_array_equal(session.run(None, {"image": image[None]})[0][0], expected)


@pytest.mark.system
def test_onnx_answers_as_predict_does_and_names_its_model():
    saved = knowing_dim_images(linear)
    images = np.concatenate([DIM, WHITE[None]])
    middle = np.median(Predictor(saved, factory=linear).predict(DIM).probabilities[:, 1])
    point = OperatingPoint(name="1", threshold=middle, aim="specificity", target=0.5, images=60)
    decision = saved.decision.with_point(point).for_mix([1, 2, 3])
    model = Predictor(replace(saved, decision=decision), factory=linear)
    expected = model.predict(images)
    exported = to_onnx(model)
    session = onnxruntime.InferenceSession(exported)
    probs, labels, unfamiliar = session.run(None, {"image": images[..., None].repeat(3, axis=3)})
    np.testing.assert_allclose(probs, expected.probabilities, atol=1e-6)
    assert labels.tolist() == [int(label or -1) for label in expected.labels]
    assert (labels == 1).sum() == 30
    assert np.flatnonzero(unfamiliar).tolist() == [60]
    assert json.loads(session.get_modelmeta().custom_metadata_map["model"]) == expected.model
    assert onnx.load_from_string(exported).ir_version == 8
