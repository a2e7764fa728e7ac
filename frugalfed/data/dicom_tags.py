"""A DICOM header's values, in which an empty tag is as none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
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


def numbers(data: Dataset, *keys: str) -> list[float]:
    """Empty if one is no number, since a picture can be shown without these tags."""
    try:
        found = [float(each) for key in keys for each in listed(data.get(key))]
    except (ValueError, TypeError, OverflowError):
        return []
    return found if all(map(math.isfinite, found)) else []


@dataclass(frozen=True)
class Frame:
    """The header of one frame of a file."""

    data: Dataset
    at: int

    def group(self, key: str) -> Dataset:
        """Enhanced files keep in functional groups what others have at the top level."""
        for groups in self._groups:
            if items := groups.get(key):
                item: Dataset = items[0]
                return item
        return self.data

    @cached_property
    def _groups(self) -> list[Dataset]:
        own = self.data.get("PerFrameFunctionalGroupsSequence") or ()
        shared = self.data.get("SharedFunctionalGroupsSequence") or ()
        return [each[at] for each, at in ((own, self.at), (shared, 0)) if at < len(each)]
