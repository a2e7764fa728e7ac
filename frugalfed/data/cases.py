"""What is labelled, requested, scored and predicted."""

from collections.abc import Sequence
from dataclasses import dataclass

from frugalfed.core.arrays import Integers
from frugalfed.core.settings import Params
from frugalfed.data.acquisition import Acquisition, AsJson


class Form(Params):
    """What a run's cases and labels are like. Its sites agree on it, as they do on the classes."""

    findings: bool = False  # a label is any number of the classes, and not exactly one
    parts: tuple[str, ...] = ()  # the views or phases that keep their places within a case
    cases: str | None = None  # series, study, folder or file, if that made the cases; no pattern


PLAIN = Form()


@dataclass(frozen=True, slots=True)
class Scanned:
    """A file, with all that tells which case it belongs to."""

    path: str  # below the folder of the images
    id: str  # equal for copies
    acquisition: Acquisition
    case: str = ""  # these two are a sheet's cells
    part: str = ""
    alone: bool = False  # it is a case of its own, whatever else is said


@dataclass(frozen=True, slots=True)
class Part:
    """A view or a phase of a case: a picture, a volume or a clip."""

    name: str
    files: tuple[str, ...]  # one that holds the frames, or one for each frame
    frames: int
    first: int = 0  # its first frame in a file that holds other parts too
    volumes: int = 1  # times or echoes, which share the frames equally and in turn
    rate: float = 0  # frames a second, if it is a clip
    look: str = ""  # of a series, a hash of its slices' pixels in order

    @property
    def slices(self) -> int:
        return self.frames // self.volumes

    @property
    def middle(self) -> int:
        """The frame to show first."""
        return self.slices // 2

    def locate(self, at: int) -> tuple[str, int]:
        """A frame's file, and its number there."""
        return (self.files[0], self.first + at) if len(self.files) == 1 else (self.files[at], 0)

    def spread(self, most: int) -> list[int]:
        """So many frames at most, evenly over the slices and over the volumes."""
        if self.frames <= most:
            return list(range(self.frames))
        places = zip(_middles(self.volumes, most), _middles(self.slices, most), strict=True)
        return sorted({volume * self.slices + level for volume, level in places})


def spread(count: int, most: int) -> list[int]:
    """So many of `count` positions at most, evenly apart."""
    return _middles(count, min(count, most))


def _middles(count: int, pieces: int) -> list[int]:
    return [(2 * piece + 1) * count // (2 * pieces) for piece in range(pieces)]


@dataclass(frozen=True, slots=True)
class Case(AsJson):
    """The files that show one case."""

    key: str  # stays the same while its files come and go; it may hold a patient's id
    name: str  # for people: a sheet's name for it, or a path
    parts: tuple[Part, ...]
    copies: tuple[str, ...] = ()  # further files of the same slices
    uids: tuple[str, ...] = ()  # of its series and studies
    problems: tuple[str, ...] = ()  # such as a missing slice; it is used all the same

    @property
    def files(self) -> list[str]:
        return [*dict.fromkeys(path for part in self.parts for path in part.files), *self.copies]

    @property
    def frames(self) -> int:
        return sum(part.frames for part in self.parts)

    @property
    def is_image(self) -> bool:
        return self.frames == 1

    @property
    def cover(self) -> str:
        """The file that stands for it."""
        return self.parts[0].locate(self.parts[0].middle)[0]


@dataclass(frozen=True)
class Cases:
    """Each case has one id, one patient, and at most one label."""

    ids: Sequence[str]
    patients: Integers  # [N], equal for the cases of one patient
    labels: Integers  # [N] or [N, C], as `targets.labels` has them

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Integers) -> "Cases":
        """Choose cases by position."""
        return Cases([self.ids[row] for row in rows], self.patients[rows], self.labels[rows])
