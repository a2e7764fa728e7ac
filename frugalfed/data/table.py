"""CSV and XLSX files as people save them, read into cells of text."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import chardet

from frugalfed.core.errors import InputError

MAX_BYTES = 500 * 2**20  # also once an XLSX file is unpacked
MAX_ROWS = 1_000_000
DELIMITERS = ",;\t|"
UNCOMPUTED = "\ue000formula"  # stands in a cell whose formula has no saved result
ZIP_MARK, OLD_EXCEL_MARK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_OPEN_QUOTE = "a quote is never closed. Close it"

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
    body = content.rstrip(b"\x1a")  # without the mark that DOS put at a file's end
    found = chardet.detect(body, include_encodings=ENCODINGS, max_bytes=len(body) + 1)
    with suppress(UnicodeDecodeError):
        text = content.decode(found["encoding"] or "utf-8").lstrip("\ufeff").rstrip("\x1a\0")
        if "\0" not in text:
            return text
    raise InputError(f"{path} is not text in UTF-8, UTF-16 or cp1252. Save it as CSV or XLSX.")


def csv_readings(path: Path, text: str) -> Iterator[Table]:
    """The file under each delimiter in turn. The right one is that which shows a header."""
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS + 1:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows. Split it.")
    for delimiter in DELIMITERS:
        yield Table(str(path), _csv_lines(path, text, delimiter))


def _csv_lines(path: Path, text: str, delimiter: str) -> Iterator[Line]:
    # From the first of a run of them only, or a long run would be searched again from each.
    source = io.StringIO(re.sub(r"(?<!\r)\r+\n", "\n", text), newline=None)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error:  # a cell has passed the reader's limit
        problem = f"a cell has over {csv.field_size_limit():,} characters. Shorten it"
        if reader.line_num > start:
            closes = '"' in source.read()
            problem = f"{problem}, or close its quote" if closes else _OPEN_QUOTE
        raise InputError(f"{path}, row {start}: {problem}.") from None


def worksheets(path: Path, content: bytes) -> list[Table]:
    """A workbook's visible sheets."""
    from frugalfed.data.workbook import read_workbook  # openpyxl is slow to import

    sheets = read_workbook(path, content, MAX_BYTES, MAX_ROWS, UNCOMPUTED)
    return [
        Table(f"{path}, sheet {title}" if len(sheets) > 1 else str(path), lines)
        for title, lines in sheets
    ]
