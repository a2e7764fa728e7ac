"""Writing CSV files whose cells a spreadsheet shows as text, never runs as formulas."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from frugalfed.core.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip(" '").startswith(FORMULA_STARTS) else cell


def without_guard(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell) != cell else cell


def write_csv(path: Path, rows: Iterable[Sequence[str]], numbers: bool = False) -> None:
    """With `numbers`, a negative number or a lone dash is left as it is."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [
            cell if numbers and re.fullmatch(r"-([\d.]*|inf)", cell) else as_text(cell)
            for cell in row
        ]
        for row in rows
    )
    text = buffer.getvalue()
    with replacing(path) as file:
        # Excel needs the mark to read UTF-8, while scripts are better off without it.
        file.write(text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))
