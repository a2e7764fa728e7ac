"""The one decoder, for training, previews and prediction: a file to upright 8-bit pixels."""

import hashlib
import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.data.image_files import is_dicom

MAX_PIXELS = 250_000_000
MAX_BYTES = 2**30
THUMBNAIL_SIDE = 256  # a site caches its images at this size at most
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF")

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # refused below


class Unreadable(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} cannot be read: {reason}.")
        self.reason = reason


class Unsupported(ValueError):
    """A whole file that is no single picture within the limits. Its text includes the fix."""


def content_id(content: bytes) -> str:
    """An image's identity, which no rename or move changes."""
    return hashlib.sha256(content).hexdigest()[:32]


def read_content(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Unreadable(path, f"it is over {MAX_BYTES // 2**20} MB. Save it smaller")
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(path, f"{error.strerror}. Check its permissions") from None


def decode(path: Path, content: bytes | None = None, small: bool = False) -> Image.Image:
    """The picture as 8-bit grey or RGB; with `small`, at most THUMBNAIL_SIDE on each side."""
    content = read_content(path) if content is None else content
    try:
        if is_dicom(content) or path.suffix.lower() in (".dcm", ".dicom"):
            from frugalfed.data.dicom import decode_dicom  # pydicom is slow to import

            image = decode_dicom(content)
        else:
            image = _decode_picture(content, small)
    except Unsupported as error:
        raise Unreadable(path, str(error)) from None
    except Image.DecompressionBombError:
        raise Unreadable(path, _TOO_LARGE) from None
    except UnidentifiedImageError:
        kinds = "JPEG, PNG, TIFF, BMP, WebP, HEIC or DICOM"
        raise Unreadable(path, f"it is not a whole {kinds} file. Convert or remove it") from None
    except Exception as error:  # decoders raise all kinds on damaged files
        raise Unreadable(path, f"it is damaged ({error}). Copy it again, or remove it") from None
    if not small:
        return image
    sides = min(image.width, THUMBNAIL_SIDE), min(image.height, THUMBNAIL_SIDE)
    return image.resize(sides, Image.Resampling.BILINEAR)


def model_input(path: Path, size: int, channels: int) -> Pixels:
    """What a model sees of a file: the same whether or not it comes by way of a site's cache."""
    return fit(decode(path, small=size <= THUMBNAIL_SIDE), size, channels)


def fit(image: Image.Image, size: int, channels: int) -> Pixels:
    """Resize to a square: [channels, size, size]."""
    resized = image.resize((size, size), Image.Resampling.BILINEAR)
    pixels = np.asarray(resized.convert("L" if channels == 1 else "RGB"))
    return pixels.reshape(size, size, channels).transpose(2, 0, 1)


def as_png(image: Image.Image, longest_side: int | None = None) -> bytes:
    """A preview that any browser shows, with none of the original's metadata."""
    bare = Image.frombytes(image.mode, image.size, image.tobytes())
    if longest_side is not None:
        bare.thumbnail((longest_side, longest_side))
    buffer = io.BytesIO()
    bare.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def stretched(values: NDArray[Any], span: tuple[float, float] | None = None) -> Pixels:
    """Map `span`, or else the picture's own darkest and brightest value, to 0..255."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = span or (values.min(), values.max())
    pixels: Pixels = (
        ((values - low) * (255 / (high - low or 1))).round().clip(0, 255).astype(np.uint8)
    )
    return pixels


_TOO_LARGE = f"it has over {MAX_PIXELS // 10**6} megapixels. Save it smaller"


def check_size(width: int, height: int, frames: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unsupported(_TOO_LARGE)
    if frames > 1:
        raise Unsupported(f"it has {frames} frames. Save each as a file of its own")


def _decode_picture(content: bytes, small: bool) -> Image.Image:
    with Image.open(io.BytesIO(content), formats=FORMATS) as file:
        # Further frames of a JPEG or a HEIC are only its previews and depth maps.
        frames = 1 if file.format in ("MPO", "HEIF") else getattr(file, "n_frames", 1)
        check_size(file.width, file.height, frames)
        if small:  # a large JPEG decodes several times faster at a fraction of its size
            file.draft(None, (2 * THUMBNAIL_SIDE, 2 * THUMBNAIL_SIDE))
        image = ImageOps.exif_transpose(file)
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow's own conversion clips at 255, which turns a 12-bit scan white.
        return Image.fromarray(stretched(np.asarray(image)))
    if image.has_transparency_data:
        # Dropping the alpha channel would show colours that no viewer shows.
        black = Image.new("RGBA", image.size, "black")
        return Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    return image.convert("L" if image.mode in ("1", "L") else "RGB")
