"""The geometry of slices: which way is up, their order, and gaps between them."""

from collections.abc import Sequence

import numpy as np

from frugalfed.core.arrays import Floats
from frugalfed.data.acquisition import Place, Vector

SAME_PLACE = 0.01  # mm
SAME_PLANE = 0.75  # the least cosine between the slices of a volume, which may fan along a spine
PARALLEL = 0.9999
GAP = 1.5  # times the usual distance

# Rightwards and downwards on a radiologist's screen, for sagittal, coronal and axial slices.
_SCREENS = np.array([[[0, 1, 0], [0, 0, -1]], [[1, 0, 0], [0, 0, -1]], [[1, 0, 0], [0, 1, 0]]])
# EXIF's orientations, by whether to transpose, then to mirror, and then to turn upside down.
_ORIENTATIONS = (((1, 4), (2, 3)), ((5, 8), (6, 7)))


def upright(across: Floats, down: Floats) -> tuple[int, Vector]:
    """The orientation that shows a slice as radiologists do, and the direction of the next slice.

    `across` and `down` are the directions, in the patient, of a stored row and a stored column.
    """
    normal = np.cross(across, down)
    screen = _SCREENS[np.abs(normal).argmax()]
    along = screen @ np.array([across, down]).T  # [the screen's axis, the stored axis]
    transposed = np.abs(along[:, ::-1]).trace() > np.abs(along).trace()
    mirrored, inverted = (along[:, ::-1] if transposed else along).diagonal() < 0
    normal *= np.sign(normal @ np.cross(*screen)) / np.linalg.norm(normal)
    orientation = _ORIENTATIONS[int(transposed)][int(mirrored)][int(inverted)]
    return orientation, tuple(normal.round(5).tolist())


def planes(places: Sequence[Place]) -> list[list[int]]:
    """The slices that are alike in size and direction, the most numerous first."""
    found: list[list[int]] = []
    for at, place in enumerate(places):
        alike = next((each for each in found if _is_alike(places[each[0]], place)), None)
        if alike is None:
            found.append([at])
        else:
            alike.append(at)
    return sorted(found, key=len, reverse=True)


def _is_alike(first: Place, second: Place) -> bool:
    if first.size != second.size or len(first.normal) != len(second.normal):
        return False
    return first.normal == second.normal or np.dot(first.normal, second.normal) > SAME_PLANE


class Levels:
    """The slices of one plane, in order of position. Several may lie at one level."""

    def __init__(self, places: Sequence[Place]) -> None:
        heights = np.zeros(len(places))
        self._parallel = False
        if places[0].normal:
            normals = np.array([place.normal for place in places])
            heights = np.array([place.centre for place in places]) @ normals.mean(axis=0)
            self._parallel = bool((normals @ normals[0]).min() > PARALLEL)
        order = heights.argsort(kind="stable")
        levels = np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_PLACE) + 1)
        self._heights = heights[[level[0] for level in levels]]
        self._levels = [sorted(each.tolist(), key=lambda at: places[at].moment) for each in levels]

    @property
    def is_even(self) -> bool:
        """Whether each level has as many slices as the others."""
        return len({len(level) for level in self._levels}) == 1

    @property
    def volumes(self) -> int:
        return len(self._levels[0]) if self.is_even and len(self._levels) > 1 else 1

    def order(self) -> list[int]:
        """One volume after the other."""
        runs = zip(*self._levels, strict=True) if self.volumes > 1 else self._levels
        return [at for run in runs for at in run]

    def before_gaps(self) -> list[int]:
        """The slices after which others seem to be missing. A scan may change its spacing."""
        steps = np.diff(self._heights).tolist() if self._parallel else []
        found = []
        for at, step in enumerate(steps):
            nearby = sorted(steps[max(0, at - 2) : at + 3])
            if step > GAP * nearby[(len(nearby) - 1) // 2]:
                found.append(self._levels[at][0])
        return found
