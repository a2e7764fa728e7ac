"""How a volume's values become shades: the same for all its frames, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from frugalfed.core.windows import ranges_of
from frugalfed.data.acquisition import PROJECTED, SLICED
from frugalfed.data.picture import Between, Depth, eight_bits
from frugalfed.data.stretch import Values, without_outliers

HOUNSFIELD = "HU"
AIR = -500  # Hounsfield units below this are air or lung, and no other scan has many such values
DENSE = 2500  # and few lie above this, whereas an MR phase map has as many as below
LEAST_WHITE = 32  # of values that pass for 8-bit shades


@dataclass(frozen=True)
class Scale:
    windows: tuple[Between, ...]  # one, or one for each colour

    @classmethod
    def of_window(cls, window: str) -> "Scale":
        return cls(tuple(Between(*ends) for ends in ranges_of(window)))

    def shown(self, values: Values) -> Image.Image:
        planes = [eight_bits(window(values)) for window in self.windows]
        return Image.fromarray(planes[0] if len(planes) == 1 else np.dstack(planes))


def is_ct(frames: Sequence[Depth], modality: str) -> bool:
    """Whether the values are Hounsfield units. NIfTI and TIFF do not say, but air tells."""
    if any(frame.values.ndim != 2 for frame in frames):
        return False
    if all(frame.unit == HOUNSFIELD for frame in frames):
        return True
    if modality == "CT":
        return not _are_shades(frames)
    if modality in (*SLICED, *PROJECTED):
        return False
    air = sum(int((frame.values < AIR).sum()) for frame in frames)
    dense = sum(int((frame.values > DENSE).sum()) for frame in frames)
    return air > sum(frame.values.size for frame in frames) / 200 and dense < air / 4


def own_scale(frames: Sequence[Depth], modality: str) -> Scale | None:
    """For a volume that is no CT. None if its frames are to be shown as their file says.

    An MR scanner gives each slice a window of its own, so those are not heeded.
    """
    if modality in PROJECTED and all(frame.named for frame in frames):
        return None
    low, high = (0.0, 255.0) if _are_shades(frames) else _span(frames)
    negative = frames[0].black > frames[0].white
    return Scale((Between(high, low) if negative else Between(low, high),))


def _are_shades(frames: Sequence[Depth]) -> bool:
    """Whether the values are those of 8-bit pictures, in however many bits they are stored."""
    if not LEAST_WHITE <= max(frame.values.max() for frame in frames) <= 255:
        return False
    return all(frame.whole and frame.values.min() >= 0 for frame in frames)


def _span(frames: Sequence[Depth]) -> tuple[float, float]:
    """That of one tall picture of all the frames, so that an outlier is one of the whole volume."""
    if len({frame.values.shape[1:] for frame in frames}) == 1:
        return without_outliers(np.concatenate([frame.values for frame in frames]))
    lows, highs = zip(*(without_outliers(frame.values) for frame in frames), strict=True)
    return min(lows), max(highs)
