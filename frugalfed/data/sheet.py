"""Finds a label sheet's header, and turns the lines below it into rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from frugalfed.core.errors import InputError
from frugalfed.data.finding_columns import FindingColumns
from frugalfed.data.finding_names import USE_FINDINGS, means_none, without_doubt
from frugalfed.data.label_columns import cell_at
from frugalfed.data.naming import CANNOT_TELL, BadRow, Naming
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.sheet_labels import LabelCells, MarkedFinding
from frugalfed.data.sheet_layout import Layout, Reading, layouts_of, may_be_header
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
from frugalfed.targets.labels import JOINER, NONE, UNSURE

HEADER_WITHIN = 50  # lines that are not blank
OTHERS_SHOWN = 20  # findings that are left out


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
    of_patient: bool = False  # its sheet names patients, studies or cases, and no images
    study: str = ""  # in such a sheet, the id of a study or a series
    laterality: str = ""  # the side of that patient's body
    case: str = ""  # the name that joins its image with others, or that it labels
    part: str = ""  # its image's view or phase within that case
    asked: str = ""  # the findings that it is about, joined by a bar, if its sheet tells
    confidence: str = ""  # in its label; of several rows, each row's, joined by a bar
    note: str = ""  # on how the whole sheet was read


def csv_rows(path: Path, text: str, reading: Reading) -> list[Row] | None:
    return rows_of(csv_readings(path, text), reading, first_only=True)


def read(
    path: Path,
    columns: Mapping[str, str],
    naming: Naming,
    of_text: Callable[[Path, str, Reading], list[Row] | None] = csv_rows,
    skip_other_findings: bool = False,
) -> list[Row]:
    """A workbook's or a text file's rows. Its kind is told by its content, never by its name.

    `columns` maps roles to headings. `naming` says whether labels are findings, and its classes
    may be left empty. Whatever the layout, `naming.label_in` understands each row's label.
    """
    reading = Reading(naming, columns, skip_other_findings)
    content = read_file(path)
    if content.startswith(ZIP_MARK):
        rows = rows_of(worksheets(path, content), reading, first_only=False)
    else:
        rows = of_text(path, as_text(path, content), reading)
    if rows is None:
        hint = " Or give it a column for each finding." if naming.findings else ""
        raise InputError(
            f"{path} has no header with the columns {columns.get('image', 'image')} and "
            f"{columns.get('label', 'label')}. Add one, or name yours with --image-column and "
            f"--label-column.{hint}"
        )
    if not naming.findings:
        return list(_with_one_class_each(rows, naming))
    if skip_other_findings:
        rows = _without_other_findings(path, rows, naming)
    completed = cache(partial(_with_unasked, naming))
    return [replace(row, **completed(row.label, row.asked)) if row.asked else row for row in rows]


def rows_of(tables: Iterable[Table], reading: Reading, first_only: bool) -> list[Row] | None:
    """The rows of the tables that have a header, or None."""
    rows: list[Row] | None = None
    for table in tables:
        if (found := _rows_below_header(table, reading)) is not None:
            rows = [*(rows or ()), *found]
            if first_only:
                break
    return rows


def _rows_below_header(table: Table, reading: Reading) -> list[Row] | None:
    lines: Iterator[Line] = (line for line in table.lines if any(map(str.strip, line[1])))
    for _ in range(HEADER_WITHIN):
        if (line := next(lines, None)) is None:
            break
        number, header = line
        if not may_be_header(header, reading.chosen):
            continue
        below = list(lines)
        lines = iter(below)
        body = [cells for _, cells in below]
        if layouts := layouts_of(table.name, number, header, body, reading):
            return [row for each in layouts for row in _rows(table.name, header, below, each)]
    return None


def _rows(name: str, header: list[str], lines: list[Line], layout: Layout) -> list[Row]:
    header = [cell.strip() for cell in header]
    width = max(at for at, cell in enumerate(header) if cell) + 1
    names = [*layout.images, *layout.places.values()]
    rows = []
    for number, cells in lines:
        if all(cell_at(cells, at) == header[at] for at in names):
            continue  # the header again, where sheets were joined
        values = {role: cell_at(cells, at) for role, at in layout.places.items()}
        if isinstance(layout.labels, FindingColumns):
            values["asked"] = JOINER.join(layout.labels.findings.values())
        problem = None
        try:
            values["label"] = layout.labels.label(cells) if layout.labels else ""
        except BadRow as error:
            problem = str(error)
        read = [*(cell_at(cells, at) for at in layout.images), *values.values()]
        if any(cell.strip() for cell in cells[len(header) :]):
            problem = "it has more cells than the header. Put quotes around a cell that has a comma"
        elif _swallows_rows(cells, width) or any("\n" in cell for cell in read):
            problem = "a cell runs over several rows. Close its quote, or remove the line break"
        elif any(UNCOMPUTED in cell for cell in read) or (problem and UNCOMPUTED in cells):
            problem = "a formula has no saved result. Open and save the sheet, or paste its values"
        row = Row(
            f"{name}, row {number}",
            **values,
            skipped=False,
            problem=problem,
            of_patient=not (layout.images or "id" in layout.places),
            note=layout.note,
        )
        rows += _for_each_image(row, cells, layout)
    return _gathered(rows, layout)


def _for_each_image(row: Row, cells: Sequence[str], layout: Layout) -> list[Row]:
    """A line with several images is one case, which goes by the first unless it has a name."""
    images = [(cell, part) for at, part in layout.images.items() if (cell := cell_at(cells, at))]
    if len(layout.images) > 1:
        images = [(cell, part) for cell, part in images if is_id(group_name(cell))]
        row = replace(row, case=row.case or next((cell for cell, _ in images), ""))
    rows = [replace(row, image=cell, part=part or row.part) for cell, part in images] or [row]
    return rows[:1] if row.problem else rows


def _subject(row: Row) -> tuple[str, ...]:
    """What a row is about, and who says so."""
    whose = (row.group, row.study, row.case, row.laterality) if row.of_patient else ()
    return row.image, row.id, row.who, row.annotation, *whose


def _gathered(rows: list[Row], layout: Layout) -> list[Row]:
    """Where each finding has a row of its own, make one row of all that a reader gave a case."""
    labels = layout.labels
    if isinstance(labels, LabelCells) and labels.naming.findings:
        given = {row.label for row in rows}
        if any(len(labels.naming.names_in(label)) > 1 for label in given):
            return rows  # so two rows of one image are two opinions
    elif not isinstance(labels, MarkedFinding):
        return rows
    together = defaultdict(list)
    for row in rows:
        together[_subject(row) if row.image or row.of_patient else (row.place,)].append(row)
    gathered = []
    for same in together.values():
        names = dict.fromkeys(row.label for row in same if row.label)
        if isinstance(labels, MarkedFinding) and len(names) > 1:
            names.pop(NONE, None)
        confidence = JOINER.join(row.confidence for row in same if row.confidence)
        # One bad row spoils the case, whose other rows would make that finding absent.
        first = next((row for row in same if row.problem), same[0])
        gathered.append(replace(first, label=JOINER.join(names), confidence=confidence))
    return gathered


def _with_one_class_each(rows: list[Row], naming: Naming) -> Iterator[Row]:
    """Name as problems the rows that give an image a further class, or several at once."""
    first_of: dict[tuple[str, ...], Row] = {}
    for row in rows:
        if row.label and not row.problem and (row.image or row.of_patient):
            first = first_of.setdefault(_subject(row), row)
            both = {naming.class_named(each.label) or folded(each.label) for each in (first, row)}
            is_class = not naming.classes or both.issubset(naming.classes)
            if len(both) > 1 and is_class:
                problem = (
                    f"it labels {row.image or row.case or row.study or row.group} differently from "
                    f"{first.place.rpartition(', ')[2]}. Correct one. If each row is one of "
                    f"several findings, {USE_FINDINGS}"
                )
                yield replace(row, problem=problem)
                continue
        yield row


def _without_other_findings(path: Path, rows: list[Row], naming: Naming) -> list[Row]:
    def is_listed(name: str) -> bool:
        return bool(naming.class_named(name) or naming.class_named(without_doubt(name)))

    others: Counter[str] = Counter()
    kept = []
    for row in rows:
        # PadChest writes `nan` where there is no label, which is no finding to leave out.
        names = [] if folded(row.label) in CANNOT_TELL else naming.names_in(row.label)
        if not any(is_id(group_name(name)) for name in names):
            kept.append(row)
            continue
        others.update(name for name in names if not (is_listed(name) or means_none(name)))
        kept.append(replace(row, label=JOINER.join(filter(is_listed, names)) or NONE))
    if others:
        counts = ", ".join(f"{name} ({count})" for name, count in others.most_common(OTHERS_SHOWN))
        note = f"{path}: {len(others)} other findings are left out, such as {counts}."
        kept[0] = replace(kept[0], note=f"{kept[0].note} {note}".strip())
    return kept


def _with_unasked(naming: Naming, label: str, asked: str) -> dict[str, Any]:
    """A finding that the sheet's reader was not asked about is unknown, and not absent."""
    if not (label and naming.classes) or folded(label) in CANNOT_TELL:
        return {"asked": ""}
    named = {naming.class_named(name) for name in naming.names_in(asked + JOINER + label)}
    unasked = [UNSURE + name for name in naming.classes if name not in named]
    asked = JOINER.join(name for name in naming.classes if name in named)
    return {"label": JOINER.join([label, *unasked]), "asked": asked}


def _swallows_rows(cells: list[str], width: int) -> bool:
    """Whether a quote left open in a note has taken in lines that look like rows."""
    later = (line for cell in cells for line in cell.split("\n")[1:])
    return any(max(map(line.count, ",;\t|")) >= width - 1 for line in later)
