"""Finds the files of a sheet's rows, and joins them into the cases that it names."""

import sqlite3
from collections import defaultdict
from dataclasses import replace

from frugalfed.client.site import cases
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.wording import counted
from frugalfed.client.store import files, images
from frugalfed.data.matching import image_rows, names_no_file
from frugalfed.data.names import Names
from frugalfed.data.naming import BadRow, Naming
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.sheet import Row
from frugalfed.targets.labels import Findings, united


def rows_of_files(site: SiteFolder, db: sqlite3.Connection, rows: list[Row]) -> list[Row]:
    """Give a row for each file in place of one that names a patient, study, case or folder."""
    current = {path: file.image for path, file in files.by_path(db).items() if file.image}
    names = Names(site.images, current)
    if not any(names_no_file(row, names) for row in rows):
        return rows
    known = {each.id: each for each in images.known(db)}
    seen = {path: known[image] for path, image in current.items()}
    paths_of = files.paths_by_image(db)
    named = cases.named(db)

    def files_of_case(cell: str) -> list[str]:
        return [path for image in named(cell) for path in paths_of.get(image, ())]

    found = list(image_rows(rows, seen, site.config, names, files_of_case))
    # A row that only labels what is one case already gives it no new name.
    spans = defaultdict(set)
    for row in found:
        if row.of_patient and row.case:
            spans[row.case].add(current.get(row.image))
    is_one = {name for name, own in spans.items() if len(own) == 1 and None not in own}
    return [
        replace(row, case="") if row.of_patient and row.case in is_one else row for row in found
    ]


def join(site: SiteFolder, db: sqlite3.Connection, rows: list[Row]) -> list[Row]:
    """Returns the rows, with a problem for each that contradicts an earlier one."""
    if not any(map(_joins, rows)):
        return rows
    names = Names(site.images, files.by_path(db))
    cells: dict[str, cases.Cells] = {}
    patient_of: dict[str, str] = {}
    checked = []
    for row in rows:
        problem = row.problem
        if _joins(row) and len(paths := names.find(row.image)) == 1:
            name = row.case if is_id(group_name(row.case)) else ""
            patient = group_name(row.group)
            if (
                name
                and is_id(patient)
                and patient_of.setdefault(group_name(name), patient) != patient
            ):
                problem = f"an earlier row gives the case {name} another patient. Correct one"
            elif not _same(cells.setdefault(paths[0], (name, row.part)), (name, row.part)):
                problem = f"an earlier row gives {row.image} another case or part. Correct one"
        checked.append(replace(row, problem=problem))
    cases.join(site, db, {path: each for path, each in cells.items() if any(each)})
    return checked


def add_up_findings(site: SiteFolder, db: sqlite3.Connection, rows: list[Row]) -> list[Row]:
    """Where a reader gives a case's files different findings, the case has all of them."""
    current = {path: file.image for path, file in files.by_path(db).items() if file.image}
    names = Names(site.images, current)
    together = defaultdict(list)
    for at, row in enumerate(rows):
        if row.label and not (row.id or row.problem) and len(paths := names.find(row.image)) == 1:
            together[current[paths[0]], row.who, row.annotation].append(at)
    rows = list(rows)
    differing = []
    for own in together.values():
        if (label := _added_up([rows[at] for at in own], site.config)) is not None:
            differing.append(own[0])
            for at in own:
                rows[at] = replace(rows[at], label=label)
    if differing:
        first = rows[differing[0]]
        note = (
            f"{first.place}: the files of a case have different findings, so it has them all "
            f"({counted(len(differing), 'case')})."
        )
        rows[differing[0]] = replace(first, note=f"{first.note} {note}".strip())
    return rows


def _added_up(rows: list[Row], naming: Naming) -> str | None:
    """None if there is nothing to add up, or if the review will find fault with a row."""
    said = {(row.image, row.label) for row in rows}
    if len({label for _, label in said}) < 2 or len(dict(said)) < len(said):
        return None
    unknown = str(Findings(unsure=frozenset(naming.classes)))
    try:
        labels = {naming.label_in(label) or unknown for _, label in said}
    except BadRow:
        return None
    return united(labels) if len(labels) > 1 else None


def _joins(row: Row) -> bool:
    """A row with an id is from an export, which only repeats the site's own names."""
    return bool(row.case or row.part) and not (row.id or row.problem)


def _same(one: cases.Cells, other: cases.Cells) -> bool:
    return list(map(group_name, one)) == list(map(group_name, other))
