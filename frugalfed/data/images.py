"""The one decoder, for training, previews and prediction: a file to upright 8-bit pixels."""

import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.data.image_files import START, kind_of
from frugalfed.data.picture import (
    Deep,
    Picture,
    Unsupported,
    changes_colours,
    check_size,
    deep_colour,
    deep_grey,
    too_large,
)

DECODER = 2  # goes up whenever some file decodes to other pixels, so that caches are renewed
MAX_PIXELS = 250_000_000
MAX_BYTES = 2**30
THUMBNAIL_SIDE = 256  # a site caches its images at this size at most
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "HEIF")  # those that Pillow reads for us

_NO_MEMORY = "there is too little memory to decode it. Keep the file, free some and try again"

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # refused below


class Unreadable(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} cannot be read: {reason}.")
        self.reason = reason


@dataclass(frozen=True)
class Examined:
    thumbnail: Image.Image
    look: str  # the hash of the thumbnail
    blank: bool  # all of one colour
    pixel_id: str  # of the stored pixels, so that it outlasts any change of metadata
    patient: str  # DICOM's PatientID, or empty
    issuer: str  # of that id, or empty


def content_id(content: bytes) -> str:
    """An image's identity, which no rename or move changes."""
    return hashlib.sha256(content).hexdigest()[:32]


def read_content(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Unreadable(path, f"it is over {MAX_BYTES // 2**20} MB. Save it smaller")
        return path.read_bytes()
    except MemoryError:
        raise Unreadable(path, _NO_MEMORY) from None
    except OSError as error:
        raise Unreadable(path, f"{error.strerror}. Check its permissions") from None


def decode(path: Path, content: bytes | None = None, small: bool = False) -> Image.Image:
    """The picture as 8-bit grey or RGB; with `small`, at most THUMBNAIL_SIDE on each side."""
    with _opened(path, content, small) as picture:
        image = picture.shown(THUMBNAIL_SIDE if small else None)
        return image.copy() if image.format else image  # which lets go of the file


def examine(path: Path, content: bytes | None = None) -> Examined:
    """All that a site keeps of a file. A large JPEG is hashed at the scale of its decoding."""
    with _opened(path, content, small=True) as picture:
        thumbnail = picture.shown(THUMBNAIL_SIDE)
        values = thumbnail.tobytes()
        look = content_id(values)
        stored = look if thumbnail is picture.stored else content_id(picture.stored_bytes())
        pixel_id = content_id(f"{picture.size()} {stored}".encode())
    blank = values.startswith(memoryview(values)[3:])  # each pixel is as the one before
    return Examined(thumbnail, look, blank, pixel_id, picture.patient, picture.issuer)


def full_depth(path: Path, content: bytes | None = None) -> NDArray[np.float32] | None:
    """`decode`'s picture from 0 to 1, neither rounded nor clipped. None if that adds nothing."""
    with _opened(path, content, small=False) as picture:
        return picture.full_depth()


def decoded_otherwise_before(path: Path) -> bool:
    """Whether decoder 1, of release 0.1.0, may have given other pixels. Reads only the header."""
    try:
        with path.open("rb") as file:
            start = file.read(START)
            if kind_of(start) in ("DICOM", "TIFF", None) or _is_deep_png(start):
                return True
            with Image.open(file, formats=FORMATS) as image:
                return changes_colours(image.info.get("icc_profile"))
    except Exception:  # decoding it will say what is wrong
        return True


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


@contextmanager
def _opened(path: Path, content: bytes | None, small: bool) -> Iterator[Picture]:
    """Whatever goes wrong with the picture, also while it is used, names the file."""
    content = read_content(path) if content is None else content
    try:
        yield _read(path, content, small)
    except Unsupported as error:
        raise Unreadable(path, str(error)) from None
    except Image.DecompressionBombError:
        raise Unreadable(path, too_large(MAX_PIXELS)) from None
    except UnidentifiedImageError:
        kinds = "JPEG, PNG, TIFF, BMP, WebP, HEIC or DICOM"
        raise Unreadable(path, f"it is not a whole {kinds} file. Convert or remove it") from None
    except Exception as error:  # decoders raise all kinds on damaged files
        if _is_for_lack_of_memory(error):
            reason = _NO_MEMORY
        elif isinstance(error, ImportError):
            reason = f"its decoder does not load ({error}). Install frugalfed again"
        else:
            reason = f"it is damaged ({error}). Copy it again, or remove it"
        raise Unreadable(path, reason) from None


def _is_for_lack_of_memory(error: Exception) -> bool:
    """Some codecs say only that they failed, so see whether there is memory to be had."""
    try:
        np.empty(2**28, np.uint8)  # reserved, and never touched
    except MemoryError:
        return True
    return isinstance(error, MemoryError) or "memory" in str(error).lower()


def _read(path: Path, content: bytes, small: bool) -> Picture:
    """The kind of file is told by its content. pydicom and tifffile are slow to import."""
    kind = kind_of(content[:START])
    if kind == "DICOM" or (kind is None and path.suffix.lower() in (".dcm", ".dicom")):
        from frugalfed.data.dicom import read_dicom

        return read_dicom(content, MAX_PIXELS)
    if kind == "TIFF":
        from frugalfed.data.tiff import read_tiff

        return read_tiff(content, MAX_PIXELS)
    file = Image.open(io.BytesIO(content), formats=FORMATS)
    # Further frames of a JPEG or a HEIC are only its previews and depth maps.
    frames = 1 if file.format in ("MPO", "HEIF") else getattr(file, "n_frames", 1)
    check_size(file.width, file.height, frames, MAX_PIXELS)
    if small:  # a large JPEG decodes several times faster at a fraction of its size
        file.draft(None, (2 * THUMBNAIL_SIDE, 2 * THUMBNAIL_SIDE))
    file.load()
    return Picture(
        _deep_png(file, content) if _is_deep_png(content) else file,
        file.getexif().get(ExifTags.Base.Orientation, 1),
        file.info.get("icc_profile"),
    )


def _is_deep_png(start: bytes) -> bool:
    return start.startswith(b"\x89PNG") and start[24:25] == b"\x10"


def _deep_png(file: Image.Image, content: bytes) -> Deep:
    """Pillow clips grey at 255 and keeps colour's high byte: a 12-bit scan turns white or black."""
    if file.mode.startswith("I"):
        return deep_grey(np.asarray(file))
    import imagecodecs

    values, white = imagecodecs.png_decode(content), 2**16 - 1
    opacity = values[..., -1] / np.float32(white) if values.shape[2] in (2, 4) else None
    if values.shape[2] == 2:
        return deep_grey(values[..., 0], opacity=opacity)
    return deep_colour(values[..., :3], white, opacity)
