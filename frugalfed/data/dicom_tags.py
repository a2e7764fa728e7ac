"""A DICOM header's values, in which an empty tag is as none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset


def listed(value: Any) -> list[Any]:
    several = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    return [each for each in (value if several else [value]) if each not in (None, "")]


def text(data: Dataset, key: str) -> str:
    return "\\".join(map(str, listed(data.get(key)))).strip(" \0")


def number(data: Dataset, key: str) -> float | None:
    """A tag's first value."""
    return next((float(each) for each in listed(data.get(key)) if str(each).strip()), None)


@dataclass(frozen=True)
class Frame:
    """The header of one frame of a file."""

    data: Dataset
    at: int

    def group(self, key: str) -> Dataset:
        """Enhanced files keep in functional groups what others have at the top level."""
        own = (self.data.get("PerFrameFunctionalGroupsSequence") or [])[self.at : self.at + 1]
        shared = (self.data.get("SharedFunctionalGroupsSequence") or [])[:1]
        for groups in (*own, *shared):
            if items := groups.get(key):
                item: Dataset = items[0]
                return item
        return self.data
