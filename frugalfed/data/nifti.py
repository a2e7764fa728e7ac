"""NIfTI volumes, as upright slices. nibabel reads the header; the voxels are unpacked lazily."""

import gzip
import io
import logging
import math
from dataclasses import dataclass

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from PIL import Image

from frugalfed.core.arrays import Floats
from frugalfed.data.acquisition import Acquisition
from frugalfed.data.image_files import GZIP_MARK
from frugalfed.data.picture import Frames, Picture, Reading, Unsupported, deep_grey
from frugalfed.data.slices import upright
from frugalfed.data.stretch import Values

THICKER = 1.2  # times the other spacings, along the axis on which a scanner took its slices
SHORTER = 4  # times fewer voxels along that axis, which tells it where the spacings are equal
_BLOCK = 2**22
_MOST_OFFSET = 2**28  # bytes of extensions before the voxels
_TO_DICOM = np.array([[-1], [-1], [1]])  # NIfTI counts towards the right and the front

_log = logging.getLogger(__name__)  # nibabel's remarks on a header name no file
_log.addHandler(logging.NullHandler())
_log.propagate = False


def read_nifti(content: bytes, reading: Reading) -> Frames:
    header = _header(content)
    dtype = header.get_data_dtype()
    if dtype.kind not in "iuf" and not dtype.names:
        raise Unsupported("it holds complex values, and no picture. Save their magnitude")
    *sides, volumes = shape = _shape(header)
    axes = _Axes.of(header.get_best_affine()[:3, :3] * _TO_DICOM, sides)
    slices = sides[axes.through]
    reading.check_size(sides[axes.across], sides[axes.down], slices * volumes)
    offset = max(int(header.get_data_offset()), header.single_vox_offset)
    size = math.prod(shape) * dtype.itemsize
    if offset > _MOST_OFFSET:
        raise ValueError("its header is wrong")
    reading.check_unpacked(size)
    stored = _Unpacked(content, offset + size)
    voxels = stored.bytes[offset:].view(dtype).reshape(shape, order="F")
    ordered = voxels.transpose(3, axes.through, axes.down, axes.across)
    slope, intercept = header.get_slope_inter()

    def picture(at: int) -> Picture:
        volume, level = divmod(at, slices)
        level = slices - 1 - level if axes.backwards else level
        layers = volume * sides[2] + (level + 1 if axes.through == 2 else sides[2])
        stored.unpack(offset + layers * sides[0] * sides[1] * dtype.itemsize)
        values = ordered[volume, level]
        if dtype.names:
            colours = np.dstack([values[name] for name in dtype.names[:3]])
            return Picture(Image.fromarray(colours), axes.orientation, aspect=axes.aspect(reading))
        grey = deep_grey(_scaled(values, slope, intercept), reading)
        return Picture(grey, axes.orientation, aspect=axes.aspect(reading))

    def all_voxels() -> memoryview:
        stored.unpack(offset + size)
        return stored.bytes[offset:].data

    about = Acquisition(slices * volumes, volumes if slices > 1 else 1)
    return Frames(about.frames, picture, lambda: about, all_voxels)


def _header(content: bytes) -> Nifti1Header:
    start = _stream(content).read(Nifti2Header.sizeof_hdr)
    kind = Nifti2Header if start[4:7] in (b"n+2", b"ni2") else Nifti1Header
    header = kind(start[: kind.sizeof_hdr], check=False)  # type: ignore[no-untyped-call]
    if header["magic"] != kind.single_magic:
        raise Unsupported("it is a header with its voxels elsewhere. Save it as one .nii file")
    header.check_fix(logger=_log)
    return header


def _stream(content: bytes) -> io.BufferedIOBase:
    file = io.BytesIO(content)
    return gzip.GzipFile(fileobj=file) if content.startswith(GZIP_MARK) else file


def _shape(header: Nifti1Header) -> tuple[int, ...]:
    """The three sides, and the number of volumes."""
    given = [*map(int, header.get_data_shape()), 1, 1]
    if min(given) < 1:
        raise ValueError("its header counts no voxels")
    return (*given[:3], math.prod(given[3:]))


def _scaled(values: Values, slope: float | None, intercept: float | None) -> Values:
    if slope is None or (slope, intercept) == (1, 0):
        return np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return values.astype(np.float64) * slope + (intercept or 0)


@dataclass(frozen=True)
class _Axes:
    """Which of the stored axes run across a slice, down it, and through the slices."""

    across: int
    down: int
    through: int
    backwards: bool
    orientation: int
    spacings: Floats

    @classmethod
    def of(cls, steps: Floats, sides: list[int]) -> "_Axes":
        """Each column of `steps` is the way from a voxel to the next along one axis."""
        if not (np.isfinite(steps).all() and np.linalg.det(steps)):
            steps = np.eye(3) * _TO_DICOM
        spacings = np.linalg.norm(steps, axis=0)
        directions = (steps / spacings).T
        through = _slicing_axis(directions, spacings, sides)
        across, down = (axis for axis in range(3) if axis != through)
        orientation, normal = upright(directions[across], directions[down])
        backwards = bool(directions[through] @ normal < 0)
        return cls(across, down, through, backwards, orientation, spacings)

    def aspect(self, reading: Reading) -> float:
        return reading.aspect(float(self.spacings[self.across]), float(self.spacings[self.down]))


def _slicing_axis(directions: Floats, spacings: Floats, sides: list[int]) -> int:
    """That of the scanner's own slices if it can be told, and otherwise from the feet upwards."""
    if 1 in sides:
        return 2 - sides[::-1].index(1)
    if spacings.max() > THICKER * np.median(spacings):
        return int(spacings.argmax())
    if SHORTER * min(sides) <= np.median(sides):
        return sides.index(min(sides))
    return int(np.abs(directions[:, 2]).argmax())


class _Unpacked:
    """A file's first `size` bytes. Only as many are unpacked, and take memory, as are asked for."""

    def __init__(self, content: bytes, size: int) -> None:
        self._stream = _stream(content)
        if content.startswith(GZIP_MARK):
            self.bytes = np.empty(size, np.uint8)
            self._done = 0
        elif len(content) < size:
            raise ValueError("it is cut short")
        else:
            self.bytes = np.frombuffer(content, np.uint8, size)
            self._done = size

    def unpack(self, end: int) -> None:
        while self._done < end:
            count = self._stream.readinto(
                self.bytes[self._done : min(end, self._done + _BLOCK)].data
            )
            if not count:
                raise ValueError("it is cut short")
            self._done += count
            if self._done == len(self.bytes):
                self._stream.read(1)  # gzip compares its checksum when it meets its end
