"""The one decoder: image files to upright 8-bit pixels."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError

SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})


def content_id(content: bytes) -> str:
    """An image's identity, which no rename or move changes."""
    return hashlib.sha256(content).hexdigest()[:32]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def image_files(folder: Path) -> Iterator[Path]:
    """Images at any depth, in a fixed order, without what editors and archivers leave behind."""
    for path in sorted(folder.iterdir()):
        if is_hidden(path.name):
            continue
        if path.is_dir():
            yield from image_files(path)
        elif path.suffix.lower() in SUFFIXES:
            yield path


def decode(path: Path) -> Image.Image:
    """The whole picture as 8-bit grey or RGB, the right way up."""
    try:
        with Image.open(path) as file:
            return _eight_bit(ImageOps.exif_transpose(file))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} cannot be read as an image ({error}). Replace or remove it."
        ) from None


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow's own conversion clips at 255, which turns a 12-bit scan white.
        values = np.asarray(image, dtype=np.float32)
        values = (values - values.min()) * (255 / (np.ptp(values) or 1))
        return Image.fromarray(values.round().astype(np.uint8))
    if image.has_transparency_data:
        # Dropping the alpha channel would show colours that no viewer shows.
        black = Image.new("RGBA", image.size, "black")
        return Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def fit(image: Image.Image, size: int, channels: int) -> Pixels:
    """Resize to a square: [channels, size, size]."""
    resized = image.resize((size, size), Image.Resampling.BILINEAR)
    pixels = np.asarray(resized.convert("L" if channels == 1 else "RGB"))
    return pixels.reshape(size, size, channels).transpose(2, 0, 1)
