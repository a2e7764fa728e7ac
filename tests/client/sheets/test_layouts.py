"""Sheets whose labels are in no column of that name, and names as spreadsheets leave them."""

import zipfile
from pathlib import Path

import openpyxl
import pytest
from sites import cli, import_text, labels, make_site

from frugalfed.data import names, sheet, table
from frugalfed.data.names import Names
from frugalfed.data.naming import Naming
from frugalfed.data.sheet_layout import Reading
from frugalfed.data.text import as_number, numbers

ONE_HOT = "image,a,b,c\n1,1.0,0.0,0.0\n2,0.0,1.0,0.0\n3,,,\n"


@pytest.fixture
def site():
    make_site(["1.png", "2.png", "3.png"], "--alias", "MEL=a")


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize(
    "saved",
    [
        ONE_HOT,
        ONE_HOT.replace(",", ";").replace(".", ","),
        ONE_HOT.replace("1.0", "TRUE").replace("0.0", "FALSE"),
        ONE_HOT.replace("1.0", "x").replace("0.0", ""),
        ONE_HOT.replace(".0", ".000000000000000000e+00"),
        ONE_HOT.replace(",a,", ",MEL,"),
        "Image,week 3\n" + ONE_HOT + ONE_HOT,
        "smoker,patient,image,age,B,A,UNK\n1,p1,1,61,0,1,0\n0,p2,2,1,1,0,0\n",
    ],
)
def test_a_one_hot_sheet(saved):
    import_text(saved)
    assert labels() == {"1.png": "a", "2.png": "b"}


@pytest.mark.usefixtures("site")
def test_a_one_hot_workbook():
    book = openpyxl.Workbook()
    for row in (["image", "a", "b"], [1, True, False], [2, 0, 1.0]):
        book.active.append(row)
    book.save("sheet.xlsx")
    cli("site", "import", "site", "sheet.xlsx")
    assert labels() == {"1.png": "a", "2.png": "b"}


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE_HOT + "3,1,1,0", "row 5: it has a 1 under a and b"),
        (ONE_HOT + "3,0,0,0", "row 5: no class has a 1"),
        (ONE_HOT + "3,0.7,0.3,0", "row 5: the column a has '0.7'"),
        (ONE_HOT + "3,-1,1,0", "row 5: the column a has '-1'"),
        ("image,a,b,DF\n1,1,0,0\n2,0,0,1", "row 3: the label 'DF' is no class"),
        ("image,x,y\n1,1,0\n2,0,1", "row 2: the label 'x' is no class"),
    ],
)
def test_a_bad_one_hot_row_is_named(text, message):
    assert message in import_text(text, status=2)
    assert labels() == {}


@pytest.mark.usefixtures("site")
def test_a_sheet_of_groups_with_other_columns_of_0_and_1_gives_no_labels():
    import_text("image,patient,male,female\n1,p,1,0\n2,q,0,1", "--group-column", "patient")
    assert labels() == {}


def rows(text, **columns):
    return sheet.rows_of(
        table.csv_readings(Path("s.csv"), text), Reading(Naming(), columns), first_only=True
    )


def test_one_hot_needs_no_class_list():
    assert [row.label for row in rows(ONE_HOT)] == ["a", "b", ""]


def test_a_patient_column_beats_a_group_column_unless_that_is_chosen():
    text = "image,label,group,Patient ID\n1,a,control,p1"
    (row,) = rows(text)
    assert row.group == "p1"
    assert "Patient ID is taken as the patient, and not group" in row.note
    assert [(row.group, row.note) for row in rows(text, group="group")] == [("control", "")]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *((text, ["7"]) for text in ("007", "+7", "7.0", "7,00", "'007", "7.00e+00")),
        *(
            (text, ["-1"])
            for text in ("-1", "-1.0", "\u22121", "- 1", "-01", "(1)", "1-", "-1e+00")
        ),
        *((text, ["0.5"]) for text in ("0.50", "0,5", ".5", "0.500", "5e-01")),
        *((text, ["1234567"]) for text in ("1,234,567", "1 234 567", "1.234.567,00", "1'234'567")),
        ("-0.0", ["0"]),
        ("1,000", ["1", "1000"]),
        ("1.234", ["1.234", "1234"]),
        *((text, []) for text in ("4.10001e+11", "1+", "1.2.3", "12,34,5", "", "-", ".", "nan")),
    ],
)
def test_numbers_as_spreadsheets_write_them(text, meant):
    assert numbers(text) == meant


def test_a_stored_group_keeps_its_form():
    cells = ("007", "7,0", "-7.0", "1.10", "123 456", "1,000")
    assert [as_number(cell) for cell in cells] == ["7", "7", "-7", None, None, None]


def found(cell, *paths):
    return Names(Path("/srv/scans"), paths).find(cell)


def test_an_id_with_a_thousands_mark_is_not_taken_for_a_smaller_one():
    assert found("1,000", "1.png", "1000.png") == ["1.png", "1000.png"]
    assert found("1,001", "1.png", "1001.png") == ["1001.png"]
    assert found("4.10001E+11", "410001000000.png", "410001234567.png") == []


@pytest.mark.parametrize(
    ("cell", "paths", "meant"),
    [
        ("1.dcm", ["1.png", "2.png"], ["1.png"]),
        ("P1\\IM1.DCM", ["p1/IM1", "p2/IM1"], ["p1/IM1"]),
        ("7.jpg", ["007.png"], ["007.png"]),
        ("1.dcm", ["1.dcm.png"], ["1.dcm.png"]),
        ("1.nii.gz", ["1.png"], ["1.png"]),
        ("1.JPG", ["1.jpg", "1.png"], ["1.jpg"]),
        ("1.dcm", ["1.jpg", "1.png"], ["1.jpg", "1.png"]),
        ("eye.left", ["eye.png"], []),
        ("other/1.dcm", ["ward/1.png"], []),
    ],
)
def test_another_extension_than_the_files(cell, paths, meant):
    assert found(cell, *paths) == meant


@pytest.mark.usefixtures("site")
def test_a_cell_that_a_database_wrapped_as_text():
    import_text('image,label\n="001",="a"')
    assert labels() == {"1.png": "a"}


@pytest.mark.parametrize(
    "cell", ["P{}\\scan\\img", "D:/old/p{}/scan/img.dcm", "scans/p{}/scan/img"]
)
def test_files_that_share_a_name_and_a_folder_are_not_compared_one_by_one(cell, monkeypatch):
    split, calls = names._parts, []
    monkeypatch.setattr(names, "_parts", lambda path: calls.append(path) or split(path))
    paths = [f"p{number}/scan/img.png" for number in range(300)]
    known = Names(Path("/srv/scans"), paths)
    assert [known.find(cell.format(number)) for number in range(300)] == [[p] for p in paths]
    assert len(calls) < 3 * len(paths)


@pytest.mark.usefixtures("site")
def test_an_ods_file_is_refused_as_what_it_is():
    with zipfile.ZipFile("sheet.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("content.xml", "<document-content/>")
    shown = cli("site", "import", "site", "sheet.ods", status=2)
    assert "(ODS), which is not read. Save it as XLSX or CSV" in shown


def test_classes_that_are_signed_numbers():
    make_site(["1.png", "2.png", "3.png", "4.png"], classes="+1,-1,1.5,1+")
    import_text("image;label\n1;1\n2;\u22121,0\n3;1,50\n4;1+")
    assert labels() == {"1.png": "+1", "2.png": "-1", "3.png": "1.5", "4.png": "1+"}
