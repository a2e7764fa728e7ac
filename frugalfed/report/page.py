"""One HTML file that loads nothing else, and its tables and figures as files beside it."""

import base64
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.data.cells import write_csv

OPENING = '<!doctype html><html lang="en"><meta charset="utf-8"><!-- a frugalfed report -->'
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
section { overflow-x: auto } img { max-width: 100% } h3 { margin-bottom: .3rem } p { color: #444 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 15px }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #ddd }
td + td { white-space: nowrap } th:first-child, td:first-child { text-align: left }
"""


@dataclass(frozen=True)
class Heading:
    title: str
    note: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Sequence[object]]  # the header first
    note: str = ""


@dataclass(frozen=True)
class Chart:
    title: str
    svg: bytes
    note: str = ""


Block = Heading | Table | Chart


def write_page(path: Path, title: str, blocks: Iterable[Block], beside: Path | None = None) -> None:
    """`beside` is a folder for the tables as CSV and the figures as SVG."""
    old = path.read_text("utf-8", "replace") if path.is_file() else ""
    if old and not old.startswith(OPENING):
        raise InputError(f"{path} exists, and is no earlier report. Choose another --out.")
    if beside is not None:
        for name in re.findall(r'<section id="([\w-]+\.(?:csv|svg))">', old):
            (beside / name).unlink(missing_ok=True)
    parts = [OPENING, f"<title>{escape(title)}</title><style>{STYLE}</style>"]
    parts.append(f"<h1>{escape(title)}</h1>")
    taken: set[str] = set()
    for block in blocks:
        heading, note = escape(block.title), block.note and f"<p>{escape(block.note)}</p>"
        if isinstance(block, Heading):
            parts.append(f"<h2>{heading}</h2>{note}")
            continue
        name = _file_name(block, taken)
        if isinstance(block, Table):
            rows = [list(map(str, row)) for row in block.rows]
            lines = (_row(row, "td" if at else "th") for at, row in enumerate(rows))
            body = f"<table>{''.join(lines)}</table>"
            if beside is not None:
                write_csv(beside / name, rows, numbers=True)
        else:
            source = f"data:image/svg+xml;base64,{base64.b64encode(block.svg).decode()}"
            body = f'<img alt="{heading}" src="{source}">'
            if beside is not None:
                write_bytes(beside / name, block.svg)
        parts.append(f'<section id="{name}"><h3>{heading}</h3>{note}{body}</section>')
    write_bytes(path, "\n".join(parts).encode())


def _row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _file_name(block: Table | Chart, taken: set[str]) -> str:
    stem = "-".join(re.findall(r"[a-z0-9]+", block.title.lower()))[:60]
    suffix = "csv" if isinstance(block, Table) else "svg"
    names = (f"{stem}{f'-{n}' * (n > 1)}.{suffix}" for n in range(1, len(taken) + 2))
    taken.add(name := next(each for each in names if each not in taken))
    return name
