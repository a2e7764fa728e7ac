"""Finds the images that a sheet's rows are about."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from frugalfed.data.names import Names
from frugalfed.data.naming import BadRow, Naming
from frugalfed.data.patients import Seen, group_name, is_id
from frugalfed.data.sheet import Row
from frugalfed.data.text import folded

_SIDES = dict.fromkeys(("l", "lt", "left", "os"), "left")
_SIDES |= dict.fromkeys(("r", "rt", "right", "od"), "right")
_BOTH_SIDES = ("", "b", "both", "bilateral", "ou")
_UID = re.compile(r"\d+(\.\d+){2,}")


def no_image(row: Row) -> BadRow:
    return BadRow(f"{row.image!r} matches no image. Give its path below the image folder")


def several_images(row: Row, paths: Sequence[str]) -> BadRow:
    return BadRow(
        f"{row.image!r} matches several images: {', '.join(paths[:5])}. Give the whole path"
    )


def names_no_file(row: Row, names: Names) -> bool:
    """Whether a row is about a patient, a study, a case or a folder, if it is about anything."""
    return row.of_patient or (bool(row.image) and not row.id and not names.find(row.image))


def image_rows(
    rows: Iterable[Row],
    files: Mapping[str, Seen],
    naming: Naming,
    names: Names | None = None,
    files_of_case: Callable[[str], Iterable[str]] = lambda _: (),
) -> Iterator[Row]:
    """Turn each row that `names_no_file` into a row for each file that it is about.

    `files_of_case` gives the files of the cases that have some name, series or study.
    """
    index = _Index(files, naming, files_of_case)
    for row in rows:
        if row.problem or not (names_no_file(row, names) if names else row.of_patient):
            yield row
        elif not row.of_patient:
            yield from [replace(row, image=path) for path in index.of_folder(row.image)] or [row]
        elif not row.label:
            yield replace(row, group="", case="")
        else:
            try:
                paths = _of_side(row, index.of_row(row), files)
            except BadRow as problem:
                yield replace(row, problem=str(problem))
            else:
                yield from (replace(row, image=path) for path in paths)


class _Index:
    """An id names the files that have it, or else those whose folder or own name it is."""

    def __init__(
        self,
        files: Mapping[str, Seen],
        naming: Naming,
        files_of_case: Callable[[str], Iterable[str]],
    ) -> None:
        self._files = files
        self._files_of_case = files_of_case
        self._by_patient = defaultdict(list)
        self._by_study = defaultdict(list)
        self._by_name = defaultdict(list)
        self._by_folder = defaultdict(list)
        for path, image in files.items():
            ids = (
                naming.dicom_patients and image.patient,
                image.sheet_group,
                naming.group_of(path),
            )
            for name in {group_name(each) for each in ids if each}:
                self._by_patient[name].append(path)
            self._by_study[image.study].append(path)
            for name in {*naming.folders_of(path), path.rpartition("/")[2].partition(".")[0]}:
                self._by_name[group_name(name)].append(path)
            self._by_folder[path.rpartition("/")[0]].append(path)
        self._folders = Names(Path(), self._by_folder)

    def of_folder(self, cell: str) -> list[str]:
        """The files of the case or the folder that a cell names, if it names just one."""
        if paths := self._of_case(cell):
            return paths
        folders = self._folders.find(cell)
        return self._by_folder[folders[0]] if len(folders) == 1 else []

    def of_row(self, row: Row) -> list[str]:
        """By the narrowest of its ids. A patient's id tells apart equal ids of their studies."""
        group = group_name(row.group)
        own = (self._by_patient.get(group) or self._by_name.get(group, [])) if is_id(group) else []
        if cell := row.case or row.study:
            paths = self._of_study(cell)
            if narrowed := sorted(set(own).intersection(paths)) if own else paths:
                return narrowed
            if paths or not self._is_only_study(cell, own):
                whose = f" of the patient {row.group!r}" if own else ""
                raise BadRow(
                    f"no image is of the case or study {cell!r}{whose}. Give its folder, its name "
                    "or its DICOM UID, or add a column `image`"
                )
        if not own:
            raise BadRow(
                f"no image is of the patient {row.group!r}. Correct it, or say where the "
                "paths name the patient, with `groups`"
            )
        if len({self._files[path].issuer for path in own} - {None}) > 1:
            raise BadRow(f"several issuers use the id {row.group}. Give a row for each image")
        return own

    def _of_case(self, cell: str) -> list[str]:
        return [path for path in self._files_of_case(cell) if path in self._files]

    def _of_study(self, cell: str) -> list[str]:
        name = group_name(cell)
        return (
            self._of_case(cell)
            or self._by_study.get(folded(cell))
            or self._by_name.get(name)
            or self._by_name.get(f"s{name}")  # as MIMIC names a study's folder
            or self.of_folder(cell)
            or self._by_patient.get(name, [])
        )

    def _is_only_study(self, cell: str, paths: list[str]) -> bool:
        """Whether an id that no file has, such as an accession number, can only mean these."""
        studies = {self._files[path].study or path.rpartition("/")[0] for path in paths}
        return len(studies) == 1 and not _UID.fullmatch(cell)


def _of_side(row: Row, paths: list[str], files: Mapping[str, Seen]) -> list[str]:
    if folded(row.laterality) in _BOTH_SIDES:
        return paths
    if (wanted := _SIDES.get(folded(row.laterality))) is None:
        raise BadRow(f"{row.laterality!r} is no side. Write L or R, or leave it empty for both")
    sides = {path: _side_of(path, files[path]) for path in paths}
    if unknown := [path for path, side in sides.items() if side is None]:
        raise BadRow(
            f"neither DICOM nor its name tells the side of {unknown[0]}. Give a row for each image"
        )
    if wanted not in sides.values():
        raise BadRow(f"{row.group} has no image of the {wanted} side. Correct or delete the row")
    return [path for path in paths if sides[path] == wanted]


def _side_of(path: str, image: Seen) -> str | None:
    words = [image.laterality] if image.laterality else re.split(r"[\W_]+", folded(path))
    sides = {_SIDES[word] for word in words if word in _SIDES}
    return sides.pop() if len(sides) == 1 else None
