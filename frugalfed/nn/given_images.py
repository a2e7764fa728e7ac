"""Images as a program gives them: paths, PIL images and arrays."""

import io
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.settings import Preprocessing
from frugalfed.data.images import THUMBNAIL_SIDE, decode, fit, model_input

PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
CHANNELS_LAST = (1, 3, 4)  # the lengths at which an axis is taken for the channels
CHANNELS_FIRST = (1, 3)

Given = str | PathLike[str] | Image.Image | NDArray[Any]


def each_image(images: Given | Iterable[Given]) -> list[Given]:
    """One image or several, as a list. An array that could be either is refused."""
    if isinstance(images, str | PathLike | Image.Image):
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


def pixels_of(image: Given, name: str, inputs: Preprocessing) -> Pixels:
    """What a model sees of the image, which `name` stands for in errors."""
    if isinstance(image, str | PathLike):
        if not Path(image).is_file():
            raise InputError(f"{image} is not a file. Give an image's path, or a list of them.")
        return model_input(Path(image), inputs.size, inputs.channels, inputs.decoder)
    picture = image if isinstance(image, Image.Image) else _picture(np.asarray(image), name)
    decoded = decode(Path(name), _as_file(picture), inputs.size <= THUMBNAIL_SIDE, inputs.decoder)
    return fit(decoded, inputs.size, inputs.channels)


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
