"""The cases among files that have no labels, found by their headers alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from frugalfed.core.errors import InputError, first_problems
from frugalfed.core.parallel import in_chunks
from frugalfed.data import images
from frugalfed.data import sheet as sheets
from frugalfed.data.cases import Case, Scanned
from frugalfed.data.grouping import group
from frugalfed.data.image_files import PassedOver, listing, summary
from frugalfed.data.matching import no_image, several_images
from frugalfed.data.names import Names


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

    def scanned(path: Path) -> Scanned | images.Unreadable:
        try:
            content = images.read_content(path)
            about = images.describe(path, content)
        except images.Unreadable as error:
            return error.with_traceback(None)
        copy_mark = images.content_id(content) if about.is_slice else ""
        return Scanned(path.relative_to(root).as_posix(), copy_mark, about)

    readable = {}
    unreadable = []
    results = (each for chunk in in_chunks(scanned, files, "Reading headers") for each in chunk)
    for path, result in zip(files, results, strict=True):
        if isinstance(result, Scanned):
            readable[result.path] = result
        elif isinstance(result, images.NoPicture):
            passed_over.append(PassedOver(path, result.reason))
        else:
            unreadable.append((path, result.reason))
    if sheet is not None:
        names = Names(root, (path.relative_to(root).as_posix() for path in files))
        for path, row in _rows_by_file(sheets.read(sheet, columns or {}, None), names).items():
            if path in readable:
                readable[path] = replace(readable[path], case=row.case, part=row.part)
    grouping = group(readable.values(), rule, parts)
    return Listed(root, grouping.cases, unreadable, summary(passed_over, root) + grouping.notes())


def _rows_by_file(rows: list[sheets.Row], names: Names) -> dict[str, sheets.Row]:
    found = {}
    problems = []
    for row in rows:
        if not (row.image and (row.case or row.part)):
            continue
        if len(paths := names.find(row.image)) == 1:
            found[paths[0]] = row
        else:
            problems.append(
                f"{row.place}: {several_images(row, paths) if paths else no_image(row)}."
            )
    if problems:
        raise InputError("\n".join(first_problems(problems)))
    return found
