"""The frames of a case: a bounded number for a model, or any one of them for a reader."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from PIL import Image

from frugalfed.core.arrays import Pixels
from frugalfed.core.settings import Preprocessing
from frugalfed.core.windows import AUTO
from frugalfed.data import images
from frugalfed.data.cases import Case, Part, spread
from frugalfed.data.frames import CaseFrames
from frugalfed.data.picture import Between, Deep, Depth, Picture
from frugalfed.data.volume_scale import HOUNSFIELD, Scale, is_ct, own_scale

T = TypeVar("T")
Read = Callable[[Path], bytes]

FULL_PARTS = 16  # a case of more parts shares the frames of so many among them
KEPT_SIDE = 512  # frames are shrunk to this while they wait for their volume's scale
PROBES = 5  # frames, which set the scale that a reader sees
USUAL_WINDOW = "soft"  # for a reader of a CT whose file names none


def is_plain(case: Case, inputs: Preprocessing) -> bool:
    """Whether a model sees the case just as `images.model_input` gives its one file."""
    return case.is_image and inputs.window == AUTO


def case_frames(
    root: Path, case: Case, inputs: Preprocessing, read: Read = images.read_content
) -> CaseFrames:
    """What a model sees of a case. No other frames are decoded."""
    samples = [_Sample(root, part, frames, inputs, read) for part, frames in seen(case, inputs)]
    # A chosen window is for the CT of a PET-CT. Where no CT is recognised, it is for any volume.
    any_ct = any(sample.is_ct for sample in samples)
    pixels = [sample.pixels(windowed=sample.is_ct or not any_ct) for sample in samples]
    names = (sample.name for sample, own in zip(samples, pixels, strict=True) for _ in own)
    return CaseFrames(np.concatenate(pixels), tuple(names))


def seen(case: Case, inputs: Preprocessing) -> Iterator[tuple[Part, list[int]]]:
    """The parts that a model sees, each with its frames, in the order of `case_frames`."""
    in_all = FULL_PARTS * inputs.frames
    chosen = spread(len(case.parts), in_all)
    for at in chosen:
        yield case.parts[at], case.parts[at].spread(min(inputs.frames, in_all // len(chosen)))


class _Files:
    """Reads a part's frames, and keeps the last file open."""

    def __init__(self, root: Path, part: Part, read: Read, small: bool, decoder: int) -> None:
        self._root = root
        self._part = part
        self._read = read
        self._options = small, decoder
        self._file: images.OpenFile | None = None
        self.modality = ""  # known once a frame has been read

    def use(self, at: int, work: Callable[[Picture], T]) -> T:
        name, frame = self._part.locate(at)
        path = self._root / name
        if self._file is None or self._file.path != path:
            self.close()
            self._file = images.OpenFile(path, self._read(path), *self._options)
            self.modality = self.modality or self._file.acquisition().modality
        if self._part.frames == 1:
            return self._file.use(frame, work)
        return self._file.use(frame, lambda picture: work(picture.in_volume()))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None


@dataclass(frozen=True)
class _Frame:
    shown: Pixels  # as its file says, at the model's size
    depth: Depth | None


class _Sample:
    """The frames that a model sees of one part."""

    def __init__(
        self, root: Path, part: Part, frames: list[int], inputs: Preprocessing, read: Read
    ) -> None:
        self.name = part.name
        self._inputs = inputs
        self._small = inputs.size <= images.THUMBNAIL_SIDE
        self._as_image = part.frames == 1 and inputs.window == AUTO
        files = _Files(root, part, read, self._small, inputs.decoder)
        try:
            self._frames = [files.use(at, self._frame) for at in frames]
        finally:
            files.close()
        self._modality = files.modality
        self._depths = _all_or_none([frame.depth for frame in self._frames])
        self.is_ct = bool(self._depths) and is_ct(self._depths, self._modality)

    def pixels(self, windowed: bool) -> Pixels:
        """[frames, channels, size, size]."""
        if (scale := self._scale(windowed)) is None:
            return np.stack([frame.shown for frame in self._frames])
        return np.stack([self._fitted(scale.shown(depth.values)) for depth in self._depths])

    def _scale(self, windowed: bool) -> Scale | None:
        if not self._depths:
            return None
        window = self._inputs.window
        is_grey = all(depth.values.ndim == 2 for depth in self._depths)
        if self.is_ct or (windowed and is_grey and window != AUTO):
            return Scale.of_window(window)
        return own_scale(self._depths, self._modality) if len(self._depths) > 1 else None

    def _frame(self, picture: Picture) -> _Frame:
        shown = self._fitted(picture.shown(images.THUMBNAIL_SIDE if self._small else None))
        if self._as_image:
            return _Frame(shown, None)
        return _Frame(shown, picture.depth(max(KEPT_SIDE, self._inputs.size)))

    def _fitted(self, image: Image.Image) -> Pixels:
        return images.fit(image, self._inputs.size, self._inputs.channels)


def _all_or_none(depths: Sequence[Depth | None]) -> list[Depth]:
    """Frames share a scale only if each has more to it than 8-bit shades."""
    found = [depth for depth in depths if depth is not None]
    return found if len(found) == len(depths) else []


class Volume:
    """One part of a case, for a reader. Its file stays open until it is closed."""

    def __init__(self, root: Path, part: Part, read: Read = images.read_content) -> None:
        self._part = part
        self._files = _Files(root, part, read, small=False, decoder=images.DECODER)
        self._lock = threading.Lock()

    def picture(self, at: int) -> Image.Image:
        """8-bit grey or RGB."""
        with self._lock:
            if self._light is None or (depth := self._files.use(at, Picture.depth)) is None:
                return self._files.use(at, images.detached)
            return Scale((self._light[0],)).shown(depth.values)

    def depth(self, at: int) -> Depth | None:
        """The same frame in its file's own units. None if that adds nothing."""
        with self._lock:
            light = self._light
            depth = self._files.use(at, Picture.depth)
        if depth is None or light is None:
            return depth
        window, unit = light
        white = window.white if window.white != window.black else window.black + 1
        return replace(depth, black=window.black, white=white, unit=unit)

    def ct_window(self) -> Between | None:
        """The Hounsfield units that `picture` shows as black and white. None if it is no CT."""
        with self._lock:
            if self._light is None and self._part.frames > 1:
                return None
            window, unit = self._light or self._files.use(0, _own_light)
        return window if unit == HOUNSFIELD else None

    def close(self) -> None:
        with self._lock:
            self._files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _light(self) -> tuple[Between, str] | None:
        """The window of all frames, and its unit. None if each is shown as its file says."""
        if self._part.frames == 1 or (middle := self._probe(self._part.middle)) is None:
            return None
        modality = self._files.modality
        if is_ct([middle], modality):
            usual = Scale.of_window(USUAL_WINDOW).windows[0]
            return Between(middle.black, middle.white) if middle.named else usual, HOUNSFIELD
        others = [at for at in self._part.spread(PROBES) if at != self._part.middle]
        depths = _all_or_none([middle, *map(self._probe, others)])
        scale = own_scale(depths, modality) if depths else None
        return None if scale is None else (scale.windows[0], "")

    def _probe(self, at: int) -> Depth | None:
        return self._files.use(at, lambda picture: picture.depth(KEPT_SIDE))


def _own_light(picture: Picture) -> tuple[Between | None, str]:
    units = picture.stored.units if isinstance(picture.stored, Deep) else None
    return (units.window, units.name) if units else (None, "")
