"""Finds the images that a sheet's rows are about."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from frugalfed.data.naming import BadRow, Naming
from frugalfed.data.patients import Seen, group_name, is_id
from frugalfed.data.sheet import Row
from frugalfed.data.text import folded

_SIDES = dict.fromkeys(("l", "lt", "left", "os"), "left")
_SIDES |= dict.fromkeys(("r", "rt", "right", "od"), "right")
_BOTH_SIDES = ("", "b", "both", "bilateral", "ou")


def no_image(row: Row) -> BadRow:
    return BadRow(f"{row.image!r} matches no image. Give its path below the image folder")


def several_images(row: Row, paths: Sequence[str]) -> BadRow:
    return BadRow(
        f"{row.image!r} matches several images: {', '.join(paths[:5])}. Give the whole path"
    )


def image_rows(rows: Iterable[Row], files: Mapping[str, Seen], naming: Naming) -> Iterator[Row]:
    """Turn each row that labels a patient, or one side of a patient, into a row for each file.

    A patient's files are those with that id, or else those whose folder or name is the id.
    """
    by_id = defaultdict(list)
    by_name = defaultdict(list)
    for path, image in files.items():
        ids = (naming.dicom_patients and image.patient, image.sheet_group, naming.group_of(path))
        for name in {group_name(each) for each in ids if each}:
            by_id[name].append(path)
        for name in {*naming.folders_of(path), path.rpartition("/")[2].partition(".")[0]}:
            by_name[group_name(name)].append(path)
    for row in rows:
        if not row.of_patient or row.problem:
            yield row
            continue
        if not row.label:
            yield replace(row, group="")
            continue
        group = group_name(row.group)
        try:
            paths = (by_id.get(group) or by_name.get(group)) if is_id(group) else None
            if not paths:
                raise BadRow(
                    f"no image is of the patient {row.group!r}. Correct it, or say where the "
                    "paths name the patient, with `groups`"
                )
            if len({files[path].issuer for path in paths} - {None}) > 1:
                raise BadRow(f"several issuers use the id {row.group}. Give a row for each image")
            paths = _of_side(row, paths, files)
        except BadRow as problem:
            yield replace(row, problem=str(problem))
        else:
            yield from (replace(row, image=path) for path in paths)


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
