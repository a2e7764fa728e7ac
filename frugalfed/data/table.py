"""CSV and XLSX files as people save them, read into cells of text."""

import codecs
import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frugalfed.core.errors import InputError

MAX_BYTES = 500 * 2**20  # also once an XLSX file is unpacked
MAX_ROWS = 1_000_000
DELIMITERS = ",;\t|"
UNCOMPUTED = "\ue000formula"  # stands in a cell whose formula has no saved result
ZIP_MARK, OLD_EXCEL_MARK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# Zip files too, each told by a part that it has.
OTHER_WORKBOOKS = {
    "content.xml": "an OpenDocument file (ODS)",
    "xl/workbook.bin": "a binary Excel file (XLSB)",
    "Index/Document.iwa": "an Apple Numbers file",
}

Line = tuple[int, list[str]]  # a row's number, from 1, and its cells


@dataclass(frozen=True)
class Table:
    name: str  # the file, and the worksheet if there are several
    lines: Iterator[Line]


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 2**20} MB. Split it.")
    content = path.read_bytes()
    if content.startswith(OLD_EXCEL_MARK):
        raise InputError(f"{path} is an old or locked Excel file. Save it as plain XLSX or CSV.")
    return content


def as_text(path: Path, content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in content[:4]:
        encodings = ["utf-16-be" if content[0] == 0 else "utf-16-le"]
    else:
        encodings = ["utf-8", "cp1252"]
    for encoding in encodings:
        try:
            text = content.decode(encoding).lstrip("\ufeff").rstrip("\x1a\0")
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise InputError(f"{path} is not text in UTF-8, UTF-16 or cp1252. Save it as CSV or XLSX.")


def csv_readings(path: Path, text: str) -> Iterator[Table]:
    """The file under each delimiter in turn. The right one is that which shows a header."""
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS + 1:
        raise _too_long(path)
    for delimiter in DELIMITERS:
        yield Table(str(path), _csv_lines(path, text, delimiter))


def _csv_lines(path: Path, text: str, delimiter: str) -> Iterator[Line]:
    source = io.StringIO(re.sub(r"\r+\n", "\n", text), newline=None)
    reader, start = csv.reader(source, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path}, row {start}: a quote is never closed. Close it.") from None


def worksheets(path: Path, content: bytes) -> list[Table]:
    import openpyxl  # slow to import

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for part, kind in OTHER_WORKBOOKS.items():
                if part in archive.namelist():
                    raise InputError(
                        f"{path} is {kind}, which is not read. Save it as XLSX or CSV."
                    )
            if sum(item.file_size for item in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES // 2**20} MB. Split it.")
            parts = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
            # The fast reader shows neither merged cells nor formulas.
            plain = not any(re.search(rb"<(\w+:)?(mergeCell|f)\b", archive.read(n)) for n in parts)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=plain, data_only=True)
            formulas = None if plain else openpyxl.load_workbook(io.BytesIO(content))
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return [
                Table(
                    f"{path}, sheet {sheet.title}" if len(sheets) > 1 else str(path),
                    iter(_numbered(path, _values(sheet, formulas and formulas[sheet.title]))),
                )
                for sheet in sheets
            ]
    except InputError:
        raise
    except Exception:  # openpyxl raises all kinds on files that are no workbook
        raise InputError(f"{path} is damaged, or is not XLSX. Save it as XLSX or CSV.") from None


def _values(sheet: Any, formulas: Any) -> Iterable[Iterable[Any]]:
    if formulas is None:
        sheet.reset_dimensions()  # some programs write wrong ones
    else:
        for cell in (cell for row in formulas.iter_rows() for cell in row if cell.data_type == "f"):
            saved = sheet[cell.coordinate]
            if saved.value is None and saved.data_type == "n":
                saved.value = UNCOMPUTED
        for merged in list(sheet.merged_cells.ranges):
            value = merged.start_cell.value
            sheet.unmerge_cells(merged.coord)
            for row in range(merged.min_row, merged.max_row + 1):
                sheet.cell(row, merged.min_col, value)
    rows: Iterable[Iterable[Any]] = sheet.iter_rows(values_only=True)
    return rows


def _numbered(path: Path, rows: Iterable[Iterable[Any]]) -> list[Line]:
    lines = []
    for number, row in enumerate(rows, 1):
        if any(cells := [_cell_text(value) for value in row]):
            lines.append((number, cells))
        if len(lines) > MAX_ROWS + 1:
            raise _too_long(path)
    return lines


def _cell_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _too_long(path: Path) -> InputError:
    return InputError(f"{path} has over {MAX_ROWS:,} rows. Split it.")
