import io
import zipfile
from pathlib import Path

import openpyxl
import pytest

from frugalfed.core.errors import InputError
from frugalfed.data import table

SHEET = Path("sheet")
LABELS = [
    "a",
    "é",
    "µ",
    "Nævus",
    "±½°§",
    "ÀÉÎÕÜ",
    "“x” €",
    "\xa0a",
    "≤5 mm",
    "良性",
    "😀",
    "\u200ba",
]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_short_and_long_text_in_each_encoding(encoding):
    starts = ["image,label\n1,", "file;dx\r\n12;", "image,label,charset=koi8-r\n1,"]
    texts = [start + label + end for start in starts for label in LABELS for end in ("", "\n")]
    texts.append("image,label\r\n1,é\r\n\x1a")  # as DOS ended a file
    texts.append("image,label\n" + "1.png,a\n" * 30_000 + "2.png,é\n")
    for text in texts:
        saved = text.encode(encoding, "replace")
        assert table.as_text(SHEET, saved) == saved.decode(encoding).rstrip("\x1a")


@pytest.mark.parametrize(
    "content", [b"\x89PNG\r\n\x1a\n\0\0\x81", bytes(range(256)), b"a,b\n\0c,d\n"]
)
def test_what_is_no_text_is_refused(content):
    with pytest.raises(InputError, match="sheet is not text"):
        table.as_text(SHEET, content)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("x" * 200_000, "a cell has over 131,072 characters. Shorten it.$"),
        ('"' + "x\n" * 100_000 + '"', "a cell has over .* Shorten it, or close its quote"),
        ('"' + "x\n" * 100_000, "a quote is never closed"),
    ],
    ids=["long", "quoted", "open"],
)
def test_a_long_cell_is_told_from_an_open_quote(cell, message):
    with pytest.raises(InputError, match=f"sheet, row 2: {message}"):
        list(next(table.csv_readings(SHEET, f"image,label\n1.png,{cell}\n")).lines)


def lines_of(rows, merged=(), **cells):
    """`rows` is XML, since openpyxl itself takes minutes to write such sheets."""
    book = openpyxl.Workbook()
    book.active.append(["image", "label"])
    book.active.append([1, "a"])
    for place, value in cells.items():
        book.active[place] = value
    book.save(plain := io.BytesIO())
    ranges = "".join(f'<mergeCell ref="{each}"/>' for each in merged)
    end = f"{rows}</sheetData>" + (f"<mergeCells>{ranges}</mergeCells>" if merged else "")
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(edited := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"</sheetData>", end.encode()))
    (sheet,) = table.worksheets(SHEET, edited.getvalue())
    return list(sheet.lines)


def test_a_formatted_cell_in_the_last_row_and_column_costs_nothing():
    far = '<row r="1048576"><c r="XFD1048576" s="0"/></row>'
    assert lines_of(far, ["D1:E1"]) == [(1, ["image", "label"]), (2, ["1", "a"])]


def test_whole_merged_columns_fill_only_the_rows_that_hold_something():
    found = lines_of("", ["B2:B1048576", "C1:XFD1048576"], A9=2, B9="covered")
    assert found[1:] == [(2, ["1", "a"]), (9, ["2", "a"])]


def test_a_note_in_the_last_column_makes_no_row_wide():
    assert lines_of("", XFD2="note") == [(1, ["image", "label", ""]), (2, ["1", "a", "note"])]


def test_blank_cells_and_rows_still_place_those_that_have_no_address():
    rows = '<row r="3"/><row r="4"/><row><c r="A5" s="0"/><c><v>7</v></c></row>'
    assert lines_of(rows)[2:] == [(5, ["", "7"])]


def test_the_limit_on_a_workbooks_rows_counts_those_that_hold_something(monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 3)
    blank = "".join(f'<row r="{n}"><c r="A{n}" s="0"/></row>' for n in range(3, 20))
    assert len(lines_of(blank)) == 2
    with pytest.raises(InputError, match="over 3 rows"):
        lines_of("", A3=3, A4=4, A5=5)
