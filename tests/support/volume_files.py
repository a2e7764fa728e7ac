"""One volume in each format. Volumes are [slices, rows, columns], upright and from the feet up."""

from pathlib import Path

import nibabel
import numpy as np
from dicom_files import item, write
from pydicom import uid

AXIAL = [1, 0, 0, 0, 1, 0]
THICKNESS = 5


def phantom(slices=6, organ=60, side=24):
    """Hounsfield units: air around a body, with an organ that moves, and bone in one corner."""
    values = np.full((slices, side, side + 8), -1000, np.int16)
    values[:, 3:-3, 3:-3] = -80
    values[:, 3:6, 3:9] = 900
    for at in range(slices):
        values[at, 10:16, 6 + at % 12 : 12 + at % 12] = organ
    return values


def write_series(folder, volume, modality="CT", series="1.2.3", first=0, **tags):
    """A file for each slice, with names and instance numbers that say nothing of the order."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    numbers = np.random.default_rng(0).permutation(len(volume)) + first
    paths = []
    for at, (values, number) in enumerate(zip(volume, numbers.tolist(), strict=True)):
        place = {"ImagePositionPatient": [0, 0, THICKNESS * at], "ImageOrientationPatient": AXIAL}
        header = _header(modality, series) | place | {"InstanceNumber": number} | tags
        paths.append(write(values, Path(folder, f"IM{number:04}"), **header))
    return paths


def write_enhanced(name, volume, modality="CT", series="1.2.3", **tags):
    """One file, whose frames are stored out of order."""
    order = np.random.default_rng(1).permutation(len(volume)).tolist()
    frames = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, THICKNESS * at])])
        for at in order
    ]
    shared = item(PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)])
    header = _header(modality, series) | {
        "SOPClassUID": uid.EnhancedCTImageStorage,
        "NumberOfFrames": len(volume),
        "PerFrameFunctionalGroupsSequence": frames,
        "SharedFunctionalGroupsSequence": [shared],
        "PixelData": ("OW", volume[order].tobytes()),
    }
    return write(volume[0], name, **header | tags)


def _header(modality, series):
    units = {"RescaleSlope": 1, "RescaleIntercept": 0} if modality == "CT" else {}
    return {"Modality": modality, "SeriesInstanceUID": series, "StudyInstanceUID": "1.2"} | units


def as_nifti(volume):
    """Of [slices, rows, columns], or with the times first."""
    return nibabel.Nifti1Image(volume.T, np.diag([-1, -1, THICKNESS, 1]))


def write_nifti(name, volume):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(as_nifti(volume), name)
    return Path(name)


def write_video(name, frames, codec="mp4v", rate=20):
    """Of RGB frames."""
    from frugalfed.data.video import cv2

    writer = cv2.VideoWriter(str(name), cv2.VideoWriter.fourcc(*codec), rate, frames.shape[2:0:-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return Path(name)
