"""Data sets of cases and of findings: from folders, sheets and arrays."""

from pathlib import Path

import numpy as np
import pytest
from kit import noise
from PIL import Image
from volume_files import phantom, write_nifti, write_series

import frugalfed
from frugalfed import Dataset, InputError
from frugalfed.data.cases import Form
from frugalfed.data.dataset import load_dataset
from frugalfed.data.intake import USED, Intake

IMAGES = noise(20)[:, 0]
EYES = [f"{n}_{eye}.png" for n in range(10) for eye in ("left", "right")]


def loaded(overrides="", given=None):
    settings = frugalfed.configure(f"dataset.size=8 dataset.frames=4 {overrides}")
    return load_dataset(settings.dataset, 0, given)


def sheet(header, rows):
    Path("set/labels.csv").write_text("\n".join([header, *rows]))
    return "dataset.labels=set/labels.csv"


def taken(**options):
    return Intake(Path("set"), Path("set/labels.csv"), **options).cases(USED)


def labels_by_name(found):
    return {case.name: rows[0].label for case, rows in zip(found.shown, found.rows, strict=True)}


@pytest.fixture
def eyes():
    Path("set").mkdir()
    for name, image in zip(EYES, IMAGES, strict=True):
        Image.fromarray(image).save(f"set/{name}")


@pytest.fixture
def series():
    """Six patients, whose first slices are equal."""
    for n in range(6):
        volume = phantom(organ=n)
        volume[0] = phantom()[0]
        write_series(f"set/{'ab'[n % 2]}/p{n}", volume, series=f"2.{n}", PatientID=f"p{n}")


@pytest.mark.usefixtures("series")
def test_class_folders_of_series():
    write_series("set/a/p0", phantom()[:1], series="2", first=9, SeriesDescription="Topogram")
    data = loaded("dataset=folder dataset.path=set")
    assert (data.classes, len(data.train), len(data.test)) == (("a", "b"), 4, 2)
    assert data.train.offsets.tolist() == [0, 4, 8, 12, 16]
    found = Intake(Path("set")).cases(USED)
    assert len(set(found.cases.patients)) == 6
    assert found.notes == [
        "a/p0/IM0009 is left out: it is a scout. To use it, make each file a case."
    ]


@pytest.mark.usefixtures("series")
@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("image", "p{n}/IM0002"),
        ("image", "p{n}"),
        ("case", "p{n}"),
        ("patient", "p{n}"),
        ("case", "2.{n}"),
    ],
)
def test_a_sheet_labels_a_series_by_one_slice_its_folder_its_patient_or_its_uid(heading, cell):
    sheet(f"{heading},label", [f"{cell.format(n=n)},{'xy'[n // 3]}" for n in range(6)])
    found = taken()
    given = {rows[0].image.split("/")[1]: rows[0].label for rows in found.rows}
    assert given == {f"p{n}": "xy"[n // 3] for n in range(6)}
    assert ([case.frames for case in found.shown], found.problems, found.notes) == ([6] * 6, [], [])


@pytest.mark.usefixtures("series")
def test_slices_with_labels_of_their_own_need_the_rule_file():
    sheet("image,label", ["p0/IM0001,x", "p0/IM0002,y"])
    (problem,) = taken().problems
    assert "in another class" in problem
    assert "dataset.cases=file" in problem
    assert [case.frames for case in taken(cases="file").shown] == [1, 1]


@pytest.mark.usefixtures("series")
def test_a_series_exported_twice_counts_once():
    volume = phantom(organ=0)
    volume[0] = phantom()[0]
    write_series("set/a/again", volume, series="9", PatientID="other")
    found = Intake(Path("set")).cases(USED)
    assert len(found.cases) == 6
    assert "copies of an image are left out (1," in found.notes[0]


def test_phases_keep_their_names():
    rows = []
    for n in range(6):
        for phase, organ in (("ED", n), ("ES", 50 + n)):
            write_nifti(f"set/p{n}_{phase}.nii.gz", phantom(organ=organ))
            rows.append(f"p{n}_{phase}.nii.gz,c{n},{'ab'[n % 2]}")
    data = loaded(sheet("image,case,label", rows))
    assert data.form == Form(parts=("ed", "es"))
    assert data.test.frames.case(0).parts == ("ed",) * 4 + ("es",) * 4


@pytest.mark.usefixtures("eyes")
def test_findings_need_their_setting():
    labels = sheet(
        "image,label", [f"{name},{('x|y', 'none')[n % 2]}" for n, name in enumerate(EYES)]
    )
    with pytest.raises(InputError, match=r"dataset\.findings=true"):
        loaded(labels)
    data = loaded(f"{labels} dataset.findings=true")
    assert (data.classes, data.form) == (("x", "y"), Form(findings=True))
    assert np.unique(data.train.labels, axis=0).tolist() == [[0, 0], [1, 1]]


@pytest.mark.usefixtures("eyes")
def test_a_case_has_the_findings_of_all_its_parts():
    sheet("image,label", ["0_left,x", "0_right,y|?z", "1_left,z", "1_right,", "2_left,none"])
    found = taken(findings=True, cases=r"^(\d+)_")
    assert labels_by_name(found) == {"0": "x|y|?z", "1": "z", "2": "none"}
    assert [case.frames for case in found.shown] == [2, 2, 2]
    assert sorted(found.cases.labels.tolist()) == [[0, 0, 0], [0, 0, 1], [1, 1, -1]]


@pytest.mark.usefixtures("eyes")
def test_the_parts_of_a_case_are_one_patient_and_agree():
    sheet(
        "image,case,label,patient", ["0_left,1,x,p", "0_right,1,x,q", "1_left,2,x,", "1_right,2,y,"]
    )
    first, second = taken().problems
    assert "row 3: it is in one case with set/labels.csv, row 2, but of another patient" in first
    assert "row 5: it is in one case with set/labels.csv, row 4, but in another class" in second


@pytest.mark.usefixtures("eyes")
def test_the_majority_of_an_images_readers_stands():
    rows = ["0_left,x,a", "0_left,y,b", "0_left,y,c", "1_left,x,a", "1_left,y,b"]
    sheet("image,label,annotator", rows)
    found = taken()
    assert (labels_by_name(found), found.problems) == ({"0_left.png": "y"}, [])
    assert "readers are evenly split are left out (1," in found.notes[0]


def test_folders_of_findings():
    for folder, at in (("x", 0), ("y", 0), ("x|y", 1), ("y", 2), ("No Finding", 3)):
        Path("set", folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[at]).save(f"set/{folder}/{at}.png")
    found = Intake(Path("set"), findings=True).cases(USED)
    assert sorted(labels_by_name(found).values()) == ["none", "x|y", "x|y", "y"]
    assert "dataset.findings=true" in Intake(Path("set")).cases(USED).problems[0]


def test_findings_as_marks_or_as_names():
    given = {"test_images": IMAGES[:3], "classes": ["x", "y"]}
    marks = [[1, 0], [0, 0], [1, -1]]
    for labels in (marks, np.array(marks, float), [["x"], [], {"x", "?y"}]):
        data = Dataset.from_arrays(IMAGES[:3], labels, test_labels=labels, **given)
        assert (data.train.labels.tolist(), data.form.findings) == (marks, True)
    assert Dataset.from_arrays(IMAGES, [["b"], ["a", "b"]] * 10).classes == ("a", "b")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([[1, 0], [2, 0]], r"labels\[1, 0\] is 2"),
        ([[1, 0, 0], [0, 0, 1]], "a column for each"),
        ([["x"], ["z"]], r"labels\[1\] has 'z'"),
        ([[1], [0, 1]], "differ in length"),
    ],
)
def test_wrong_findings_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(IMAGES[:2], labels, classes=["x", "y"])


def test_arrays_of_volumes_and_of_parts():
    labels = [0, 1] * 3
    volumes = Dataset.from_arrays([IMAGES[: 5 + n] for n in range(6)], labels)
    assert np.diff(loaded(given=volumes).train.offsets).tolist() == [4] * 4
    parts = Dataset.from_arrays([{"ED": IMAGES[:9], "ES": IMAGES[n]} for n in range(6)], labels)
    data = loaded(given=parts)
    assert (data.parts, data.test.frames.case(1).parts) == (("ed", "es"), ("ed",) * 4 + ("es",))
