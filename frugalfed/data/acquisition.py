"""What a file's header says of its place in a case."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from pydantic import TypeAdapter

Vector = tuple[float, ...]  # in mm, towards the patient's left, back and head

SLICED = ("CT", "MR", "PT")  # the modalities whose series are volumes
PROJECTED = ("CR", "DX", "MG", "RF", "US", "XA")  # those that are shown as their files say


class AsJson:
    """For a dataclass that a site stores. Fields at their defaults are left out."""

    __slots__ = ()

    def to_json(self) -> str:
        return _adapter(type(self)).dump_json(self, exclude_defaults=True).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        found: Self = _adapter(cls).validate_json(text)
        return found


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass(frozen=True, slots=True)
class Place:
    """Where and when a slice was taken."""

    centre: Vector = ()  # empty if the file does not say
    normal: Vector = ()
    size: tuple[int, ...] = ()  # rows and columns
    moment: tuple[float, ...] = ()  # orders the slices of one place


@dataclass(frozen=True, slots=True)
class Acquisition(AsJson):
    frames: int = 1
    volumes: int = 1  # times, echoes or channels, which share the frames equally and in turn
    rate: float = 0  # frames a second, if it is a clip
    modality: str = ""  # the others are DICOM's
    patient: str = ""
    issuer: str = ""
    study: str = ""
    series: str = ""
    laterality: str = ""
    view: str = ""  # the side and the view, or a series' description
    aside: str = ""  # what it is, if it only comes with an examination, such as "scout"
    place: Place = Place()
    stored: str = ""  # of a slice, a hash of its pixels as they are stored, with nothing decoded

    @property
    def is_slice(self) -> bool:
        """Whether it makes a volume with the other files of its series."""
        return self.frames == 1 and self.modality in SLICED and bool(self.series)
