"""Finds a label sheet's header and columns, and turns its lines into rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from frugalfed.core.errors import InputError
from frugalfed.data.image_files import SUFFIXES
from frugalfed.data.label_columns import IsClass, OneHot, answer_field, cell_at, no_answer
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.table import (
    UNCOMPUTED,
    ZIP_MARK,
    Line,
    Table,
    as_text,
    csv_readings,
    read_file,
    worksheets,
)
from frugalfed.data.text import folded

ID_COLUMN = "frugalfed_id"
HEADER_WITHIN = 50  # lines that are not blank

_PATIENT = ("patient", "subject", "participant", "person", "pat", "pt", "subj")
_NUMBER = ("id", "", "number", "no", "nr", "code")
# Per role, its own name and then others that sheets use for it.
HEADINGS = {
    "image": ("image", "file", "filename", "path", "filepath", "imagepath",
              "imagename", "imageid", "imagefile", "img"),
    "label": ("label", "class", "classname", "diagnosis", "dx", "category"),
    # The best first. In many sheets, `group` is the arm of a study.
    "group": (*(who + end for who in _PATIENT for end in _NUMBER), "mrn", "pid",
              "medicalrecordnumber", "nhsnumber", "lesionid", "group", "groupid", "caseid",
              "studyinstanceuid", "studyuid", "accessionnumber", "accession", "examid"),
    "laterality": ("laterality", "side", "leftright", "eye", "imagelaterality"),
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
    source: str = ""  # a site has no use for these two
    split: str = ""
    of_patient: bool = False  # its sheet names patients, and no images
    laterality: str = ""  # the side of that patient's body
    case: str = ""  # the name that joins its image with others, or that it labels
    part: str = ""  # its image's view or phase within that case
    note: str = ""  # on how the whole sheet was read


@dataclass(frozen=True)
class _Layout:
    header: list[str]
    places: dict[str, int]  # by role
    one_hot: OneHot | None = None
    note: str = ""


def csv_rows(
    path: Path, text: str, columns: Mapping[str, str], is_class: IsClass | None
) -> list[Row] | None:
    return rows_of(csv_readings(path, text), columns, first_only=True, is_class=is_class)


def read(
    path: Path,
    columns: Mapping[str, str],
    is_class: IsClass | None,
    of_text: Callable[[Path, str, Mapping[str, str], IsClass | None], list[Row] | None] = csv_rows,
) -> list[Row]:
    """A workbook's or a text file's rows. Its kind is told by its content, never by its name."""
    content = read_file(path)
    if content.startswith(ZIP_MARK):
        rows = rows_of(worksheets(path, content), columns, first_only=False, is_class=is_class)
    else:
        rows = of_text(path, as_text(path, content), columns, is_class)
    if rows is None:
        raise InputError(
            f"{path} has no header with the columns {columns.get('image', 'image')} and "
            f"{columns.get('label', 'label')}. Add one, or name yours with --image-column and "
            "--label-column."
        )
    return rows


def rows_of(
    tables: Iterable[Table],
    columns: Mapping[str, str],
    first_only: bool,
    is_class: IsClass | None = None,
) -> list[Row] | None:
    """The rows of the tables that have a header, or None. `columns` maps roles to headings.

    `is_class` helps to find labels that are one-hot, or in a Label Studio project's own field.
    """
    rows: list[Row] | None = None
    for table in tables:
        lines: Iterator[Line] = (line for line in table.lines if any(map(str.strip, line[1])))
        for _ in range(HEADER_WITHIN):
            if (line := next(lines, None)) is None:
                break
            found = _columns(line[1], columns)
            if found["image"] or found["id"]:
                found["laterality"] = []
            elif "image" in columns or not (found["group"] and found["label"]):
                continue
            below = list(lines)
            lines = iter(below)
            if layout := _layout(table.name, line, found, below, columns, is_class):
                rows = [*(rows or ()), *_rows(table.name, lines, layout)]
                break
        if first_only and rows is not None:
            break
    return rows


def key_of(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading))


def _columns(header: list[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """For each role, the columns that could have it."""
    keys = [key_of(cell) for cell in header]
    taken = {key_of(heading) for heading in chosen.values()}
    found = {}
    for role, names in HEADINGS.items():
        if role in chosen:
            found[role] = [at for at, key in enumerate(keys) if key == key_of(chosen[role])]
            continue
        known = [at for at, key in enumerate(keys) if key in names and key not in taken]
        if role == "group":
            found[role] = sorted(known, key=lambda at: names.index(keys[at]))
        else:
            found[role] = [at for at in known if keys[at] == names[0]] or known
    return found


def _layout(
    name: str,
    line: Line,
    found: dict[str, list[int]],
    below: list[Line],
    chosen: Mapping[str, str],
    is_class: IsClass | None,
) -> _Layout | None:
    """None if the line is no header after all."""
    place, header, body = f"{name}, row {line[0]}", line[1], [cells for _, cells in below]
    used = {at for role, columns in found.items() if role != "label" for at in columns}
    spare = {at: cell.strip() for at, cell in enumerate(header) if cell.strip() and at not in used}
    names_files = any(
        Path(cell_at(cells, at)).suffix.lower() in SUFFIXES for cells in body[:20] for at in spare
    )
    if names_files and not (found["image"] or found["id"]):
        return None  # it labels images, under a heading that is not known
    note = _choose_group(name, header, found, body)
    one_hot = None
    if found["annotation"] and "label" not in chosen:
        fields = {field: {cell_at(cells, at) for cells in body} for at, field in spare.items()}
        if field := answer_field(name, fields, is_class):
            found["label"] = [at for at in spare if spare[at] == field]
        labelled = any(cell_at(cells, at) for at in found["label"] for cells in body)
        if not (labelled or "group" in chosen):
            raise InputError(no_answer(name, fields))
    elif not found["label"] and "label" not in chosen:
        # Someone who asks for groups may have other columns of 0 and 1, such as `smoker`.
        named = is_class and sum(bool(is_class(each)) for each in spare.values()) > 1
        one_hot = OneHot.find(spare, body, is_class) if named or "group" not in chosen else None
    if not (found["label"] or found["group"] or found["annotation"] or one_hot):
        return None
    _check_one_each(place, header, found, chosen)
    unread = [cell for cell in spare.values() if key_of(cell)]
    if unread and not (found["label"] or one_hot or "group" in chosen):
        raise InputError(
            f"{place}: no column is named label. If it is {' or '.join(unread)}, say so with "
            "--label-column. For groups alone, give --group-column."
        )
    places = {role: columns[0] for role, columns in found.items() if columns}
    return _Layout(header, places, one_hot, note)


def _check_one_each(
    place: str, header: list[str], found: dict[str, list[int]], chosen: Mapping[str, str]
) -> None:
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


def _choose_group(
    name: str, header: list[str], found: dict[str, list[int]], body: list[list[str]]
) -> str:
    """Keep the best of the columns that could name the patient, and return a note on the choice."""
    if len(columns := found["group"]) < 2:
        return ""
    filled = (at for at in columns if any(is_id(group_name(cell_at(row, at))) for row in body))
    best = header[next(filled, columns[0])].strip()
    found["group"] = [at for at in columns if key_of(header[at]) == key_of(best)]
    others = " or ".join(header[at].strip() for at in columns if at not in found["group"])
    return f"{name}: the column {best} is taken as the patient, and not {others}."


def _rows(name: str, lines: Iterable[Line], layout: _Layout) -> Iterator[Row]:
    header, places = layout.header, layout.places
    width = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    headings = {role: header[at].strip() for role, at in places.items()}
    for number, cells in lines:
        values = {role: _unwrapped(cell_at(cells, at)) for role, at in places.items()}
        if values == headings:  # the header again, where sheets were joined
            continue
        problem = None
        if layout.one_hot:
            values["label"], problem = layout.one_hot.label(cells)
        if any(cell.strip() for cell in cells[max(width, len(header)) :]):
            problem = "it has more cells than the header. Put quotes around a cell that has a comma"
        elif _swallows_rows(cells, width) or any("\n" in value for value in values.values()):
            problem = "a cell runs over several rows. Close its quote, or remove the line break"
        elif UNCOMPUTED in values.values():
            problem = "a formula has no saved result. Open and save the sheet, or paste its values"
        yield Row(
            f"{name}, row {number}",
            **values,
            skipped=False,
            problem=problem,
            of_patient=not ("image" in places or "id" in places),
            note=layout.note,
        )


def _unwrapped(cell: str) -> str:
    """Databases export `="007"`, so that a spreadsheet keeps the zeros."""
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def _swallows_rows(cells: list[str], width: int) -> bool:
    """Whether a quote left open in a note has taken in lines that look like rows."""
    later = (line for cell in cells for line in cell.split("\n")[1:])
    return any(max(map(line.count, ",;\t|")) >= width - 1 for line in later)
