"""The images, labels and sides that each cycle of a run works with, as files in `state/`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from frugalfed.client.site.folder import SiteFolder
from frugalfed.core import formats
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes
from frugalfed.data.cases import Cases

ID_BYTES = 16


def _with_patients(taken: NamedArrays) -> NamedArrays:
    return {"patients": np.arange(len(taken["ids"]))} | taken


def _with_patient_keys(taken: NamedArrays) -> NamedArrays:
    """Each patient goes by the id of their first image."""
    _, first, patient = np.unique(taken["patients"], return_index=True, return_inverse=True)
    return {"patient_keys": taken["ids"][first[patient]]} | taken


# The file has no number, so every step is taken, and adds only what is missing.
_STEPS: formats.Steps = {2: _with_patients, 3: _with_patient_keys}


def file_of(site: Path, run: str, cycle: int | str) -> Path:
    return site / "state" / run / f"cycle-{cycle}.safetensors"


def files(site: SiteFolder, run: str = "*") -> list[Path]:
    return sorted(site.path.glob(file_of(Path(), run, "*").as_posix()))


def read(path: Path) -> NamedArrays:
    try:
        return formats.migrated(load_file(path), 1, _STEPS, path)
    except SafetensorError:
        raise Refusal(
            f"Its record of this run, {path.name} in `state`, is damaged. Restore it, or start a "
            "new run."
        ) from None


def as_array(ids: Iterable[str]) -> NDArray[np.uint8]:
    return np.frombuffer(bytes.fromhex("".join(ids)), np.uint8).reshape(-1, ID_BYTES)


def ids_of(taken: NamedArrays, name: str = "ids") -> list[str]:
    return [row.tobytes().hex() for row in taken[name]]


def cases_of(taken: NamedArrays) -> Cases:
    return Cases(ids_of(taken), taken["patients"], taken["labels"])


def ids_in(path: Path) -> set[str]:
    try:
        return set(ids_of(read(path)))
    except Refusal:
        return set()


def forgotten_names(site: SiteFolder, is_forgotten: Callable[[str], bool]) -> set[str]:
    """The pinned ids of those images, and the keys of the patients who have no other image."""
    gone = set()
    staying = set()
    for path in files(site):
        with suppress(Refusal):
            taken = read(path)
            for image, key in zip(ids_of(taken), ids_of(taken, "patient_keys"), strict=True):
                if is_forgotten(image):
                    gone |= {image, key}
                else:
                    staying.add(key)
    return gone - staying


def erase(site: SiteFolder, is_forgotten: Callable[[str], bool]) -> None:
    for path in files(site):
        try:
            taken = read(path)
        except Refusal:
            write_bytes(path, b"")  # still damaged, and now without ids
            continue
        stays = np.array([not is_forgotten(image) for image in ids_of(taken)], bool)
        if not stays.all():
            stored = load_file(path)  # not migrated: a patient's key may be a forgotten id
            write_bytes(path, save({name: rows[stays] for name, rows in stored.items()}))
