"""A site, a simulation and `evaluate` take the same files alike."""

from pathlib import Path

import pytest
from sites import cli, groups, labels, make_site, put, put_dicom

from frugalfed.data.intake import USED, Intake
from frugalfed.data.naming import Naming, classes_among

FILES = [f"{index}.png" for index in range(4)]


def taken(sheet=None, **options):
    return Intake(Path("site-images"), sheet and Path(sheet), **options).cases(USED)


def by_patient(found):
    files = {}
    for rows, patient in zip(found.rows, found.cases.patients, strict=True):
        files.setdefault(patient, []).extend(row.image for row in rows)
    return sorted(map(sorted, files.values()))


def both(text):
    """The labels and patients of a sheet, on which a site and a plain folder must agree."""
    Path("sheet.csv").write_text(text)
    make_site([], "--labels", "sheet.csv")
    found = taken("sheet.csv")
    given = {rows[0].image: rows[0].label for rows in found.rows}
    assert found.problems == []
    assert given == {path: label for path, label in labels().items() if label}
    assert by_patient(found) == [each for each in groups() if each[0] in given]
    return given, by_patient(found)


@pytest.fixture
def four():
    for index, name in enumerate(FILES):
        put(f"site-images/{name}", index=index)


def sheet_of(header, *cells):
    return "\n".join([header, *(f"{name},{row}" for name, row in zip(FILES, cells, strict=True))])


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize("heading", ["subject_id", "Participant", "MRN", "Patient No."])
def test_other_headings_name_the_patient(heading):
    _, patients = both(sheet_of(f"image,label,{heading}", "a,1", "a,01", "b,2", "b,2"))
    assert patients == [FILES[:2], FILES[2:]]


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize(
    "header", ["group,patient_id,lesion_id", "patient,group,x", "accession,subject,mrn"]
)
def test_the_best_column_that_is_filled_names_the_patient(header):
    cells = [f"a,{'NA' if header[0] == 'p' else n % 2},{n // 2},{n}" for n in range(4)]
    assert both(sheet_of(f"image,label,{header}", *cells))[1] == [FILES[:2], FILES[2:]]


@pytest.mark.usefixtures("four")
def test_cannot_tell_is_no_class_and_na_is_no_patient():
    given, patients = both(sheet_of("image,label,patient", "a,NA", "b,NA", "b,1", "Cannot tell,2"))
    assert set(given.values()) == {"a", "b"}
    assert patients == [[name] for name in FILES[:3]]


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize("cell", ["NA", "b.", "#N/A", "-"])
def test_a_placeholder_or_a_slip_is_a_bad_row_and_no_class(cell):
    Path("sheet.csv").write_text(sheet_of("image,label", "a", "b", "b", cell))
    (problem,) = taken("sheet.csv").problems
    assert f"row 5: the label {cell!r} is no class" in problem
    assert problem in make_site([], "--labels", "sheet.csv", classes="a,b", status=2)


@pytest.mark.parametrize(
    "names", [("+", "++", "-"), ("Mild", "None"), ("HER2", "HER2+", "HER2-"), ("1.5", "15")]
)
def test_classes_that_look_like_slips_stay(names):
    assert classes_among(names) == names


def test_with_no_patient_id_a_study_is_one_group():
    for index in range(6):
        patient = ["", "ANONYMOUS", f"p{index}"][index // 2]
        put_dicom(f"site-images/a/{index}", index, patient, StudyInstanceUID=f"1.{index // 2}")
    make_site([])
    assert groups() == by_patient(taken()) == [["a/0", "a/1"], ["a/2", "a/3"], ["a/4"], ["a/5"]]


@pytest.mark.parametrize(
    ("groups", "path", "patient"),
    [
        ("folder", "train/a/P1/x.png", "p1"),
        ("folder", "Test/b/P1/x.png", "p1"),
        ("folder", "a/P2/anything/below/x.png", "p2"),
        ("folder", "ward/Doe/visit2/2020-01-03/x.png", "ward/doe"),
        ("folder", "ward/17/x.png", "ward/17"),
        ("folder", "series3/x.png", "series3"),
        (r"(P\d+)", "a/P2/visit1/x.png", "p2"),
        (r"^[^/]+/([^/]+)/", "a/Doe/2/x.png", "doe"),
        (r"^(.+?)_", "ward_1/x.png", None),
    ],
)
def test_the_patient_may_be_above_the_images_folder(groups, path, patient):
    assert Naming(classes=("a", "b"), groups=groups).group_of(path) == patient


def test_a_sheet_of_patients_and_sides_labels_their_images():
    for index in range(4):
        put_dicom(f"site-images/{index}.dcm", index, "D1", ImageLaterality="LR"[index // 2])
    put("site-images/007/left.png", index=5)
    put("site-images/007/x_R.png", index=6)
    put("site-images/9.png", index=7)
    given, patients = both("patient_id,side,label\nD1,L,a\nd1,Right,b\n7,R,c\n7,L,a\n9,,b\n10,,")
    assert "".join(label for _, label in sorted(given.items())) == "aacabbb"
    assert list(map(len, patients)) == [4, 2, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient,label\np9,a", "row 2: no image is of the patient 'p9'"),
        ("patient,side,label\np1,L,a", "tells the side of p1/0.png"),
        ("patient,side,label\np1,up,a", "'up' is no side"),
        ("patient,label\np1,a\np1,b", "differently from row 2"),
        ("scan,patient,label\np1/0.png,p1,a", "--image-column"),
    ],
)
def test_a_sheet_of_patients_that_could_mislabel_is_refused(text, message):
    make_site(["p1/0.png", "p1/1.png"])
    Path("sheet.csv").write_text(text)
    assert message in cli("site", "import", "site", "sheet.csv", status=2)


def test_a_copy_in_another_format_counts_once():
    put("site-images/a/0.png")
    put("site-images/a/0.bmp")
    assert len(taken().cases) == 1
    put("site-images/b/0.bmp")
    assert "in another class" in taken().problems[0]
