import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import frozen_cnn
from PIL import Image
from sites import cli, put, put_dicom, read_csv, write_csv
from sklearn.datasets import load_digits
from sklearn.metrics import accuracy_score, recall_score

import frugalfed

COUNT = 90


@pytest.fixture
def run():
    return frozen_cnn()[1].removeprefix("start_from=")


@pytest.fixture
def rows():
    """Digits in class folders, three to a patient."""
    digits, rows = load_digits(), []
    for at in range(COUNT):
        label = str(digits.target[at])
        (path := Path("images", label, f"{at}.png")).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((digits.images[at] * 15).astype(np.uint8)).save(path)
        rows.append({"image": f"{label}/{at}.png", "label": label, "patient": f"p{at // 3}"})
    return rows


def scores(*arguments):
    return json.loads(cli("evaluate", *arguments, "--json").splitlines()[-1])


def test_python_takes_paths_pictures_and_arrays_and_agrees_with_predict(run, rows):
    cli("predict", run, "images", "--out", "out.csv")
    model, written = frugalfed.load(run), read_csv("out.csv")
    paths = [f"images/{row['image']}" for row in written]
    expected = np.array([[float(row[name]) for name in model.classes] for row in written])
    pictures = [Image.open(path).copy() for path in paths]
    turned = pictures[0].rotate(90)
    turned.getexif()[0x0112] = 6  # as a camera held on its side saves it
    for given in (paths, map(Path, paths), pictures, np.stack(pictures)):
        found = model.predict(given)
        assert found.probabilities == pytest.approx(expected, abs=1e-5)
        assert found.labels == [row["label"] for row in written]
    for one in (paths[0], turned, np.array(pictures[0]), np.array(pictures[0].convert("RGB"))):
        assert model.predict(one).probabilities == pytest.approx(expected[:1], abs=1e-5)
    assert model.predict([]).probabilities.shape == (0, 10)
    for bad, said in (([np.zeros((8, 8))], "Case 0 is float64"), ("images", "holds 90 cases")):
        with pytest.raises(frugalfed.InputError, match=said):
            model.predict(bad)


def test_class_folders_and_a_sheet_give_the_same_scores_and_patients_widen_them(run, rows):
    truth = [row["label"] for row in rows]
    answers = frugalfed.load(run).predict(f"images/{row['image']}" for row in rows).labels
    shutil.copy("images/0/0.png", "images/0/copy.png")
    by_folders = scores(run, "images")
    assert by_folders["accuracy"] == accuracy_score(truth, answers)
    for row, answer in zip(rows, answers, strict=True):  # patients that are all right or all wrong
        row["patient"] += str(row["label"] == answer)
    others = [{"image": "elsewhere.png", "label": "0", "patient": "", "split": "train"}]
    write_csv("sheet.csv", [row | {"split": "Test"} for row in rows] + others)
    by_sheet = scores(run, "images", "--labels", "sheet.csv")
    assert by_sheet["evaluation"]["confusion"] == by_folders["evaluation"]["confusion"]
    assert by_sheet["evaluation"]["accuracy"]["low"] < by_folders["evaluation"]["accuracy"]["low"]
    assert by_sheet["patients"] == len({row["patient"] for row in rows})

    shown = cli("evaluate", run, "images", "--labels", "sheet.csv", "--out", "test.html")
    assert "Sensitivity at 90% specificity" in shown
    page = Path("test.html").read_text()
    assert "90 cases of the split test" in page
    assert f"Model {by_sheet['model']}, from cycle 1 of the run" in page
    assert "Evaluated on 20" in page
    assert Path("test_files/precision-recall-curves.svg").exists()
    aim = ("--class", "3", "--specificity", 0.9, "--out", "m")
    shown = cli("threshold", run, "images", "--labels", "sheet.csv", *aim, status=2)
    assert "test (90), train (1). Choose one with --split" in shown


def test_bad_input_is_named(run, rows):
    write_csv("sheet.csv", [rows[0], rows[1] | {"label": "one"}, rows[2] | {"image": "gone.png"}])
    shown = cli("evaluate", run, "images", "--labels", "sheet.csv", status=2)
    assert "row 3: the label 'one' is no class" in shown
    assert "row 4: 'gone.png' matches no image" in shown
    Path("images/1/broken.png").write_bytes(b"\x89PNG")
    assert "broken.png cannot be read" in cli("evaluate", run, "images")
    shutil.copy("images/0/0.png", "images/1/twin.png")
    assert "in another class" in cli("evaluate", run, "images", status=2)
    put("images/loose.png")
    assert "loose.png: it has no class" in cli("evaluate", run, "images", status=2)
    for at in range(4):
        put_dicom(f"scans/0/{at}.dcm", at, patient=f"p{at // 2}")
    assert scores(run, "scans")["patients"] == 2
    assert "at least 30" in cli("calibrate", run, "scans", "--out", "m", status=2)
    aim = ("--specificity", 0.9, "--out", "m")
    assert "0 of these cases are not 0" in cli(
        "threshold", run, "scans", "--class", 0, *aim, status=2
    )
    assert "no class x" in cli("threshold", run, "scans", "--class", "x", *aim, status=2)


def test_a_calibrated_operating_point_holds_in_predict_and_evaluate(run, rows):
    cli("calibrate", run, "images", "--out", "calibrated")
    aim = ("--class", "8", "--sensitivity", 0.85)
    assert "false alarms from" in cli("threshold", "calibrated", "images", *aim, "--out", "model")
    assert "exists" in cli("threshold", "calibrated", "images", *aim, "--out", "model", status=2)
    cli("predict", "model", "images", "--out", "out.csv")
    written = read_csv("out.csv")
    truth, answers = ([row[key][0] for row in written] for key in ("image", "label"))
    paths = [f"images/{row['image']}" for row in written]
    assert answers != frugalfed.load("calibrated").predict(paths).labels
    found = scores("model", "images")["evaluation"]["per_class"]["8"]["sensitivity"]["value"]
    assert found == recall_score(truth, answers, labels=["8"], average="macro") >= 0.85

    cli("predict", "model", "images", "--out", "sure.csv", "--abstain-below", 0.7)
    kept = [bool(row["label"]) for row in read_csv("sure.csv")]
    assert kept == [row["label"] == "8" or float(row["confidence"]) >= 0.7 for row in written]
    (line,) = (each for each in scores("model", "images")["abstention"] if each["below"] == 0.7)
    assert 0 < line["coverage"] == np.mean(kept) < 1
    assert line["accuracy"]["value"] == np.equal(truth, answers)[kept].mean()
