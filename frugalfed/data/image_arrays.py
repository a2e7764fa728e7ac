"""A data set's images as a program gives them: one array, or a list of volumes or of parts."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.data.cases import spread
from frugalfed.data.frames import CaseFrames, FrameArray
from frugalfed.data.part_names import normal, shared_names

CHANNELS = (1, 3)


def frames_in(images: Any, name: str) -> FrameArray:
    """`name` stands for the images in errors."""
    if not (isinstance(images, list | tuple) and any(map(_is_case, images))):
        return FrameArray(_channels_first(np.asarray(images), name))
    cases = [_case(each, f"{name}[{row}]") for row, each in enumerate(images)]
    _check_one_shape([case.pixels for case in cases], name)
    return FrameArray.of(cases)


def usual_parts(frames: FrameArray) -> tuple[str, ...]:
    if frames.parts is None:
        return ()
    return shared_names([frames.case(row).parts for row in range(len(frames))])


def with_at_most(frames: FrameArray, most: int) -> FrameArray:
    """So many frames of each part, evenly spread."""
    if frames.offsets is None:
        return frames
    cases = []
    for case in map(frames.case, range(len(frames))):
        runs = (list(run) for _, run in groupby(range(len(case.parts)), case.parts.__getitem__))
        kept = [run[at] for run in runs for at in spread(len(run), most)]
        cases.append(CaseFrames(case.pixels[kept], tuple(case.parts[at] for at in kept)))
    return FrameArray.of(cases)


def _is_case(given: Any) -> bool:
    """Whether it cannot be one image. Three slices could be, so they go in a mapping."""
    if isinstance(given, Mapping):
        return True
    shape = np.shape(given)
    return len(shape) == 4 or (len(shape) == 3 and not {shape[0], shape[2]} & {*CHANNELS, 4})


def _case(given: Any, name: str) -> CaseFrames:
    parts = given.items() if isinstance(given, Mapping) else [("", given)]
    pixels = []
    names: list[str] = []
    for part, each in parts:
        array = np.asarray(each)
        is_image = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in CHANNELS)
        pixels.append(_channels_first(array[None] if is_image else array, name))
        names += [normal(str(part))] * len(pixels[-1])
    _check_one_shape(pixels, name)
    return CaseFrames(np.concatenate(pixels), tuple(names))


def _check_one_shape(arrays: list[Pixels], name: str) -> None:
    if len(shapes := sorted({each.shape[1:] for each in arrays})) != 1:
        raise InputError(f"{name} has frames of the shapes {shapes}. Give them one shape.")


def _channels_first(pixels: Pixels, name: str) -> Pixels:
    if pixels.dtype != np.uint8:
        raise InputError(f"{name} are {pixels.dtype}. Scale them to 0..255, as uint8.")
    if pixels.ndim == 3:
        pixels = pixels[:, None]
    elif pixels.ndim == 4 and pixels.shape[3] in CHANNELS:
        pixels = pixels.transpose(0, 3, 1, 2)
    if pixels.ndim != 4 or pixels.shape[1] not in CHANNELS or not pixels.size:
        raise InputError(
            f"{name} have shape {pixels.shape}. Give [N, H, W], [N, H, W, 3] or [N, 3, H, W], "
            "or a list of volumes."
        )
    return np.ascontiguousarray(pixels)
