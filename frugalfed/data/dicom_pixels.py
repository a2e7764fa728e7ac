"""A DICOM file's stored values, from any transfer syntax.

pydicom reads those that are plain or run-length coded. Its plugins for all of the JPEG family
include a GPL library, so those go to imagecodecs.
"""

import struct

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.processing import convert_color_space
from pydicom.pixels.utils import get_expected_length, pixel_array

from frugalfed.data.jpeg_header import (
    FRAME_HEADERS,
    J2K_START,
    JPEG_LS,
    LOSSLESS,
    j2k_bits,
    segments,
)
from frugalfed.data.picture import Unsupported
from frugalfed.data.stretch import Values

_JFIF, _ADOBE = 0xE0, 0xEE
_RETIRED_JPEG = ("1.2.840.10008.1.2.4.53", "1.2.840.10008.1.2.4.55")  # progressive
_CODED = {
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
    *_RETIRED_JPEG,
}


class StoredFrames:
    """The frames that a file holds, which may be more than its header counts."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._syntax = syntax = data.file_meta.TransferSyntaxUID
        self._coded: list[bytes] = []
        declared = int(data.NumberOfFrames)
        if syntax in _CODED or syntax == uid.RLELossless:
            self._coded = list(generate_frames(data.PixelData, number_of_frames=declared))
            held = len(self._coded)
        elif syntax in uid.UncompressedTransferSyntaxes:
            length, expected = len(data.get("PixelData") or b""), get_expected_length(data)
            is_exact = "PixelData" not in data or 0 <= length - expected <= 1
            held = declared if is_exact else declared * length // expected
        else:
            raise Unsupported(
                f"there is no decoder for its pixels ({syntax.name}). Export it uncompressed"
            )
        if held < declared:
            raise ValueError("it is cut short")
        self.count = data.NumberOfFrames = held

    def values(self, at: int) -> Values:
        """[H, W], or [H, W, 3] as RGB."""
        data = self._data
        if self._syntax in _CODED:
            values, is_rgb = _decoded(self._coded[at], data)
        else:
            values, is_rgb = _plain(data, at if self.count > 1 else None), False
        if values.ndim > (2 if data.SamplesPerPixel == 1 else 3) and not self._coded:
            raise ValueError("it holds more pixels than its header counts")
        if values.ndim == 3 and not is_rgb and data.PhotometricInterpretation.startswith("YBR"):
            return _from_ybr(values, data)
        return values


def _plain(data: Dataset, at: int | None) -> Values:
    values = pixel_array(data, index=at, raw=True, correct_unused_bits=False)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if "PixelData" not in data or data.BitsAllocated == 1:
        return values
    high_bit = data.get("HighBit") or 0
    top = high_bit + 1 if data.BitsStored <= high_bit < data.BitsAllocated else data.BitsStored
    return _bits_of(values, data.BitsStored, top, bool(data.PixelRepresentation))


def _bits_of(values: Values, count: int, top: int, signed: bool) -> Values:
    """The `count` bits below bit `top`. The others may hold anything, such as an overlay."""
    width = 8 * values.itemsize
    values = values.view(f"{'i' if signed else 'u'}{values.itemsize}")
    return values if count >= width else (values << (width - top)) >> (width - count)


def _decoded(frame: bytes, data: Dataset) -> tuple[Values, bool]:
    """The values, and whether the codec has made RGB of them. The frame tells which codec."""
    if frame.startswith(b"\xff\xd8"):
        values, is_rgb = _jpeg(frame, data)
        bits = data.BitsStored
    else:
        start = frame.index(J2K_START)
        right, bottom, left, top = struct.unpack_from(">4I", frame, start + 8)
        _check_shape(data, bottom - top, right - left)
        bits = j2k_bits(frame)
        values = imagecodecs.jpeg2k_decode(frame[start:])
        is_rgb = data.PhotometricInterpretation in ("YBR_ICT", "YBR_RCT") or _has_mct(frame, start)
        if values.dtype.kind == "u":
            bits = min(bits, data.BitsStored)
    if data.PixelRepresentation and values.dtype.kind == "u":  # the codec knew of no sign
        values = _bits_of(values, bits, bits, signed=True)
    elif not data.PixelRepresentation and values.dtype.kind == "i":
        values = _bits_of(values, bits, bits, signed=False)
    return values, is_rgb


def _has_mct(frame: bytes, start: int) -> bool:
    """Whether JPEG 2000 did the colour transform itself, whatever the DICOM header calls it."""
    return any(marker == 0x52 and body[4] for marker, body in segments(frame[start:]))


def _jpeg(frame: bytes, data: Dataset) -> tuple[Values, bool]:
    found = dict(segments(frame))
    process = next((marker for marker in FRAME_HEADERS if marker in found), None)
    if process is None or b"\xff\xd9" not in frame:  # libjpeg would fill the rest with grey
        raise ValueError("its JPEG data is not whole")
    header = found[process]
    _check_shape(data, *struct.unpack_from(">HH", header, 1))
    if process == JPEG_LS:
        values = imagecodecs.jpegls_decode(frame)
        planar = values.ndim == 3 and values.shape[:2] != (data.Rows, data.Columns)
        return np.moveaxis(values, 0, -1) if planar else values, False
    if header[5] == 1:
        return imagecodecs.jpeg8_decode(frame), False
    named_rgb = header[6::3].upper() == b"RGB"
    if process == LOSSLESS:
        return imagecodecs.jpeg8_decode(frame, colorspace="RGB", outcolorspace="RGB"), named_rgb
    # What the stream says of its colours counts before what the DICOM header says.
    adobe = found.get(_ADOBE, b"")
    if adobe.startswith(b"Adobe") and len(adobe) >= 12:
        coded_as_rgb = adobe[11] == 0
    elif named_rgb or found.get(_JFIF, b"").startswith(b"JFIF") or len(set(header[7::3])) > 1:
        coded_as_rgb = named_rgb
    else:
        coded_as_rgb = data.PhotometricInterpretation == "RGB"
    space = "RGB" if coded_as_rgb else "YCbCr"
    return imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace="RGB"), True


def _check_shape(data: Dataset, height: int, width: int) -> None:
    """Before decoding, since the limit on size was checked against the header."""
    if (height, width) != (data.Rows, data.Columns):
        raise ValueError(f"its pixels are {width} by {height}, which its header contradicts")


def _from_ybr(values: Values, data: Dataset) -> Values:
    if values.dtype != np.uint8 or "FULL" not in data.PhotometricInterpretation:
        raise Unsupported(
            f"its colours are {data.BitsStored}-bit {data.PhotometricInterpretation}. "
            "Export it as RGB"
        )
    return convert_color_space(values, "YBR_FULL", "RGB")
