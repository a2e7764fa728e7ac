"""What a DICOM header says of the series, the view, the slices' places and the frame rate."""

import hashlib
import re

import numpy as np
from pydicom import Dataset

from frugalfed.core.arrays import Floats
from frugalfed.data.acquisition import PROJECTED, SLICED, Acquisition, Place
from frugalfed.data.dicom_geometry import pixel_sides
from frugalfed.data.dicom_tags import Frame, numbers, text
from frugalfed.data.slices import Levels, planes, upright

# By what ImageType or the series' description has in it.
_ASIDES = {
    "scout": r"locali[sz]er|scout|topogram|scanogram|surview|^survey",
    "dose report": r"dose[ _]?(report|info|record|summary)|patient protocol|ct_som\d prot",
}
# What tells apart the slices of one place, each with its functional group. The first counts most.
_MOMENTS = (
    ("TemporalPositionIndex", "FrameContentSequence"),
    ("TemporalPositionIdentifier", None),
    ("EchoNumbers", None),
    ("TriggerTime", None),
    ("AcquisitionNumber", None),
    ("InstanceNumber", None),
)


def acquisition(data: Dataset, frames: int, volumes: int, pixels: bytes) -> Acquisition:
    modality = text(data, "Modality")
    sliced = modality in SLICED
    is_slice = sliced and frames == 1
    first = Frame(data, 0)
    number = tuple(numbers(data, "InstanceNumber"))
    return Acquisition(
        frames=frames,
        volumes=volumes,
        rate=_rate(data) if frames > 1 else 0,
        modality=modality,
        patient=text(data, "PatientID"),
        issuer=text(data, "IssuerOfPatientID"),
        study=text(data, "StudyInstanceUID"),
        series=text(data, "SeriesInstanceUID"),
        laterality=laterality(first),
        view=("" if sliced else _view(first)) or text(data, "SeriesDescription"),
        aside=_aside(data) if sliced else "",
        place=_place(first) if is_slice else Place(moment=number),
        stored=hashlib.sha256(pixels).hexdigest()[:32] if is_slice else "",
    )


def frame_order(data: Dataset, frames: int) -> tuple[list[int], int]:
    """A file's frames by position, if it gives one for each, and how many volumes they make."""
    if frames > 1 and "PerFrameFunctionalGroupsSequence" in data:
        places = [_place(Frame(data, at)) for at in range(frames)]
        if len(planes(places)) == 1:
            levels = Levels(places)
            return levels.order(), levels.volumes
    return list(range(frames)), 1


def anatomical_orientation(frame: Frame) -> int:
    directions = None if text(frame.data, "Modality") in PROJECTED else _directions(frame)
    return 1 if directions is None else upright(*directions)[0]


def laterality(frame: Frame) -> str:
    of_frame = text(frame.group("FrameAnatomySequence"), "FrameLaterality")
    return text(frame.data, "ImageLaterality") or of_frame or text(frame.data, "Laterality")


def _view(frame: Frame) -> str:
    coded = (frame.data.get("ViewCodeSequence") or [Dataset()])[0]
    view = text(frame.data, "ViewPosition") or text(coded, "CodeMeaning")
    return f"{laterality(frame)} {view}".strip()


def _aside(data: Dataset) -> str:
    said = f"{text(data, 'SeriesDescription')} {text(data, 'ImageType')}".lower()
    return next((what for what, words in _ASIDES.items() if re.search(words, said)), "")


def _rate(data: Dataset) -> float:
    for key in ("RecommendedDisplayFrameRate", "CineRate"):
        if (rate := max(numbers(data, key), default=0)) > 0:
            return rate
    milliseconds = [each for each in numbers(data, "FrameTime", "FrameTimeVector") if each > 0]
    return 1000 / float(np.median(milliseconds)) if milliseconds else 0


def _directions(frame: Frame) -> Floats | None:
    """[2, 3]: of a row and of a column."""
    cosines = numbers(frame.group("PlaneOrientationSequence"), "ImageOrientationPatient")
    if len(cosines) != 6:
        return None
    directions = np.reshape(cosines, (2, 3))
    return directions if 0.5 < np.linalg.norm(np.cross(*directions)) < 2 else None


def _place(frame: Frame) -> Place:
    data = frame.data
    size = data.Rows, data.Columns
    given = (numbers(frame.group(group) if group else data, key) for key, group in _MOMENTS)
    moment = tuple(each[0] if each else 0 for each in given)
    corner = numbers(frame.group("PlanePositionSequence"), "ImagePositionPatient")
    directions = _directions(frame)
    if directions is None or len(corner) != 3:
        height = corner[2:3] or numbers(data, "SliceLocation")[:1]
        return (
            Place((0, 0, *height), (0, 0, 1), size, moment)
            if height
            else Place((), (), size, moment)
        )
    centre = corner + (np.multiply(pixel_sides(frame), size[::-1]) / 2) @ directions
    return Place(tuple(centre.round(3).tolist()), upright(*directions)[1], size, moment)
