"""DICOM files with any header and any transfer syntax."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate


def item(**tags):
    """A value given as (VR, value) is written with that type."""
    data = Dataset()
    for key, value in tags.items():
        if isinstance(value, tuple):
            data.add_new(key, *value)
        else:
            setattr(data, key, value)
    return data


def write(values, name="x.dcm", syntax=uid.ExplicitVRLittleEndian, frame=None, **tags):
    """`frame` is the compressed form of `values`."""
    bits, colour = 8 * values.itemsize, values.ndim == 3
    header = {
        "SOPClassUID": uid.SecondaryCaptureImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "Rows": values.shape[0],
        "Columns": values.shape[1],
        "SamplesPerPixel": 3 if colour else 1,
        "PhotometricInterpretation": "RGB" if colour else "MONOCHROME2",
        "BitsAllocated": bits,
    }
    raw = values.astype(values.dtype.newbyteorder("<" if _little(syntax) else ">")).tobytes()
    if values.dtype.kind == "f":
        header["FloatPixelData" if bits == 32 else "DoubleFloatPixelData"] = raw
    else:
        stored = tags.get("BitsStored", bits)
        header |= {"BitsStored": stored, "HighBit": stored - 1}
        header["PixelRepresentation"] = int(values.dtype.kind == "i")
        header["PixelData"] = (
            ("OB", encapsulate([bytes(frame)])) if frame else ("OB" if bits == 8 else "OW", raw)
        )
    data = item(**header | ({"PlanarConfiguration": 0} if colour else {}) | tags)
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(name, enforce_file_format=True)
    return Path(name)


def words(entries, syntax=uid.ExplicitVRLittleEndian):
    return "OW", np.asarray(entries).astype("<u2" if _little(syntax) else ">u2").tobytes()


def _little(syntax):
    return syntax != uid.ExplicitVRBigEndian
