"""Models of findings and of cases, in the commands, in Python and in ONNX."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from kit import configured
from PIL import Image
from sites import cli, read_csv, write_csv
from volume_files import phantom, write_enhanced, write_nifti, write_series

import frugalfed
from frugalfed import InputError
from frugalfed.data.cases import Form
from frugalfed.data.frames import CaseFrames
from frugalfed.data.images import fit
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.explain import heat_maps
from frugalfed.nn.familiar import Familiar
from frugalfed.nn.model import Model
from frugalfed.nn.network import Network
from frugalfed.targets.decision import Decision, OperatingPoint
from frugalfed.targets.labels import Findings

NAMES = ("a", "b", "c")
EYES = Form(findings=True, parts=("left", "right"))
NOISE = np.random.default_rng(0).integers(256, size=(8, 20, 24), dtype=np.uint8)


def untrained(form=Form(), frozen=True, **parts):  # noqa: B008
    """Writes the file `model`. Its large weights make each frame count."""
    blueprint = Blueprint.of(configured("model=cnn3 dataset.size=16"), NAMES, form)
    whole = Network(blueprint)
    model = Model.of(whole, frozen)
    head = model.network.head
    with torch.no_grad():
        head.weight.mul_(40)
        usual = whole.case_features([CaseFrames.of_image(fit(Image.fromarray(NOISE[0]), 16, 1))])
        head.bias -= head(usual)[0] + 1e-3
    replace(model.saved(model.network.weights()), **parts).write(Path("model"))
    return frugalfed.load("model")


def put(*paths):
    for path, image in zip(paths, NOISE, strict=False):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


def predicted(*arguments):
    shown = cli("predict", "model", *arguments, "--out", "out.csv")
    return read_csv("out.csv"), shown


def probabilities(row):
    return [float(row[name]) for name in NAMES]


def test_a_volume_is_one_case_in_any_format():
    model = untrained()
    write_series("in/series", phantom())
    write_enhanced("in/whole.dcm", phantom(), series="1.2.4")
    write_nifti("in/volume.nii.gz", phantom())
    write_nifti("in/other.nii.gz", phantom(organ=-60))
    (other, series, *same), _ = predicted("in")
    assert [row["case"] for row in (series, *same)] == ["series", "volume.nii.gz", "whole.dcm"]
    assert (series["SeriesInstanceUID"], series["SOPInstanceUID"]) == ("1.2.3", "")
    from_python = model.predict(["in/series", "in/whole.dcm"]).probabilities
    for found in (*map(probabilities, same), *from_python):
        assert found == pytest.approx(probabilities(series), abs=1e-5)
    assert probabilities(other) != pytest.approx(probabilities(series), abs=1e-3)
    assert len(predicted("in/series", "--cases", "file")[0]) == 6
    with pytest.raises(InputError, match="holds 4 cases"):
        model.predict("in")


@pytest.mark.parametrize("frozen", [True, False])
def test_a_model_of_slices_goes_on_predicting_slices(frozen):
    untrained(Form(cases="file" if frozen else None), frozen)
    write_series("in", phantom())
    rows, _ = predicted("in")
    assert [row["image"] for row in rows] == [f"IM{at:04}" for at in range(6)]
    assert "case" not in rows[0]


def test_a_network_that_is_not_frozen_pools_nothing():
    untrained(frozen=False)
    write_nifti("in/volume.nii", phantom())
    (row,), shown = predicted("in")
    assert row["label"] == ""
    assert "6 frames, and this model takes one image at a time" in shown
    joined = cli("predict", "model", "in", "--cases", "study", "--out", "out.csv", status=2)
    assert "experiment=medical" in joined


def test_parts_keep_their_places_and_what_is_amiss_is_said():
    model = untrained(EYES)
    put("in/7_left.png", "in/7_right.png", "in/8_left.png", "in/x.png", "in/y.png")
    sheet = [{"image": f"{at}.png", "case": "p9", "part": n} for at, n in ("xL", ("y", "Right"))]
    write_csv("cases.csv", sheet)
    (both, lone, odd), shown = predicted("in", "--sheet", "cases.csv")
    assert (both["case"], both["parts"], lone["parts"]) == ("7", "left|right", "left")
    assert odd["case"] == "p9"
    assert "8_left.png: it lacks the part right" in shown
    assert "p9: the model knows the parts left, right, and x.png is named" in shown

    given = {"Right": NOISE[1], "left": "in/7_left.png"}
    swapped = {"left": NOISE[1], "right": NOISE[0]}
    same, other = model.predict([given, swapped]).probabilities
    assert same == pytest.approx(probabilities(both), abs=1e-5)
    assert other != pytest.approx(same, abs=1e-3)
    with pytest.warns(UserWarning, match="lacks the part right"):
        (found,) = model.predict({"left": NOISE[2]}).probabilities
    assert found == pytest.approx(probabilities(lone), abs=1e-5)
    with pytest.raises(InputError, match="no part lft"):
        model.predict({"lft": NOISE[0]})


def test_a_label_has_the_findings_that_reach_their_thresholds():
    untrained(Form(findings=True), decision=Decision.of_balanced_findings([0.1, 0.2, 0.3]))
    put(*(f"in/{at}.png" for at in range(8)))
    rows, shown = predicted("in", "--class-mix", "a=1%")
    assert "its threshold: a 0.01, b 0.2, c 0.3" in shown
    for row in rows:
        reached = np.greater_equal(probabilities(row), [0.01, 0.2, 0.3]).astype(int)
        assert row["label"] == str(Findings.from_row(reached, NAMES))
    assert len({row["label"] for row in rows}) > 1


def test_the_map_of_a_case_adds_up_to_its_findings_logit():
    model = untrained(EYES)
    case = model.frames({"left": write_nifti("x.nii", phantom(3)), "right": NOISE[0]})
    (heat,) = heat_maps(model, case, "b")
    logit = torch.tensor(model.score_cases([case]).raw[0, 1]).logit().item()
    assert heat.mapped + heat.unmapped == pytest.approx(logit, abs=1e-3)
    head = model.network.head
    weights, bias = head.weight[1].detach(), head.bias[1].item()
    contrasts = weights[model.network.pooling.frame_width :]
    assert heat.unmapped == pytest.approx(
        bias * float(contrasts.norm() / weights.norm()) ** 2, abs=1e-3
    )
    assert heat.values.shape == (32, 32)

    put("in/7_left.png", "in/7_right.png")
    cli("explain", "model", "in", "--out", "maps")
    rows = read_csv("maps/heat-maps.csv")
    assert "|".join(row["class"] for row in rows) == predicted("in")[0][0]["label"]
    assert Image.open(Path("maps", rows[0]["heat_map"])).size == (448, 224)


@pytest.mark.system
@pytest.mark.filterwarnings("ignore:.*lacks the part left")
@pytest.mark.parametrize("form", [EYES, Form()])
def test_onnx_takes_a_cases_frames_and_answers_as_predict_does(form):
    cases = [
        {"left": write_nifti("x.nii", phantom()), "right": NOISE[0]},
        {"left": NOISE[1], "right": NOISE[2]},
        {"right": NOISE[3]},
        {"left": np.full((9, 9), 255, np.uint8), "right": np.zeros((9, 9), np.uint8)},
    ]
    model = untrained(form)
    frames = [model.frames(case) for case in cases]
    scored = model.score_cases(frames)
    familiar = Familiar.of_moments(scored.features[:3].mean(axis=0), 1)
    cut = np.sort(familiar.distances(scored.features))[-2:].mean()
    decision = Decision()
    if form.findings:
        decision = Decision.of_balanced_findings([0.1, 0.5, 0.3], (1, 2, 3))
        point = OperatingPoint(name="b", threshold=0.4, aim="sensitivity", target=0.9, images=9)
        decision = decision.with_finding_point(point)
    model = untrained(form, familiar=familiar.model_copy(update={"cut": cut}), decision=decision)
    expected = model.predict(cases)
    assert expected.unfamiliar.sum() == 1

    cli("export", "model", "--out", "model.onnx", *([] if form.parts else ["--per", "case"]))
    session = onnxruntime.InferenceSession("model.onnx")
    parts = json.loads(session.get_modelmeta().custom_metadata_map.get("parts", "[]"))
    for case, probs, label in zip(frames, expected.probabilities, expected.labels, strict=True):
        given = {"image": np.moveaxis(case.pixels, 1, -1).repeat(3, axis=3)}
        if parts:
            given["part"] = np.array([parts.index(name) for name in case.parts])
        (found,), (answer,), _ = session.run(None, given)
        assert found == pytest.approx(probs, abs=1e-5)
        if label is None:
            assert np.all(answer == -1)
        else:
            assert label == (str(Findings.from_row(answer, NAMES)) if parts else NAMES[answer])
