"""XLSX files, read in a time and memory that follow the cells that hold something.

openpyxl's worksheets make an object for each place up to the furthest formatted or merged cell.
So this uses the parser beneath them, which gives only the cells that a file lists.
"""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from frugalfed.core.errors import InputError

MAX_CELLS = 30_000_000  # counting the gaps between a row's cells, and what merged cells fill
PADDED_ROWS = 100  # enough to hold the header
CHUNK = 2**20
# Zip files too, each told by a part that it has.
OTHER_WORKBOOKS = {
    "content.xml": "an OpenDocument file (ODS)",
    "xl/workbook.bin": "a binary Excel file (XLSB)",
    "Index/Document.iwa": "an Apple Numbers file",
}
# One that is followed by a cell or row with no address must stay, since it gives that its place.
_EMPTY_CELLS = re.compile(rb'<c r="[^>]*+(?:(?<=/)>|></c>)(?=<c r=|</row>)')
_EMPTY_ROWS = re.compile(rb'<row r="[^>]*+(?:(?<=/)>|></row>)(?=<row r=)')

Cells = dict[int, dict[int, str]]  # by row, then by column
Lines = Iterator[tuple[int, list[str]]]  # each row's number, and its cells


def read_workbook(
    path: Path, content: bytes, max_bytes: int, max_rows: int, uncomputed: str
) -> list[tuple[str, Lines]]:
    """Each visible sheet's title and lines. Rows and columns that hold nothing are left out.

    `uncomputed` stands in a cell whose formula has no saved result.
    """
    try:
        _check_archive(path, content, max_bytes)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
            return [
                (sheet.title, _lines(path, _cells(path, sheet, max_rows, uncomputed)))
                for sheet in book.worksheets
                if sheet.sheet_state == "visible"
            ]
    except InputError:
        raise
    except Exception:  # openpyxl raises all kinds on files that are no workbook
        raise InputError(f"{path} is damaged, or is not XLSX. Save it as XLSX or CSV.") from None


def _check_archive(path: Path, content: bytes, max_bytes: int) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for part, kind in OTHER_WORKBOOKS.items():
            if part in archive.namelist():
                raise InputError(f"{path} is {kind}, which is not read. Save it as XLSX or CSV.")
        if sum(item.file_size for item in archive.infolist()) > max_bytes:
            raise InputError(f"{path} unpacks to over {max_bytes // 2**20} MB. Split it.")


class _Parser(WorkSheetParser):
    """Tells a formula that has no saved result from a blank."""

    uncomputed: str

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        is_blank = cell["value"] is None and cell["data_type"] == "n"
        if is_blank and element.find(FORMULA_TAG) is not None:
            cell["value"] = self.uncomputed
        return cell


def _cells(path: Path, sheet: Any, max_rows: int, uncomputed: str) -> Cells:
    with sheet._get_source() as source:
        xml = _without_blanks(path, source, max_rows)
    book = sheet.parent
    parser: Any = _Parser(
        xml,
        sheet._shared_strings,
        data_only=True,
        epoch=book.epoch,
        date_formats=book._date_formats,
        timedelta_formats=book._timedelta_formats,
    )
    parser.uncomputed = uncomputed
    cells: Cells = {}
    for number, row in parser.parse():
        parser.row_dimensions.clear()
        if filled := {cell["column"]: text for cell in row if (text := _text(cell["value"]))}:
            cells[number] = filled
    _fill_merged(path, cells, parser.merged_cells.mergeCell if parser.merged_cells else ())
    return cells


def _without_blanks(path: Path, source: IO[bytes], max_rows: int) -> IO[bytes]:
    """A sheet's XML, less most cells that are only formatted: millions are slow to parse."""
    kept = io.BytesIO()
    rows = 0
    while chunk := source.read(CHUNK):
        chunk = _EMPTY_ROWS.sub(b"", _EMPTY_CELLS.sub(b"", chunk))
        rows += chunk.count(b"</row>")
        if rows > max_rows + 1:
            raise InputError(f"{path} has over {max_rows:,} rows. Split it.")
        kept.write(chunk)
    kept.seek(0)
    return kept


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _fill_merged(path: Path, cells: Cells, ranges: Any) -> None:
    """A merged cell's value counts in its first column, in each row that holds anything."""
    numbers = sorted(cells)
    work = 0
    for merged in ranges:
        first, last = merged.min_col, merged.max_col
        value = cells.get(merged.min_row, {}).get(first)
        start, end = bisect_left(numbers, merged.min_row), bisect_right(numbers, merged.max_row)
        for number in numbers[start:end]:
            row = cells[number]
            work += 1 + len(row)
            for covered in [column for column in row if first <= column <= last]:
                del row[covered]
            if value is not None:
                row[first] = value
        if work > MAX_CELLS:
            raise _too_wide(path)


def _lines(path: Path, cells: Cells) -> Lines:
    used = sorted({column for row in cells.values() for column in row})
    places = {column: at for at, column in enumerate(used)}
    numbers = sorted(number for number, row in cells.items() if row)
    if sum(places[max(cells[number])] + 1 for number in numbers) > MAX_CELLS:
        raise _too_wide(path)
    for count, number in enumerate(numbers):
        row = cells.pop(number)
        # A header of the sheet's full width, so that a note beside the table is no extra cell.
        line = [""] * (len(used) if count < PADDED_ROWS else places[max(row)] + 1)
        for column, text in row.items():
            line[places[column]] = text
        yield number, line


def _too_wide(path: Path) -> InputError:
    return InputError(f"{path} has over {MAX_CELLS:,} cells. Remove columns that it can spare.")
