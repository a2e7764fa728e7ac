"""Single-frame DICOM, shown as a viewer would show it."""

import io

import numpy as np
import pydicom
from PIL import Image
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi_lut
from pydicom.uid import ImplicitVRLittleEndian

from frugalfed.core.arrays import Pixels
from frugalfed.data.images import Unsupported, check_size, stretched

FAR = 1e12  # beyond any window


def decode_dicom(content: bytes) -> Image.Image:
    data = pydicom.dcmread(io.BytesIO(content), force=True)
    if not any(key in data for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise Unsupported("it holds no DICOM picture. Remove it")
    check_size(data.Columns, data.Rows, int(data.get("NumberOfFrames") or 1))
    data.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
    try:
        values = data.pixel_array
    except RuntimeError:
        raise Unsupported(
            f"its pixels ({data.file_meta.TransferSyntaxUID.name}) are damaged or need a decoder. "
            "Run `pip install python-gdcm`, or save it uncompressed"
        ) from None
    if data.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(values, data)[..., :3]
        return Image.fromarray(stretched(colours, (0, np.iinfo(colours.dtype).max)))
    if values.ndim == 3:  # pydicom has already turned YBR into RGB
        return Image.fromarray(stretched(values, (0, 2**data.BitsStored - 1)))
    grey = _grey(data)
    return Image.fromarray(255 - grey if data.PhotometricInterpretation == "MONOCHROME1" else grey)


def _grey(data: pydicom.Dataset) -> Pixels:
    values = apply_modality_lut(data.pixel_array, data)
    if data.get("VOILUTSequence"):
        bits = data.VOILUTSequence[0].LUTDescriptor[2]
        return stretched(apply_voi_lut(values.astype(np.int64), data), (0, 2**bits - 1))
    if data.get("WindowWidth") and data.get("WindowCenter") is not None:
        # The windowed range depends on the header, so ask for its two ends.
        with np.errstate(over="ignore"):
            low, high = sorted(apply_voi_lut(np.array([-FAR, FAR]), data))
            return stretched(apply_voi_lut(values, data), (low, high))
    return stretched(values, (0, 255) if values.dtype == np.uint8 else None)
