"""DICOM, shown as the standard says (PS3.3 C.7.6.3, C.11 and C.7.6.16).

The look-up tables are applied here, since pydicom 3.0's own functions overflow on 8-bit tables,
ignore a palette's byte order and refuse headers that scanners write.
"""

import io
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments
from pydicom.pixels.processing import apply_color_lut

from frugalfed.core.arrays import Floats, Mask
from frugalfed.data.dicom_acquisition import (
    acquisition,
    anatomical_orientation,
    frame_order,
    laterality,
)
from frugalfed.data.dicom_geometry import pixel_sides, shutter_of
from frugalfed.data.dicom_pixels import StoredFrames
from frugalfed.data.dicom_tags import Frame, listed, number, text
from frugalfed.data.picture import (
    Between,
    Deep,
    Frames,
    NotOfPatient,
    Origin,
    Picture,
    Reading,
    Shade,
    Shutter,
    Units,
    Unsupported,
    deep_colour,
    either,
    not_finite,
    unchanged,
)
from frugalfed.data.stretch import Span, Values, extremes

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_COLOURS = ("Red", "Green", "Blue")
_META_LENGTH = slice(140, 144)  # the bytes that give the length of the header's plain part
_STORAGE = "1.2.840.10008.5.1.4.1.1"
_ANGIOGRAPHY = (f"{_STORAGE}.12.1", f"{_STORAGE}.12.2", f"{_STORAGE}.12.3")
# Objects that have pixels, by modality: what each is, and its storage classes.
_NO_PICTURES = {
    "RTDOSE": ("radiation dose map", (f"{_STORAGE}.481.2",)),
    "SEG": ("segmentation", (f"{_STORAGE}.66.4", f"{_STORAGE}.66.7", f"{_STORAGE}.66.8")),
}
# Waveforms, presentation states, raw data and registrations, reports, documents, and radiotherapy.
_WITHOUT_PIXELS = tuple(f"{_STORAGE}.{kind}" for kind in ("9.", "11.", "66", "88.", "104.", "481."))

# They name no file, and may quote a patient's details. What matters to the picture is an error.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")


@contextmanager
def open_dicom(content: bytes, reading: Reading) -> Iterator[Frames]:
    _check_inflated_size(content, most_bytes=reading.max_pixels)
    data = pydicom.dcmread(io.BytesIO(content), force=True)
    _check_is_picture(data)
    data.NumberOfFrames = max(1, int(number(data, "NumberOfFrames") or 1))
    reading.check_size(data.Columns, data.Rows)
    _fill_in(data)
    if data.file_meta.TransferSyntaxUID in uid.MPEGTransferSyntaxes:
        with _open_clip(data, reading) as frames:
            yield frames
        return
    reading.check_size(data.Columns, data.Rows, data.NumberOfFrames)
    stored = StoredFrames(data)
    reading.check_count(stored.count)
    order, volumes = frame_order(data, stored.count)
    pixels = next(data[key].value for key in _PIXELS if key in data)
    yield Frames(
        stored.count,
        lambda at: _picture(stored.values(order[at]), Frame(data, order[at]), reading),
        lambda: acquisition(data, stored.count, volumes, pixels),
        lambda: pixels,
    )


@contextmanager
def _open_clip(data: Dataset, reading: Reading) -> Iterator[Frames]:
    """The pixels are a video file, in one fragment or several."""
    from frugalfed.data.video import open_video

    _, *fragments = generate_fragments(data.PixelData)  # the first is a table of offsets
    origin = _origin(Frame(data, 0))
    with open_video(b"".join(fragments), reading) as clip:
        about = acquisition(data, clip.count, volumes=1, pixels=data.PixelData)
        yield Frames(
            clip.count,
            lambda at: replace(clip.picture(at), origin=origin),
            lambda: replace(about, rate=about.rate or clip.acquisition().rate),
            lambda: data.PixelData,
        )


def _check_inflated_size(content: bytes, most_bytes: int) -> None:
    """pydicom inflates a deflated file whole, before its header can be seen."""
    if content[_META_LENGTH.start - 8 : _META_LENGTH.start] != b"\2\0\0\0UL\4\0":
        return
    start = _META_LENGTH.stop + int.from_bytes(content[_META_LENGTH], "little")
    if uid.DeflatedExplicitVRLittleEndian.encode() not in content[:start]:
        return
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    size = 0
    for at in range(start, len(content), 2**14):
        size += len(inflater.decompress(content[at : at + 2**14]))
        if size > most_bytes:
            raise Unsupported(f"it unpacks to over {most_bytes // 10**6} MB. Save it smaller")


def _check_is_picture(data: Dataset) -> None:
    for modality, (what, classes) in _NO_PICTURES.items():
        if text(data, "Modality") == modality or text(data, "SOPClassUID") in classes:
            raise NotOfPatient(f"it is a DICOM {what}, and no picture of a patient")
    if not any(key in data for key in _PIXELS):
        if "Rows" in data and "BitsAllocated" in data:
            raise Unsupported("it has a DICOM header but no pixels. Copy it again, or remove it")
        if text(data, "SOPClassUID").startswith(_WITHOUT_PIXELS):
            raise NotOfPatient("it is a DICOM report, outline or plan, and no picture of a patient")
        raise Unsupported("it holds no DICOM picture. Remove it")


def _picture(values: Values, frame: Frame, reading: Reading) -> Picture:
    data = frame.data
    shutter = shutter_of(frame) if reading.as_displayed else None
    if values.ndim == 3 or _has_palette(data):
        stored = _colour(values, data, reading)
    else:
        stored = _grey(values, frame, shutter, reading)
    optics = (data.get("OpticalPathSequence") or [data])[0]
    return Picture(
        stored,
        profile=data.get("ICCProfile") or optics.get("ICCProfile"),
        aspect=reading.aspect(*pixel_sides(frame)),
        shutter=shutter,
        origin=_origin(frame),
        anatomical=anatomical_orientation(frame),
    )


def _origin(frame: Frame) -> Origin:
    data = frame.data
    return Origin(
        patient=text(data, "PatientID"),
        issuer=text(data, "IssuerOfPatientID"),
        study=text(data, "StudyInstanceUID"),
        series=text(data, "SeriesInstanceUID"),
        instance=text(data, "SOPInstanceUID"),
        laterality=laterality(frame),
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
            entries = np.array(listed(content), np.int64).astype("<u2")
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
        if not (items and listed(items[0].get("LUTData")) and items[0].get("LUTDescriptor")):
            return None
        return cls.read(items[0].LUTDescriptor, items[0].LUTData, data, signed)

    def __call__(self, values: Floats) -> Floats:
        places = (values - self.first).round().clip(0, len(self.entries) - 1)
        return np.asarray(self.entries[places.astype(np.intp)], np.float64)

    def shade(self, values: Floats) -> Floats:
        return self(values) / self.white


def _has_palette(data: Dataset) -> bool:
    return bool(data.PhotometricInterpretation == "PALETTE COLOR")


def _colour(values: Values, data: Dataset, reading: Reading) -> Image.Image | Deep:
    if not _has_palette(data):
        if values.dtype == np.uint8:
            return Image.fromarray(values)
        return deep_colour(values, 2**data.BitsStored - 1, reading)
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


def _grey(values: Values, frame: Frame, shutter: Shutter | None, reading: Reading) -> Deep:
    data = frame.data
    blank = _blank(values, data)
    unseen = either(blank, shutter.hidden if shutter else None)
    transformation = frame.group("PixelValueTransformationSequence")
    skipped = reading.as_displayed and _is_for_measuring_only(transformation, data)
    modality = None if skipped else _modality(transformation, data, values)
    rescaled = modality or unchanged

    def in_units(stored: Span) -> Span:
        ends = np.array(stored)
        if isinstance(modality, _Table):  # which need not rise or fall throughout
            ends = np.unique(values if unseen is None else values[~unseen]).astype(np.float64)
            ends = ends[(stored[0] <= ends) & (ends <= stored[1])]
        return extremes(rescaled(ends))

    lowest = min(in_units(extremes(values, unseen))[0], rescaled(np.zeros(1))[0])
    signed = values.dtype.kind != "u" or bool(lowest < 0)
    whole = values.dtype.kind != "f" and not (rescaled(np.array([0.0, 1.0])) % 1).any()
    source = frame.group("FrameVOILUTSequence")
    voi = _voi_table(source, data, signed) or _window(source, whole)
    if voi is None and modality is None and values.dtype == np.uint8:
        voi = Between(0, 2 ** min(data.BitsStored, 8) - 1)
    shade = voi or Between(*in_units(reading.span(values, unseen)))
    presentation = _presentation(data)

    unit = "HU" if modality and _is_hounsfield(transformation, data) else ""
    window = shade if isinstance(shade, Between) else None
    if window is None and unit:  # its units matter more to a reader than its curve
        window = Between(*in_units(reading.span(values, unseen)))
    if window and presentation(np.zeros(1)) > presentation(np.ones(1)):
        window = Between(window.white, window.black)
    units = Units(window, rescaled, unit, named=voi is not None) if window else None
    return Deep(values, lambda stored: presentation(shade(rescaled(stored))), blank, units=units)


def _is_for_measuring_only(transformation: Dataset, data: Dataset) -> bool:
    """Angiography's and fluoroscopy's modality step undoes a logarithm (PS3.3 C.8.7.1.1.2)."""
    has_table = bool(transformation.get("ModalityLUTSequence"))
    return text(data, "SOPClassUID") in _ANGIOGRAPHY or (
        has_table and text(data, "Modality") in ("XA", "RF")
    )


def _is_hounsfield(transformation: Dataset, data: Dataset) -> bool:
    is_ct = text(data, "Modality") == "CT" or text(data, "SOPClassUID") == uid.CTImageStorage
    return (text(transformation, "RescaleType") or ("HU" if is_ct else "")) == "HU"


def _blank(values: Values, data: Dataset) -> Mask | None:
    """Pixels that only pad the picture to a rectangle, or that are no number."""
    blank = not_finite(values)
    prefix = next(key for key in _PIXELS if key in data).removesuffix("Data")
    ends = [number(data, f"{prefix}Padding{part}") for part in ("Value", "RangeLimit")]
    if ends[0] is None:
        return blank
    given = np.array([end for end in ends if end is not None])
    if values.dtype.kind != "f" and values.itemsize == 2:  # often written with the wrong sign
        given = given.astype(np.int64).astype(values.dtype)
    padding: Mask = (values >= given.min()) & (values <= given.max())
    return either(padding, blank)


def _modality(source: Dataset, data: Dataset, values: Values) -> Shade | None:
    if table := _Table.first_of(source.get("ModalityLUTSequence"), data, values.dtype.kind == "i"):
        return table
    slope, intercept = number(source, "RescaleSlope"), number(source, "RescaleIntercept")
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
    centre, width = number(source, "WindowCenter"), number(source, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = text(source, "VOILUTFunction").upper()
    if function == "SIGMOID":
        return lambda values: 1 / (1 + np.exp(-4 * (values - centre) / width))
    # LINEAR counts whole numbers, and has no meaning for the narrow windows of PET or ADC maps.
    if function == "LINEAR_EXACT" or width < 1 or (width == 1 and not whole_numbers):
        return Between(centre - width / 2, centre + width / 2)
    if width == 1:
        return lambda values: (values > centre - 0.5).astype(np.float64)
    return Between(centre - width / 2, centre + width / 2 - 1)


def _presentation(data: Dataset) -> Shade:
    if table := _Table.first_of(data.get("PresentationLUTSequence"), data, signed=False):
        return lambda levels: table.shade(levels * (len(table.entries) - 1) + table.first)
    # An X-ray often has both, which say the same thing.
    inverse = text(data, "PresentationLUTShape").upper() == "INVERSE"
    if inverse or data.PhotometricInterpretation == "MONOCHROME1":
        return lambda levels: 1 - levels
    return lambda levels: levels
