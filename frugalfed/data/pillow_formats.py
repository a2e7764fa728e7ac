"""The formats that Pillow opens. Where it would cut values to 8 bits, imagecodecs reads them."""

import io
import struct
from typing import BinaryIO

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageFile

from frugalfed.data.acquisition import Acquisition
from frugalfed.data.colour_profiles import changes_colours
from frugalfed.data.jpeg_header import FRAME_HEADERS, JPEG_LS, j2k_bits, segments
from frugalfed.data.picture import (
    Deep,
    Frames,
    Picture,
    Reading,
    aspect_of,
    deep_colour,
    deep_grey,
)
from frugalfed.data.stretch import Values

_PNG_BITS = 24  # the place of that byte in a file
_MPO_ENTRIES = 0xB002

pi_heif.register_heif_opener()


def read(kind: str, content: bytes, reading: Reading) -> Frames:
    """`kind` is Pillow's name for the format."""
    if kind == "JPEG" and (rare := _rare_jpeg(content, reading)):
        return Frames(1, lambda _: rare)
    file = Image.open(io.BytesIO(content), formats=[kind])
    places = _views(content) if file.format == "MPO" else range(getattr(file, "n_frames", 1))
    reading.check_size(file.width, file.height, len(places))

    def picture(at: int) -> Picture:
        nonlocal file
        if places[at] < file.tell():  # Pillow cannot rewind every animation
            file = Image.open(io.BytesIO(content), formats=[kind])
        if len(places) > 1:
            file.seek(places[at])
        reading.check_size(file.width, file.height)
        stored = _stored(file, content, reading)
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
        aspect = reading.aspect(*_pixel_sides(file, content))
        return Picture(stored, orientation, file.info.get("icc_profile"), aspect)

    rate = _rate(file) if len(places) > 1 else 0
    return Frames(len(places), picture, lambda: Acquisition(len(places), rate=rate))


def _rate(file: ImageFile.ImageFile) -> float:
    """Frames a second, or 0 if it is no animation."""
    if file.format in ("WEBP", "AVIF"):  # which tell it only with a frame
        file.load()
    milliseconds = file.info.get("duration")
    return 1000 / milliseconds if milliseconds else 0


def is_ordinary(source: BinaryIO) -> bool:
    """Whether its header shows one 8-bit picture in sRGB, of square pixels and no clear grey."""
    source.seek(0)
    start = source.read(_PNG_BITS + 1)
    with Image.open(source, formats=["JPEG", "PNG", "BMP", "WEBP", "HEIF"]) as file:
        return not (
            (file.format == "PNG" and start[_PNG_BITS] == 16)
            or file.mode.startswith("I")
            or _has_clear_grey(file)
            or getattr(file, "n_frames", 1) > 1
            or aspect_of(*_pixel_sides(file, start)) != 1
            or changes_colours(file.info.get("icc_profile"))
        )


def _rare_jpeg(content: bytes, reading: Reading) -> Picture | None:
    """JPEG-LS, and JPEG of more than 8 bits, which Pillow does not open."""
    headers = (each for each in segments(content) if each[0] in FRAME_HEADERS)
    process, header = next(headers, (None, b"\x08"))
    if process != JPEG_LS and header[0] <= 8:
        return None
    import imagecodecs

    bits, height, width = struct.unpack_from(">BHH", header)
    reading.check_size(width, height)
    if b"\xff\xd9" not in content:  # libjpeg would fill the rest with grey
        raise ValueError("it is cut short")
    is_ls = process == JPEG_LS
    values = imagecodecs.jpegls_decode(content) if is_ls else imagecodecs.jpeg8_decode(content)
    if values.shape[:2] != (height, width):  # a plane for each colour
        values = np.moveaxis(values, 0, -1)
    return Picture(Image.fromarray(values) if bits == 8 else _deep(values, bits, reading))


def _views(content: bytes) -> list[int]:
    """A JPEG's pictures that are like its first. The others are previews, gain and depth maps."""
    file = Image.open(io.BytesIO(content), formats=["JPEG"])
    first, found = (file.size, file.mode), [0]
    for at, entry in list(enumerate(getattr(file, "mpinfo", {})[_MPO_ENTRIES]))[1:]:
        try:
            file.seek(at)
        except Exception:  # editors cut them off and keep the list, which Pillow meets in many ways
            continue
        if (file.size, file.mode) == first and "Thumbnail" not in entry["Attribute"]["MPType"]:
            found.append(at)
    return found


def _stored(file: ImageFile.ImageFile, content: bytes, reading: Reading) -> Image.Image | Deep:
    if file.format == "PNG" and _has_clear_grey(file) and reading.as_displayed:
        import imagecodecs

        # Pillow compares the transparent value with the pixels only if they have 8 bits.
        values = imagecodecs.png_decode(content)
        if values.dtype == np.uint8:
            return Image.fromarray(values)
        return _deep(values, 16, reading)
    if (found := _beyond_eight_bits(file, content)) is not None:
        return _deep(*found, reading)
    if reading.enough:  # a large JPEG decodes several times faster at a fraction of its size
        file.draft(None, (reading.enough, reading.enough))
    file.load()
    return deep_grey(np.asarray(file), reading) if file.mode[0] in "IF" else file


def _has_clear_grey(file: Image.Image) -> bool:
    return file.mode in ("1", "L", "I", "I;16") and "transparency" in file.info


def _beyond_eight_bits(file: ImageFile.ImageFile, content: bytes) -> tuple[Values, int] | None:
    """The values and their number of bits, if Pillow would lose some or be slow."""
    if file.format == "PPM":
        codec, _, start, details = file.tile[0]
        if codec != "ppm" or not isinstance(details, tuple) or details[-1] < 256:
            return None
        shape = file.height, file.width, len(file.getbands())
        words = np.frombuffer(content, ">u2", int(np.prod(shape)), start)
        return words.reshape(shape).astype(np.uint16), int(details[-1]).bit_length()
    if (bits := _bits(file, content)) <= 8:
        return None
    import imagecodecs  # slow to import

    if file.format == "PNG":
        return imagecodecs.png_decode(content), bits
    if file.format == "AVIF":
        return imagecodecs.avif_decode(content), bits
    return imagecodecs.jpeg2k_decode(content), bits


def _bits(file: ImageFile.ImageFile, content: bytes) -> int:
    if file.format == "PNG" and not file.mode.startswith("I") and file.tell() == 0:
        return content[_PNG_BITS]
    if file.format == "JPEG2000":
        return j2k_bits(content)
    if file.format == "AVIF" and not getattr(file, "is_animated", False):
        flags = content[content.index(b"av1C") + 6]
        return 12 if flags & 0x20 else 10 if flags & 0x40 else 8
    return 8


def _deep(values: Values, bits: int, reading: Reading) -> Deep:
    """Grey or RGB, with or without opacity."""
    values, white = np.atleast_3d(values), 2**bits - 1
    opacity = values[..., -1] / np.float32(white) if values.shape[2] in (2, 4) else None
    if values.shape[2] <= 2:
        return deep_grey(values[..., 0], reading, opacity)
    return deep_colour(values[..., :3], white, reading, opacity)


def _pixel_sides(file: Image.Image, start: bytes) -> tuple[float, float]:
    """A pixel's width and height, in any one unit."""
    info = file.info
    if sides := info.get("pixel_aspect_ratio"):
        return sides[0], sides[1]
    if file.format == "GIF" and start[12]:
        return start[12] + 15, 64
    if file.format == "PCX":  # whose resolution is often the size of a screen
        return 1, 1
    densities = [info.get("jfif_density") or info.get("aspect") or info.get("dpi")]
    if file.format in ("JPEG", "MPO"):
        tags = file.getexif()
        densities.append((tags.get(ExifTags.Base.XResolution), tags.get(ExifTags.Base.YResolution)))
    for density in filter(None, densities):
        try:
            across, down = map(float, density)
        except (TypeError, ValueError, ZeroDivisionError):  # a picture can be shown without it
            continue
        if across != down:
            return down, across
    return 1, 1
