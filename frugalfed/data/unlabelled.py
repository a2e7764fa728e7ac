"""The cases among files that have no labels, found by their headers alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from frugalfed.data import sheet as sheets
from frugalfed.data.cases import Case
from frugalfed.data.folder_reader import FolderReader
from frugalfed.data.grouping import group
from frugalfed.data.image_files import PassedOver, listing, summary
from frugalfed.data.intake import file_of, refuse
from frugalfed.data.names import Names
from frugalfed.data.naming import BadRow, Naming


@dataclass(frozen=True)
class Listed:
    root: Path
    cases: list[Case]
    unreadable: list[tuple[Path, str]]  # each with the reason
    notes: list[str]  # on what is left out, or lacking


def find_cases(
    root: Path,
    files: Sequence[Path] | None = None,
    *,
    rule: str | None = None,
    parts: Sequence[str] = (),
    sheet: Path | None = None,
    columns: Mapping[str, str] | None = None,
) -> Listed:
    """Among `files`, or else all below `root`. A sheet may give each a `case` and a `part`."""
    passed_over: list[PassedOver] = []
    if files is None:
        found = listing(root)
        files, passed_over = found.images, found.passed_over

    paths = [path.relative_to(root).as_posix() for path in files]
    rows = [] if sheet is None else sheets.read(sheet, columns or {}, Naming(findings=True))
    rows = _with_files(rows, Names(root, paths))
    reader = FolderReader(root)
    reader.headers(paths)
    grouping = group(reader.scanned(rows), rule, parts)
    unreadable = [(root / path, reason) for path, reason in reader.unreadable.items()]
    notes = summary([*passed_over, *reader.no_pictures.values()], root)
    return Listed(root, grouping.cases, unreadable, notes + grouping.notes())


def _with_files(rows: list[sheets.Row], names: Names) -> list[sheets.Row]:
    """The rows that give a case or a part, each with its file's path. Labels are not looked at."""
    found = []
    problems = []
    for row in rows:
        if row.image and (row.case or row.part):
            try:
                found.append(replace(row, image=file_of(row, names)))
            except BadRow as problem:
                problems.append(f"{row.place}: {problem}.")
    refuse(problems)
    return found
