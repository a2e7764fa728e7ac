"""Finds a label sheet's header and columns, and turns its lines into rows."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from frugalfed.core.errors import InputError
from frugalfed.data.table import UNCOMPUTED, Line, Table
from frugalfed.data.text import folded

ID_COLUMN = "frugalfed_id"
HEADER_WITHIN = 50  # lines that are not blank

# Per role, its own name and then others that sheets use for it.
HEADINGS = {
    "image": ("image", "file", "filename", "path", "filepath", "imagepath",
              "imagename", "imageid", "imagefile", "img"),
    "label": ("label", "class", "classname", "diagnosis", "dx", "category"),
    "group": ("group", "groupid", "patient", "patientid", "lesionid"),
    "id": ("frugalfedid",),
    "who": ("annotator",),
    "annotation": ("annotationid",),
    "at": ("updatedat",),
    "source": ("source",),
    "split": ("split",),
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Row:
    """One line of a sheet, or one annotation of an export. An empty string is a blank cell."""

    place: str
    image: str = ""
    label: str = ""
    group: str = ""
    id: str = ""
    who: str = ""
    annotation: str = ""
    at: str = ""
    skipped: bool = False
    problem: str | None = None
    source: str = ""  # these two serve simulations alone
    split: str = ""


def rows_of(
    tables: Iterable[Table], columns: Mapping[str, str], first_only: bool
) -> list[Row] | None:
    """The rows of the tables that have a header, or None. `columns` maps roles to headings."""
    rows: list[Row] | None = None
    for table in tables:
        lines = (line for line in table.lines if any(cell.strip() for cell in line[1]))
        for number, header in itertools.islice(lines, HEADER_WITHIN):
            if places := _columns(f"{table.name}, row {number}", header, columns):
                rows = [*(rows or ()), *_rows(table.name, lines, header, places)]
                break
        if first_only and rows is not None:
            break
    return rows


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading))


def _columns(place: str, header: list[str], chosen: Mapping[str, str]) -> dict[str, int] | None:
    keys = [_key(cell) for cell in header]
    taken = {_key(heading) for heading in chosen.values()}
    found = {}
    for role, names in HEADINGS.items():
        if role in chosen:
            found[role] = [at for at, key in enumerate(keys) if key == _key(chosen[role])]
        else:
            known = [at for at, key in enumerate(keys) if key in names and key not in taken]
            found[role] = [at for at in known if keys[at] == names[0]] or known
    if not (
        (found["image"] or found["id"])
        and (found["label"] or found["group"] or found["annotation"])
    ):
        return None
    for role, columns in found.items():
        if len(columns) > 1:
            both = " and ".join(header[at].strip() for at in columns)
            fix = (
                f"Choose with --{role}-column"
                if role in ("image", "label", "group")
                else "Keep one"
            )
            raise InputError(
                f"{place}: the columns {both} could each be the {role}. {fix}, or rename one."
            )
        if role in chosen and not columns:
            raise InputError(
                f"{place}: there is no column {chosen[role]}. Correct --{role}-column."
            )
    unread = [
        cell.strip() for at, cell in enumerate(header) if keys[at] and [at] not in found.values()
    ]
    if unread and not (found["label"] or found["annotation"] or "group" in chosen):
        raise InputError(
            f"{place}: no column is named label. If it is {' or '.join(unread)}, say so with "
            "--label-column. For groups alone, give --group-column."
        )
    return {role: columns[0] for role, columns in found.items() if columns}


def _rows(
    name: str, lines: Iterable[Line], header: list[str], places: dict[str, int]
) -> Iterator[Row]:
    width = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    headings = {role: header[at].strip() for role, at in places.items()}
    for number, cells in lines:
        values = {role: cells[at].strip() if at < len(cells) else "" for role, at in places.items()}
        if values == headings:  # the header again, where sheets were joined
            continue
        problem = None
        if any(cell.strip() for cell in cells[max(width, len(header)) :]):
            problem = "it has more cells than the header. Put quotes around a cell that has a comma"
        elif _swallows_rows(cells, width) or any("\n" in value for value in values.values()):
            problem = "a cell runs over several rows. Close its quote, or remove the line break"
        elif UNCOMPUTED in values.values():
            problem = "a formula has no saved result. Open and save the sheet, or paste its values"
        yield Row(f"{name}, row {number}", **values, skipped=False, problem=problem)


def _swallows_rows(cells: list[str], width: int) -> bool:
    """Whether a quote left open in a note has taken in lines that look like rows."""
    later = (line for cell in cells for line in cell.split("\n")[1:])
    return any(max(map(line.count, ",;\t|")) >= width - 1 for line in later)
