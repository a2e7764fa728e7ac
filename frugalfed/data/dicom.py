"""Single-frame DICOM, shown as the standard says (PS3.3 C.7.6.3, C.11 and C.7.6.16).

The look-up tables are applied here, since pydicom 3.0's own functions overflow on 8-bit tables,
ignore a palette's byte order and refuse headers that scanners write.
"""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import Dataset, uid
from pydicom.pixels.processing import apply_color_lut

from frugalfed.core.arrays import Floats, Mask
from frugalfed.data.dicom_pixels import stored_values
from frugalfed.data.picture import (
    Deep,
    Picture,
    Shade,
    Unsupported,
    Values,
    between,
    check_size,
    deep_colour,
    not_finite,
    own_span,
)

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_COLOURS = ("Red", "Green", "Blue")

# They name no file, and may quote a patient's details. What matters to the picture is an error.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")


def read_dicom(content: bytes, max_pixels: int) -> Picture:
    data = pydicom.dcmread(io.BytesIO(content), force=True)
    if not any(key in data for key in _PIXELS):
        if "Rows" in data and "BitsAllocated" in data:
            raise Unsupported("it has a DICOM header but no pixels. Copy it again, or remove it")
        raise Unsupported("it holds no DICOM picture. Remove it")
    data.NumberOfFrames = int(_number(data, "NumberOfFrames") or 1)
    check_size(data.Columns, data.Rows, data.NumberOfFrames, max_pixels)
    _fill_in(data)
    values = stored_values(data, max_pixels)
    optics = (data.get("OpticalPathSequence") or [data])[0]
    return Picture(
        _colour(values, data) if values.ndim == 3 or _has_palette(data) else _grey(values, data),
        profile=data.get("ICCProfile") or optics.get("ICCProfile"),
        patient=_text(data, "PatientID"),
        issuer=_text(data, "IssuerOfPatientID"),
    )


def _fill_in(data: Dataset) -> None:
    """What old scanners and anonymisers leave out, where it can be only one thing."""
    if not data.file_meta.get("TransferSyntaxUID"):
        little = data.original_encoding[1]
        syntax = uid.ImplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        data.file_meta.TransferSyntaxUID = syntax
    usual = {"SamplesPerPixel": 1, "PlanarConfiguration": 0}
    if "PixelData" in data:
        usual |= {"BitsStored": data.BitsAllocated, "PixelRepresentation": 0}
    for key, value in usual.items():
        if data.get(key) is None:
            setattr(data, key, value)
    if not data.get("PhotometricInterpretation"):
        data.PhotometricInterpretation = "MONOCHROME2" if data.SamplesPerPixel == 1 else "RGB"
    if data.SamplesPerPixel not in (1, 3):
        raise Unsupported(f"its colours are {data.PhotometricInterpretation}. Export it as RGB")


def _listed(value: Any) -> list[Any]:
    several = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    return [each for each in (value if several else [value]) if each not in (None, "")]


def _text(data: Dataset, key: str) -> str:
    return "\\".join(map(str, _listed(data.get(key)))).strip(" \0")


def _number(data: Dataset, key: str) -> float | None:
    """A tag's first value. An empty tag is as none."""
    return next((float(each) for each in _listed(data.get(key)) if str(each).strip()), None)


def _group(data: Dataset, key: str) -> Dataset:
    """Enhanced files keep in functional groups what others have at the top level."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if data.get(groups) and (items := data[groups][0].get(key)):
            item: Dataset = items[0]
            return item
    return data


@dataclass(frozen=True)
class _Table:
    entries: Values
    first: int  # the value that the first entry stands for
    white: int

    @classmethod
    def read(cls, descriptor: Sequence[int], content: Any, data: Dataset, signed: bool) -> "_Table":
        """With `signed`, the values that are looked up can be negative."""
        count, first, bits = descriptor[0] % 2**16 or 2**16, descriptor[1], descriptor[2]
        if isinstance(content, bytes):
            order = "<" if data.file_meta.TransferSyntaxUID.is_little_endian else ">"
            entries = np.frombuffer(content, f"{order}u2").astype("<u2")
        else:
            entries = np.array(_listed(content), np.int64).astype("<u2")
        if len(entries) < count and len(entries) == (count + 1) // 2:  # two to a word
            entries, bits = entries.view(np.uint8), 8
        if len(entries) < count:
            raise ValueError("a look-up table is cut short")
        entries = entries[:count]
        if signed and first >= 2**15:  # its type is often not recorded
            first -= 2**16
        return cls(entries, first, 2**bits - 1 if int(entries.max()) < 2**bits else 2**16 - 1)

    @classmethod
    def first_of(cls, items: Any, data: Dataset, signed: bool) -> "_Table | None":
        if not (items and _listed(items[0].get("LUTData")) and items[0].get("LUTDescriptor")):
            return None
        return cls.read(items[0].LUTDescriptor, items[0].LUTData, data, signed)

    def __call__(self, values: Floats) -> Floats:
        places = (values - self.first).round().clip(0, len(self.entries) - 1)
        return np.asarray(self.entries[places.astype(np.intp)], np.float64)

    def shade(self, values: Floats) -> Floats:
        return self(values) / self.white


def _has_palette(data: Dataset) -> bool:
    return bool(data.PhotometricInterpretation == "PALETTE COLOR")


def _colour(values: Values, data: Dataset) -> Image.Image | Deep:
    if not _has_palette(data):
        if values.dtype == np.uint8:
            return Image.fromarray(values)
        return deep_colour(values, 2**data.BitsStored - 1)
    if "RedPaletteColorLookupTableData" in data:
        tables = [
            _Table.read(
                data[f"{colour}PaletteColorLookupTableDescriptor"].value,
                data[f"{colour}PaletteColorLookupTableData"].value,
                data,
                values.dtype.kind == "i",
            )
            for colour in _COLOURS
        ]
    else:  # in segments, which pydicom unrolls
        count, first, bits = data.RedPaletteColorLookupTableDescriptor
        entries = apply_color_lut(np.arange(first, first + (count or 2**16)), data)
        tables = [_Table(entries[:, at], first, 2**bits - 1) for at in range(3)]
    # 8-bit entries are often stored, and even declared, as 16: in either byte.
    used = int(np.bitwise_or.reduce(np.concatenate([table.entries for table in tables])))
    white = 0xFF if used <= 0xFF else 0xFFFF if used & 0xFF else 0xFF00
    shades = (replace(table, white=white).shade for table in tables)
    return Image.merge("RGB", [Deep(values, shade).image() for shade in shades])


def _grey(values: Values, data: Dataset) -> Deep:
    blank = _blank(values, data)
    modality = _modality(_group(data, "PixelValueTransformationSequence"), data, values)
    rescaled = modality or (lambda stored: stored)
    ends = np.array(own_span(values, blank))
    if isinstance(modality, _Table):  # which need not rise or fall throughout
        ends = np.unique(values if blank is None else values[~blank]).astype(np.float64)
    seen = rescaled(ends)
    signed = values.dtype.kind != "u" or bool(seen.min(initial=0) < 0 or rescaled(np.zeros(1)) < 0)
    whole = values.dtype.kind != "f" and not (rescaled(np.array([0.0, 1.0])) % 1).any()

    source = _group(data, "FrameVOILUTSequence")
    voi = _voi_table(source, data, signed) or _window(source, whole)
    if voi is None and modality is None and values.dtype == np.uint8:
        voi = between(0, 2 ** min(data.BitsStored, 8) - 1)
    shade = voi or between(*own_span(seen))
    presentation = _presentation(data)
    return Deep(values, lambda stored: presentation(shade(rescaled(stored))), blank)


def _blank(values: Values, data: Dataset) -> Mask | None:
    """Pixels that only pad the picture to a rectangle, or that are no number."""
    blank = not_finite(values)
    prefix = next(key for key in _PIXELS if key in data).removesuffix("Data")
    ends = [_number(data, f"{prefix}Padding{part}") for part in ("Value", "RangeLimit")]
    if ends[0] is None:
        return blank
    given = np.array([end for end in ends if end is not None])
    if values.dtype.kind != "f" and values.itemsize == 2:  # often written with the wrong sign
        given = given.astype(np.int64).astype(values.dtype)
    padding: Mask = (values >= given.min()) & (values <= given.max())
    return padding if blank is None else padding | blank


def _modality(source: Dataset, data: Dataset, values: Values) -> Shade | None:
    if table := _Table.first_of(source.get("ModalityLUTSequence"), data, values.dtype.kind == "i"):
        return table
    slope, intercept = _number(source, "RescaleSlope"), _number(source, "RescaleIntercept")
    if slope is None and intercept is None:
        return None
    return lambda stored: stored * (slope or 1) + (intercept or 0)


def _voi_table(source: Dataset, data: Dataset, signed: bool) -> Shade | None:
    table = _Table.first_of(source.get("VOILUTSequence"), data, signed)
    if table is None:
        return None
    # Some scanners declare 16 bits and fill 8 to 14 of them.
    filled = 2 ** max(int(table.entries.max()).bit_length(), 8) - 1
    return replace(table, white=filled if filled <= table.white / 4 else table.white).shade


def _window(source: Dataset, whole_numbers: bool) -> Shade | None:
    centre, width = _number(source, "WindowCenter"), _number(source, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = _text(source, "VOILUTFunction").upper()
    if function == "SIGMOID":
        return lambda values: 1 / (1 + np.exp(-4 * (values - centre) / width))
    # LINEAR counts whole numbers, and has no meaning for the narrow windows of PET or ADC maps.
    if function == "LINEAR_EXACT" or width < 1 or (width == 1 and not whole_numbers):
        return between(centre - width / 2, centre + width / 2)
    if width == 1:
        return lambda values: (values > centre - 0.5).astype(np.float64)
    return between(centre - width / 2, centre + width / 2 - 1)


def _presentation(data: Dataset) -> Shade:
    if table := _Table.first_of(data.get("PresentationLUTSequence"), data, signed=False):
        return lambda levels: table.shade(levels * (len(table.entries) - 1) + table.first)
    # An X-ray often has both, which say the same thing.
    inverse = _text(data, "PresentationLUTShape").upper() == "INVERSE"
    if inverse or data.PhotometricInterpretation == "MONOCHROME1":
        return lambda levels: 1 - levels
    return lambda levels: levels
