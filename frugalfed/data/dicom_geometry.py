"""The shape of a DICOM frame's pixels, and its display shutter (PS3.3 C.7.6.11 and C.7.6.15)."""

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset

from frugalfed.core.arrays import Mask
from frugalfed.data.dicom_tags import Frame, numbers, text
from frugalfed.data.picture import Shutter

# The tags that give a pixel's height and width, each with its functional group. The first counts.
_SPACINGS = (
    ("PixelSpacing", "PixelMeasuresSequence"),
    ("ImagerPixelSpacing", "FramePixelDataPropertiesSequence"),
    ("NominalScannedPixelSpacing", None),
    ("ImagePlanePixelSpacing", None),
    ("PixelAspectRatio", None),
)


def pixel_sides(frame: Frame) -> tuple[float, float]:
    """A pixel's width and height, in any one unit."""
    for key, group in _SPACINGS:
        sides = numbers(frame.group(group) if group else frame.data, key)
        if len(sides) == 2 and min(sides) > 0:
            return sides[1], sides[0]
    return 1, 1


def shutter_of(frame: Frame) -> Shutter | None:
    """What any of its shapes covers. A shape that lacks a tag or covers everything is ignored."""
    tags = frame.group("FrameDisplayShutterSequence")
    names = (name.strip() for name in text(tags, "ShutterShape").upper().split("\\"))
    openings = (_OPENINGS[name](tags, frame) for name in names if name in _OPENINGS)
    usable = [opening for opening in openings if opening is not None and opening.any()]
    if not usable or not (visible := np.logical_and.reduce(usable)).any():
        return None
    shade = next(iter(numbers(tags, "ShutterPresentationValue")), 0) / (2**16 - 1)
    return Shutter(~visible, shade)


def _places(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """[H, 1] and [W]: rows and columns, which DICOM counts from 1."""
    return np.arange(1, frame.data.Rows + 1)[:, None], np.arange(1, frame.data.Columns + 1)


def _rectangle(tags: Dataset, frame: Frame) -> Mask | None:
    sides = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
    edges = numbers(tags, *(f"Shutter{side}Edge" for side in sides))
    if len(edges) != 4:
        return None
    left, right, upper, lower = edges
    rows, columns = _places(frame)
    between_sides = (left <= columns) & (columns <= right)
    return np.asarray((upper <= rows) & (rows <= lower) & between_sides)


def _circle(tags: Dataset, frame: Frame) -> Mask | None:
    """Round on the screen. Its radius counts the pixels along a row."""
    given = numbers(tags, "CenterOfCircularShutter", "RadiusOfCircularShutter")
    if len(given) != 3 or given[2] <= 0:
        return None
    row, column, radius = given
    width, height = pixel_sides(frame)
    rows, columns = _places(frame)
    return np.asarray((columns - column) ** 2 <= radius**2 - ((rows - row) * height / width) ** 2)


def _polygon(tags: Dataset, frame: Frame) -> Mask | None:
    given = numbers(tags, "VerticesOfThePolygonalShutter")
    if len(given) < 6 or len(given) % 2:
        return None
    corners = [(column - 1, row - 1) for row, column in zip(given[::2], given[1::2], strict=True)]
    opening = Image.new("1", (frame.data.Columns, frame.data.Rows))
    ImageDraw.Draw(opening).polygon(corners, fill=1, outline=1)
    return np.asarray(opening.convert("L")) > 0


def _bitmap(tags: Dataset, frame: Frame) -> Mask | None:
    """An overlay of the picture's size, whose set bits are covered."""
    data, group = frame.data, tags.get("ShutterOverlayGroup")
    if group is None or (group, 0x3000) not in data:
        return None
    covered = data.overlay_array(group)
    return np.asarray(covered == 0) if covered.shape == (data.Rows, data.Columns) else None


_OPENINGS = {
    "RECTANGULAR": _rectangle,
    "CIRCULAR": _circle,
    "POLYGONAL": _polygon,
    "BITMAP": _bitmap,
}
