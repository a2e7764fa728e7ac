"""Cases as a program gives them: paths, PIL images, arrays, and mappings from parts to those."""

import io
import warnings
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from frugalfed.core.errors import InputError, choices
from frugalfed.data.frames import CaseFrames
from frugalfed.data.images import THUMBNAIL_SIDE, Unreadable, decode, fit
from frugalfed.data.part_names import KnownParts
from frugalfed.nn.case_reader import SINGLE_IMAGES, USE_MEDICAL, CaseReader

PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
CHANNELS_LAST = (1, 3, 4)  # the lengths at which an axis is taken for the channels
CHANNELS_FIRST = (1, 3)

GivenPart = str | PathLike[str] | Image.Image | NDArray[Any]
Given = GivenPart | Mapping[str, GivenPart]


def each_case(images: Given | Iterable[Given]) -> list[Given]:
    """One case or several, as a list. An array is never a volume, whose axes it could not tell.

    One that could be either one image or several is refused.
    """
    if isinstance(images, str | PathLike | Image.Image | Mapping):
        return [images]
    if not isinstance(images, np.ndarray):
        return list(images)
    if images.ndim < 3 or (images.ndim == 3 and images.shape[2] in CHANNELS_LAST):
        return [images]
    if images.ndim == 3 and len(images) in (3, 4):
        raise InputError(
            f"An array of shape {images.shape} may be one colour image or {len(images)} grey ones. "
            "For one image, put the channels last. For several, give list(array)."
        )
    return list(images)


def frames_of(case: Given, name: str, reader: CaseReader) -> CaseFrames:
    """What a model sees of the case, which `name` stands for in errors."""
    if isinstance(case, Mapping):
        frames = _of_parts(case, name, reader)
    else:
        frames = _of_whole(case, name, reader)
    if len(frames.pixels) > 1 and not reader.pools:
        raise InputError(f"{name} has several parts, and {SINGLE_IMAGES}. {USE_MEDICAL}")
    if lacking := [part for part in reader.parts if part not in frames.parts]:
        _warn(f"{name} lacks the part {' and the part '.join(lacking)}. Name each in a dict.")
    return frames


def _of_parts(parts: Mapping[str, GivenPart], name: str, reader: CaseReader) -> CaseFrames:
    if not parts:
        raise InputError(f"{name} has no part. Give at least one.")
    known = KnownParts(reader.parts)
    pixels = []
    names: list[str] = []
    for given, image in parts.items():
        part = known.spelling(str(given)) if reader.parts else str(given)
        if part is None:
            fix = choices(str(given), reader.parts)
            raise InputError(f"{name}: the model knows no part {given}. {fix}")
        pixels.append(_of_whole(image, f"{name}, part {given}", reader).pixels)
        names += [part] * len(pixels[-1])
    return CaseFrames(np.concatenate(pixels), tuple(names))


def _of_whole(image: GivenPart, name: str, reader: CaseReader) -> CaseFrames:
    if isinstance(image, str | PathLike):
        return _of_path(Path(image), reader)
    inputs = reader.inputs
    picture = image if isinstance(image, Image.Image) else _picture(np.asarray(image), name)
    decoded = decode(Path(name), _as_file(picture), inputs.size <= THUMBNAIL_SIDE, inputs.decoder)
    return CaseFrames.of_image(fit(decoded, inputs.size, inputs.channels))


def _of_path(path: Path, reader: CaseReader) -> CaseFrames:
    """Of a file, or of a folder that holds one case."""
    if path.is_file():
        return reader.frames(path.parent, reader.case_of(path))
    listed = reader.listed(path)
    for file, reason in listed.unreadable:
        raise Unreadable(file, reason)
    if len(listed.cases) > 1:
        raise InputError(
            f"{path} holds {len(listed.cases)} cases, such as {listed.cases[0].name} and "
            f"{listed.cases[1].name}. Give a list of paths, or one case's parts as a dict."
        )
    (case,) = listed.cases
    for problem in case.problems:
        if not any(f"part {part}" in problem for part in reader.parts):  # a dict may supply those
            _warn(f"{path}: {problem}.")
    return reader.frames(listed.root, case)


def _warn(problem: str) -> None:
    warnings.warn(problem, stacklevel=2)


def _picture(array: NDArray[Any], name: str) -> Image.Image:
    values = array
    if array.ndim == 3 and array.shape[2] not in CHANNELS_LAST and len(array) in CHANNELS_FIRST:
        values = np.moveaxis(array, 0, -1)
    if values.shape[2:] == (1,):
        values = values[..., 0]
    is_grey = values.ndim == 2 and values.dtype in (np.uint8, np.uint16)
    is_colour = values.shape[2:] in ((3,), (4,)) and values.dtype == np.uint8
    if not (values.size and (is_grey or is_colour)):
        raise InputError(
            f"{name} is {array.dtype} of shape {array.shape}. Give uint8 from 0 to 255, as "
            "[height, width] or [height, width, 3]; grey may also be uint16."
        )
    return Image.fromarray(values)


def _as_file(image: Image.Image) -> bytes:
    """Without loss, so that the one decoder treats it as it treats the images of a site."""
    file = io.BytesIO()
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    if image.mode in PNG_MODES:
        image.save(file, "PNG", compress_level=0, exif=tags)
    else:
        image.save(file, "TIFF", compression="raw", exif=tags)
    return file.getvalue()
