"""The images, labels and sides that each cycle of a run works with, as files in `state/`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from frugalfed.client.site.folder import SiteFolder
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes


def file_of(site: Path, run: str, cycle: int | str) -> Path:
    return site / "state" / run / f"cycle-{cycle}.safetensors"


def files(site: SiteFolder, run: str = "*") -> list[Path]:
    return sorted(site.path.glob(file_of(Path(), run, "*").as_posix()))


def read(path: Path) -> NamedArrays:
    try:
        return load_file(path)
    except SafetensorError:
        raise Refusal(
            f"Its record of this run, {path.name} in `state`, is damaged. Restore it, or start a "
            "new run."
        ) from None


def ids_of(taken: NamedArrays) -> list[str]:
    return [row.tobytes().hex() for row in taken["ids"]]


def ids_in(path: Path) -> set[str]:
    try:
        return set(ids_of(read(path)))
    except Refusal:
        return set()


def erase(site: SiteFolder, is_forgotten: Callable[[str], bool]) -> None:
    for path in files(site):
        try:
            taken = read(path)
        except Refusal:
            write_bytes(path, b"")  # still damaged, and now without ids
            continue
        stays = np.array([not is_forgotten(image) for image in ids_of(taken)], bool)
        if not stays.all():
            write_bytes(path, save({name: rows[stays] for name, rows in taken.items()}))
