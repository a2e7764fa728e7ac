import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from sites import (
    check,
    cli,
    history,
    import_text,
    labels,
    make_site,
    put,
    read_csv,
    request,
    write_csv,
)

from frugalfed.data import table

PATHS = ["ward/007.png", "ward/é x.png", "other/8.png", "9.png"]
CLEAN = "image,label\nward/007.png,None\nward/é x.png,NA\nother/8.png,Nævus\n9.png,\n"
EXPECTED = {"ward/007.png": "None", "ward/é x.png": "NA", "other/8.png": "Nævus"}


@pytest.fixture
def site():
    make_site(PATHS, classes="None,NA,Nævus")


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "[draft] Ward 2, week 3\n,\n" + CLEAN.replace("\n", "\n\n , \n"),
        CLEAN.upper(),
        CLEAN.replace(",", " , ").replace("\n", "\u00a0\n "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace(".png", ""),
        CLEAN.replace("é", "e\u0301"),
        CLEAN + CLEAN,
        'Notes,Diagnosis,File name\n"two\nlines",None,7\n,NA,é x\n,Nævus,8.0\n',
        "image,label\nC:\\scans\\ward\\007.png,None\nsite-images/ward/é "
        "x.png,NA\n./other/8.png,Nævus",
    ],
)
def test_a_sheet_as_people_save_it(saved):
    import_text(saved)
    assert labels() == EXPECTED


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.mark.usefixtures("site")
def test_xlsx_with_a_title_numbers_and_merged_cells():
    book = workbook(
        ["Week 3"], [], [None, "Image", "Label"], [None, 7, "None"], [None, 8, "NA"], [None, 9]
    )
    book.active.merge_cells("C5:C6")
    book.create_sheet("Read me", 0).append(["Thanks"])
    book.save("sheet.xlsx")
    cli("site", "import", "site", "sheet.xlsx")
    assert labels() == {"ward/007.png": "None", "other/8.png": "NA", "9.png": "NA"}


@pytest.mark.usefixtures("site")
def test_a_formula_with_no_result_is_not_taken_for_a_blank():
    workbook(["image", "label"], ["9.png", "=C2"]).save("sheet.xlsx")
    assert "row 2: a formula has no saved result" in cli(
        "site", "import", "site", "sheet.xlsx", status=2
    )


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN + "9.png,Naevus",
            "sheet.csv, row 6: the label 'Naevus' is no class. Did you mean Nævus?",
        ),
        (CLEAN + "10.png,NA", "row 6: '10.png' matches no image"),
        (CLEAN + "elsewhere/9.png,NA", "matches no image"),
        (CLEAN + "ward/007.png,NA", "row 6: it labels ward/007.png differently from row 2"),
        (CLEAN + ",NA", "row 6: it names no image"),
        (CLEAN + "9.png,NA,None", "more cells than the header"),
        (
            'image,label,note\n9.png,NA,"open\nother/8.png,NA,\n',
            "row 2: a cell runs over several rows",
        ),
        ("9.png,NA\n", "no header"),
        ("", "no header"),
        ("image,class,diagnosis\n9.png,NA,NA", "--label-column"),
        ("image,verdict,patient\n9.png,NA,p1", "If it is verdict, say so with --label-column"),
        (b"\x89PNG\r\n\x1a\n\0\0\x81", "is not text"),
        (b"PK\x03\x04 cut short", "is damaged"),
        (b"\xd0\xcf\x11\xe0", "old or locked Excel"),
        ('[{"data": ', "not valid JSON"),
        ('[{"x": 1}, 3]', "task 2: it is no Label Studio task"),
    ],
)
def test_a_bad_sheet_imports_nothing_and_says_why(text, message):
    assert message in import_text(text, status=2)
    assert labels() == {}


def test_names_that_could_mean_several_images():
    make_site(["p1/001.png", "p2/001.png", "7.png", "007.png"])
    assert "several images: p1/001.png, p2/001.png" in import_text(
        "image,label\n001.png,a", status=2
    )
    assert "several images: 007.png, 7.png" in import_text("image,label\n7,a", status=2)
    import_text(
        "Scan,Verdict\n007,b\nP2\\001,c", "--image-column", "scan", "--label-column", "verdict"
    )
    assert labels() == {"007.png": "b", "p2/001.png": "c"}


def test_init_keeps_the_site_when_its_sheet_is_bad_and_check_names_the_rows():
    Path("labels.csv").write_text("image,label\n1.png,a\nlost.png,b\n")
    assert "row 3" in make_site(["1.png"], "--labels", "labels.csv", status=2)
    assert check()["labelled"] == 0
    make_site([], "--labels", "labels.csv", "--skip-bad-rows")
    assert check()["labelled"] == 1
    assert any("row 3: 'lost.png' matches no image" in each for each in check()["problems"])


@pytest.mark.usefixtures("site")
def test_the_limits(monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 3)
    assert "over 3 rows" in import_text(CLEAN, status=2)
    monkeypatch.setattr(table, "MAX_BYTES", 10)
    assert "Split it" in import_text("image,label\n", status=2)


TEN = [f"{index}.png" for index in range(10)]


@pytest.fixture
def exported():
    make_site([*TEN, "spare.png"])
    request(TEN, query="logo")
    cli("site", "export", "site", "--format", "csv", "--out", "ask.csv")
    return read_csv("ask.csv")


def test_ten_requests_of_which_seven_return_imported_twice(exported):
    assert all(Image.open(row["preview"]).mode == "L" for row in exported)
    write_csv("back.csv", [row | {"label": "b"} for row in exported[:7]] + exported[7:])
    assert "Imported 7 labels" in cli("site", "import", "site", "back.csv", "--by", "Reader 1")
    assert "Imported 0 labels" in cli("site", "import", "site", "back.csv")
    assert (check()["labelled"], check()["requested"]) == (7, 3)
    assert history() == [("b", "Reader 1", "back.csv", "logo")] * 7
    cli("site", "export", "site", "--out", "ask.csv")
    assert read_csv("ask.csv") == exported[7:]


@pytest.mark.usefixtures("exported")
def test_an_old_sheet_cannot_undo_a_correction_unless_it_settles():
    import_text("image,label\n0.png,a")
    import_text("image,label\n0.png,b")
    assert "b has replaced it" in import_text("image,label\n0.png,a")
    assert labels() == {"0.png": "b"}
    import_text("image,label\n0.png,a", "--settle")
    assert labels() == {"0.png": "a"}
    with (
        sqlite3.connect("site/labels.sqlite") as db,
        pytest.raises(sqlite3.Error, match="append only"),
    ):
        db.execute("DELETE FROM answers")


@pytest.mark.parametrize("columns", [("image", "label"), ("image", "label", "frugalfed_id")])
def test_an_answer_goes_to_the_image_that_was_exported(exported, columns):
    Path("site-images/0.png").rename("site-images/moved.png")
    put("site-images/0.png", "c", 99)
    write_csv("back.csv", [{name: (exported[0] | {"label": "a"})[name] for name in columns}])
    cli("site", "import", "site", "back.csv")
    assert labels() == {"moved.png": "a"}


def test_a_column_sorted_alone_is_caught(exported):
    write_csv("back.csv", [exported[0] | {"label": "a", "image": "1.png"}])
    assert "sorted alone" in cli("site", "import", "site", "back.csv", status=2)


def test_an_export_never_replaces_answers_or_other_files(exported):
    write_csv("ask.csv", [exported[0] | {"label": "a"}])
    Path("thesis.csv").write_text("chapter,pages\n")
    assert "not imported" in cli("site", "export", "site", "--out", "ask.csv", status=2)
    assert "no earlier export" in cli("site", "export", "site", "--out", "thesis.csv", status=2)
    assert read_csv("ask.csv")[0]["label"] == "a"


RISKY = ["=1+1.png", "@sum.png", "-x.png", "+y.png", "'=z.png"]


def test_a_csv_cell_is_never_a_formula_and_imports_again():
    make_site(RISKY, classes="+ve,-ve")
    request(RISKY)
    cli("site", "export", "site", "--out", "=ask.csv")
    rows = read_csv("=ask.csv")
    assert not any(cell.startswith(tuple("=@+-")) for row in rows for cell in row.values())
    write_csv("back.csv", [{"image": row["image"], "label": "'-ve"} for row in rows])
    cli("site", "import", "site", "back.csv")
    assert labels() == dict.fromkeys(RISKY, "-ve")


def test_an_xlsx_cell_is_never_a_formula_and_imports_again():
    make_site(RISKY, classes="=a,b")
    request(RISKY)
    cli("site", "export", "site", "--format", "xlsx", "--out", "ask.xlsx")
    book = openpyxl.load_workbook("ask.xlsx")
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert [cell.value for (cell,) in book["classes"]] == ["=a", "b", "cannot tell"]
    for row in range(2, 7):
        book["requests"].cell(row, 2, "b")
    book.save("ask.xlsx")
    cli("site", "import", "site", "ask.xlsx")
    assert labels() == dict.fromkeys(RISKY, "b")


KILLED_MIDWAY = """
import os, sys
from frugalfed.cli.main import main
from frugalfed.client.store import answers

record = answers.record

def record_then_die(db, answer):
    record(db, answer)
    if db.execute("SELECT count(*) FROM answers").fetchone()[0] == 6:
        os.kill(os.getpid(), 9)

answers.record = record_then_die
main(["site", "import", "site", "back.csv"])
"""


@pytest.mark.system
def test_kill_9_during_an_import_leaves_none_of_it(exported):
    import_text("image,label\nspare.png,c")
    write_csv("back.csv", [row | {"label": "b"} for row in exported])
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY]).returncode == -signal.SIGKILL
    assert Path("site/labels.sqlite-journal").exists()
    assert (labels(), check()["requested"]) == ({"spare.png": "c"}, 10)
    cli("site", "import", "site", "back.csv")
    assert check()["labelled"] == 11
