"""The one decoder, for training, previews and prediction: a file to upright 8-bit pixels."""

import hashlib
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, UnidentifiedImageError

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.data import pillow_formats
from frugalfed.data.acquisition import Acquisition
from frugalfed.data.image_files import KINDS, START, kind_of
from frugalfed.data.picture import (
    MAX_BYTES,
    Depth,
    Frames,
    NotOfPatient,
    Origin,
    Picture,
    Reading,
    Unsupported,
    too_large,
)

T = TypeVar("T")

# Goes up whenever some file decodes to other pixels, so that caches are renewed. A model records
# the number that it was trained with, and `Reading` keeps the rules of each.
DECODER = 3
MAX_PIXELS = 250_000_000
THUMBNAIL_SIDE = 256  # a site caches its images at this size at most

_KIND_BY_SUFFIX = {".dcm": "DICOM", ".dicom": "DICOM", ".tga": "TGA"}  # which may have no mark
_NO_MEMORY = "there is too little memory to decode it. Keep the file, free some and try again"

Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # refused below


class Unreadable(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} cannot be read: {reason}.")
        self.reason = reason


class NoPicture(Unreadable):
    """A report or a segmentation, which belongs in an export and is only to be left out."""


@dataclass(frozen=True)
class Examined(Origin):
    thumbnail: Image.Image  # of the middle frame
    look: str  # the hash of the thumbnail; of a file of many frames, its `pixel_id`
    blank: bool  # all of one colour
    pixel_id: str  # of the stored pixels, so that it outlasts any change of metadata
    acquisition: Acquisition


def content_id(content: bytes | memoryview) -> str:
    """An image's identity, which no rename or move changes."""
    return hashlib.sha256(content).hexdigest()[:32]


def read_content(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Unreadable(path, f"it is over {MAX_BYTES // 2**30} GB. Save it smaller")
        return path.read_bytes()
    except MemoryError:
        raise Unreadable(path, _NO_MEMORY) from None
    except OSError as error:
        raise Unreadable(path, f"{error.strerror}. Check its permissions") from None


def decode(
    path: Path, content: bytes | None = None, small: bool = False, decoder: int = DECODER
) -> Image.Image:
    """A file's one picture as 8-bit grey or RGB; with `small`, at most THUMBNAIL_SIDE a side."""
    with _opened(path, content, small, decoder) as found:
        return detached(found.only(), small)


def detached(picture: Picture, small: bool = False) -> Image.Image:
    image = picture.shown(THUMBNAIL_SIDE if small else None)
    return image.copy() if image.format else image  # which lets go of the file


def describe(path: Path, content: bytes | None = None) -> Acquisition:
    """What a file's header says, with nothing decoded."""
    with _opened(path, content, small=True) as found:
        return found.acquisition()


def examine(path: Path, content: bytes | None = None) -> Examined:
    """All that a site keeps of a file. A large JPEG is hashed at the scale of its decoding."""
    content = read_content(path) if content is None else content
    with _opened(path, content, small=True) as found:
        if found.count > 1:
            return _examine_frames(found, content)
        about = found.acquisition()
        picture = found.picture(0)
        thumbnail = picture.shown(THUMBNAIL_SIDE)
        values = thumbnail.tobytes()
        look = content_id(values)
        stored = look if thumbnail is picture.stored else content_id(picture.stored_bytes())
        pixel_id = content_id(f"{picture.size()} {stored}".encode())
    blank = values.startswith(memoryview(values)[3:])  # each pixel is as the one before
    return Examined(thumbnail, look, blank, pixel_id, about, **vars(picture.origin))


def _examine_frames(found: Frames, content: bytes) -> Examined:
    """Two volumes may differ in any one slice, so all are hashed, but as they are stored."""
    about = found.acquisition()
    picture = found.picture(about.frames // about.volumes // 2)
    thumbnail = detached(picture.in_volume(), small=True)
    found.picture(found.count - 1)  # fails if the file is cut short
    stored = content_id(found.values() if found.values else content)
    pixel_id = content_id(f"{picture.size()} {found.count} {stored}".encode())
    return Examined(thumbnail, pixel_id, False, pixel_id, about, **vars(picture.origin))


def depth(path: Path, content: bytes | None = None) -> Depth | None:
    """`decode`'s picture in the file's own units. None if that adds nothing."""
    with _opened(path, content, small=False) as found:
        return found.only().depth()


class OpenFile:
    """A file whose frames are decoded as they are asked for."""

    def __init__(self, path: Path, content: bytes, small: bool, decoder: int) -> None:
        self.path = path
        self._kind = _kind(path, content)
        self._exits = ExitStack()
        self._frames = self._exits.enter_context(_opened(path, content, small, decoder))
        # A clip would have to go back to a key frame to give the same frame again.
        self._picture = lru_cache(maxsize=1)(self._frames.picture)

    def acquisition(self) -> Acquisition:
        with _errors_named(self.path, self._kind):
            return self._frames.acquisition()

    def use(self, at: int, work: Callable[[Picture], T]) -> T:
        """What `work` makes of a frame."""
        if at >= self._frames.count:
            raise Unreadable(self.path, "it has fewer frames than it had. Restore it")
        with _errors_named(self.path, self._kind):
            return work(self._picture(at))

    def close(self) -> None:
        self._exits.close()


def decoded_otherwise_before(path: Path) -> bool:
    """Whether an earlier decoder may have given other pixels. Reads only the header."""
    try:
        with path.open("rb") as file:
            kind = kind_of(file.read(START))
            return kind in ("DICOM", "TIFF", None) or not pillow_formats.is_ordinary(file)
    except Exception:  # decoding it will say what is wrong
        return True


def model_input(path: Path, size: int, channels: int, decoder: int = DECODER) -> Pixels:
    """What a model sees of a file: the same whether or not it comes by way of a site's cache."""
    return fit(decode(path, small=size <= THUMBNAIL_SIDE, decoder=decoder), size, channels)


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
def _opened(
    path: Path, content: bytes | None, small: bool, decoder: int = DECODER
) -> Iterator[Frames]:
    content = read_content(path) if content is None else content
    kind = _kind(path, content)
    reading = Reading(decoder, MAX_PIXELS, 2 * THUMBNAIL_SIDE if small else None)
    with _errors_named(path, kind), _open(kind, content, reading) as found:
        yield found


def _kind(path: Path, content: bytes) -> str:
    kind = kind_of(content[:START]) or _KIND_BY_SUFFIX.get(path.suffix.lower())
    if kind is None:
        raise Unreadable(path, f"it is no {KINDS} file. Convert or remove it")
    return kind


@contextmanager
def _errors_named(path: Path, kind: str) -> Iterator[None]:
    """Whatever goes wrong with the picture, also while it is used, names the file."""
    try:
        yield
    except NotOfPatient as error:
        raise NoPicture(path, str(error)) from None
    except Unsupported as error:
        raise Unreadable(path, str(error)) from None
    except Image.DecompressionBombError:
        raise Unreadable(path, too_large(MAX_PIXELS)) from None
    except UnidentifiedImageError:
        reason = f"it is not a whole {kind} file. Copy it again, or remove it"
        raise Unreadable(path, reason) from None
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


def _open(kind: str, content: bytes, reading: Reading) -> AbstractContextManager[Frames]:
    """These readers' libraries are slow to import."""
    if kind == "DICOM":
        from frugalfed.data.dicom import open_dicom

        return open_dicom(content, reading)
    if kind == "NIFTI":
        from frugalfed.data.nifti import read_nifti

        return nullcontext(read_nifti(content, reading))
    if kind == "VIDEO":
        from frugalfed.data.video import open_video

        return open_video(content, reading)
    if kind == "TIFF":
        from frugalfed.data.tiff import open_tiff

        return open_tiff(content, reading)
    return nullcontext(pillow_formats.read(kind, content, reading))
