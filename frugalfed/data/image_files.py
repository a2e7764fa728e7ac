"""Finding the images in an untidy folder."""

import os
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = frozenset(
    {".bmp", ".dcm", ".dicom", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".png"}
    | {".tif", ".tiff", ".webp"}
)
# Listed so that they are reported as unreadable, and not passed over in silence.
UNSUPPORTED = frozenset(
    {
        ".avif",
        ".cr2",
        ".dng",
        ".gif",
        ".jp2",
        ".jxl",
        ".ndpi",
        ".nef",
        ".nii",
        ".pgm",
        ".ppm",
        ".svs",
    }
)
DICOM_MARK = slice(128, 132)


def is_dicom(start: bytes) -> bool:
    return start[DICOM_MARK] == b"DICM"


def image_files(folder: Path) -> Iterator[Path]:
    """Images at any depth, in a fixed order, without what editors and archivers leave behind."""
    return _walk(folder, frozenset())


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link that leads back up
        return
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith((".", "@eaDir")) or entry.name in ("__MACOSX", "DICOMDIR"):
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, above | {real})
        elif entry.is_file() and _is_image(path):
            yield path


def _is_image(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES or path.suffix.lower() in UNSUPPORTED:
        return True
    try:
        with path.open("rb") as file:  # DICOM files often have no extension
            return is_dicom(file.read(DICOM_MARK.stop))
    except OSError:
        return False
