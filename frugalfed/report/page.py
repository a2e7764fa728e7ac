"""One HTML file that loads nothing else, and its tables and figures as files beside it."""

import base64
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import ClassVar

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.data.cells import write_csv

OPENING = '<!doctype html><html lang="en"><meta charset="utf-8"><!-- a frugalfed report -->'
# Widths, in characters.
PHONE_WIDTH = 46
PAPER_WIDTH = 110
CELL_PADDING = 2
LONGEST_WORD = 20  # only a longer one may be broken in print


@dataclass(frozen=True)
class Heading:
    title: str
    note: str = ""
    folded: bool = False  # with all that follows, up to the next heading


@dataclass(frozen=True)
class Answer:
    title: str  # the question
    lead: str
    note: str  # a paragraph per line
    svg: bytes | None = None
    commands: Sequence[str] = ()  # that the note leads up to


@dataclass(frozen=True)
class Facts:
    kind: ClassVar = "facts"
    title: str
    rows: Sequence[Sequence[str]]  # a name and its text
    note: str = ""


@dataclass(frozen=True)
class Table:
    kind: ClassVar = "table"
    title: str
    rows: Sequence[Sequence[object]]  # the header first
    note: str = ""

    @property
    def fits_a_phone(self) -> bool:
        """On a screen, only the header and the first column wrap."""
        names, *others = zip(*self.rows, strict=True)
        widths = [max(map(_longest_word, names))]
        for heading, *cells in others:
            widths.append(max([_longest_word(heading), *(len(str(cell)) for cell in cells)]))
        return sum(width + CELL_PADDING for width in widths) <= PHONE_WIDTH

    @property
    def fits_paper(self) -> bool:
        widths = (max(map(_longest_word, column)) for column in zip(*self.rows, strict=True))
        return sum(min(width, LONGEST_WORD) + CELL_PADDING for width in widths) <= PAPER_WIDTH


@dataclass(frozen=True)
class Chart:
    kind: ClassVar = "chart"
    title: str
    svg: bytes
    note: str = ""
    small: bool = False  # it fits a phone


@dataclass(frozen=True)
class Pictures:
    kind: ClassVar = "pictures"
    title: str
    shown: Sequence[tuple[bytes, Sequence[str]]]  # a PNG, and the lines below it
    note: str = ""


Detail = Facts | Table | Chart | Pictures
Block = Heading | Answer | Detail


@dataclass(frozen=True)
class _Chapter:
    """A heading and what follows it. Each block is under the name of its file."""

    heading: Heading
    answers: dict[str, Answer] = field(default_factory=dict)
    details: dict[str, Detail] = field(default_factory=dict)


def check_out(path: Path) -> None:
    """Refuse a path at which a new page would replace anything but an earlier such page."""
    target = path.resolve()
    if target.name == "report.html" and target.with_name("summary.json").exists():
        raise InputError(f"{path} is that run's own report. Choose another --out.")
    _earlier_page(path)


def write_page(
    path: Path, title: str, blocks: Iterable[Block], beside: Path | None = None, about: str = ""
) -> None:
    """`beside` is a folder for the tables as CSV and the figures as SVG. `about` is a subtitle."""
    earlier = _earlier_page(path)
    chapters = _chapters(blocks)
    if beside is not None:
        for name in re.findall(r'<section id="([\w-]+\.(?:csv|svg))">', earlier):
            (beside / name).unlink(missing_ok=True)
        for chapter in chapters:
            for name, block in (chapter.answers | chapter.details).items():
                _write_beside(beside / name, block)
    write_bytes(path, _rendered(title, chapters, about))


def replace_page(path: Path, title: str, blocks: Iterable[Block], about: str) -> None:
    """Write the page over whatever is there, in one step."""
    write_bytes(path, _rendered(title, _chapters(blocks), about))


def _rendered(title: str, chapters: Sequence[_Chapter], about: str) -> bytes:
    return _template().render(opening=OPENING, title=title, about=about, chapters=chapters).encode()


def _earlier_page(path: Path) -> str:
    earlier = path.read_text("utf-8", "replace") if path.is_file() else ""
    if earlier and not earlier.startswith(OPENING):
        raise InputError(f"{path} exists, and is no earlier report. Choose another --out.")
    return earlier


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("frugalfed.report", "static"),
        autoescape=True,
        trim_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.tests["long_worded"] = lambda cell: _longest_word(cell) > LONGEST_WORD
    return environment.get_template("page.html")


def _chapters(blocks: Iterable[Block]) -> list[_Chapter]:
    chapters = [_Chapter(Heading(""))]
    taken: set[str] = set()
    for block in blocks:
        if isinstance(block, Heading):
            chapters.append(_Chapter(block))
            continue
        name = _file_name(block, taken)
        taken.add(name)
        if isinstance(block, Answer):
            chapters[-1].answers[name] = block
        else:
            chapters[-1].details[name] = block
    return chapters


def _write_beside(file: Path, block: Answer | Detail) -> None:
    if isinstance(block, Table | Facts) and block.title:
        header = [["Figure", "Value"]] if isinstance(block, Facts) else []
        write_csv(file, header + [list(map(str, row)) for row in block.rows], numbers=True)
    elif isinstance(block, Answer | Chart) and block.svg is not None:
        write_bytes(file, block.svg)


def _file_name(block: Answer | Detail, taken: Container[str]) -> str:
    stem = "-".join(re.findall(r"[a-z0-9]+", block.title.lower()))[:60] or "facts"
    suffix = "csv" if isinstance(block, Table | Facts) else "svg"
    names = chain([f"{stem}.{suffix}"], (f"{stem}-{number}.{suffix}" for number in count(2)))
    return next(name for name in names if name not in taken)


def _longest_word(cell: object) -> int:
    return max(map(len, str(cell).split()), default=0)
