"""Cases as a model sees them: a bounded number of frames each, at the model's size."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from frugalfed.core.arrays import Integers, Pixels
from frugalfed.core.errors import Refusal
from frugalfed.data.images import content_id

NEEDS_FROZEN = (
    "Some cases have several frames, and only a frozen model pools those. "
    "Use experiment=medical, or add model.frozen=true."
)


@dataclass(frozen=True)
class CaseFrames:
    pixels: Pixels  # [F, channels, size, size]
    parts: tuple[str, ...]  # [F]: the view or phase that each frame shows, or ""

    @classmethod
    def of_image(cls, pixels: Pixels) -> "CaseFrames":
        return cls(pixels[None], ("",))

    def id(self) -> str:
        """A hash of all that a model sees."""
        return content_id(self.pixels.tobytes() + "".join(self.parts).encode())


class FrameSource(Protocol):
    """Some cases, numbered from 0. It may decode a case only when that is asked for."""

    def case(self, row: int) -> CaseFrames: ...

    def images(self) -> Pixels:
        """All at once, often memory-mapped: [N, channels, size, size].

        If a case has several frames, it raises `Refusal(NEEDS_FROZEN)`.
        """


@dataclass(frozen=True)
class FrameArray:
    """Cases whose frames are all in one array. With no `offsets`, each frame is a case."""

    pixels: Pixels  # [M, channels, size, size]
    offsets: Integers | None = None  # [N + 1]: case n has pixels[offsets[n] : offsets[n + 1]]
    parts: NDArray[np.str_] | None = None  # [M]

    @classmethod
    def of(cls, cases: list[CaseFrames]) -> "FrameArray":
        pixels = np.concatenate([each.pixels for each in cases])
        parts = np.array([part for each in cases for part in each.parts])
        if len(pixels) == len(cases) and not any(parts):
            return cls(pixels)
        return cls(pixels, np.cumsum([0, *(len(each.pixels) for each in cases)]), parts)

    def __len__(self) -> int:
        return len(self.pixels) if self.offsets is None else len(self.offsets) - 1

    def case(self, row: int) -> CaseFrames:
        if self.offsets is None or self.parts is None:
            return CaseFrames.of_image(self.pixels[row])
        own = slice(self.offsets[row], self.offsets[row + 1])
        return CaseFrames(self.pixels[own], tuple(self.parts[own].tolist()))

    def images(self) -> Pixels:
        if len(self) != len(self.pixels):
            raise Refusal(NEEDS_FROZEN)
        return self.pixels

    def ids(self) -> list[str]:
        return [self.case(row).id() for row in range(len(self))]

    def take(self, rows: Integers) -> "FrameArray":
        if self.offsets is None or not len(rows):
            return FrameArray(self.pixels[rows])
        return FrameArray.of([self.case(row) for row in rows])
