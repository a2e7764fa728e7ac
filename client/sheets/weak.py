"""Works out the weak labels of a sheet: those from reports or other models."""

import sqlite3
from collections.abc import Sequence
from statistics import fmean

from frugalfed.client.store import marks, weak_labels
from frugalfed.client.store.weak_labels import WeakLabel
from frugalfed.data.naming import BadRow
from frugalfed.data.sheet import Row
from frugalfed.data.text import folded, numbers
from frugalfed.targets.labels import JOINER

LOWEST_PERCENT = 10  # a column that stays at or under this, and passes 1, is some other scale
_WRITE = "Write a number from 0 to 1, or a percentage"


class Confidences:
    """A sheet's column of them. It is in percent if more numbers pass 1 than fall short of it."""

    def __init__(self, rows: Sequence[Row]) -> None:
        cells = [cell for row in rows for cell in _cells(row)]
        bare = [value for cell in cells if "%" not in cell and (value := _number(cell)) is not None]
        mostly_over_one = sum(value > 1 for value in bare) > sum(0 < value < 1 for value in bare)
        self._in_percent = mostly_over_one and max(bare) > LOWEST_PERCENT
        shares = [share for cell in cells if (share := self._share(cell)) is not None]
        self._usual = fmean(shares) if shares else 1.0

    def of(self, row: Row) -> float:
        """A row with a blank cell gets the sheet's mean."""
        shares = []
        for cell in _cells(row):
            if (share := self._share(cell)) is None:
                raise BadRow(f"{cell!r} is no confidence. {_WRITE}")
            shares.append(share)
        return fmean(shares) if shares else self._usual

    def _share(self, cell: str) -> float | None:
        if (value := _number(cell)) is None:
            return None
        share = value / 100 if self._in_percent or "%" in cell else value
        return share if 0 <= share <= 1 else None


def _cells(row: Row) -> list[str]:
    return row.confidence.split(JOINER) if row.confidence else []


def _number(cell: str) -> float | None:
    found = numbers(folded(cell).removesuffix("%").strip())
    return float(found[0]) if found else None


class WeakReview:
    """Collects the weak labels that differ from those that stand."""

    def __init__(self, db: sqlite3.Connection, rows: Sequence[Row]) -> None:
        self._standing = weak_labels.standing(db)
        self.confidences = Confidences(rows)

    def is_news(self, image: str, weak: WeakLabel) -> bool:
        if image not in self._standing:
            return weak.label is not None
        label, confidence = self._standing[image]
        if weak.asked is None:
            return (label, confidence) != (weak.label, weak.confidence)
        said = marks.of_label(weak.label, weak.asked)
        return (marks.of_label(label, weak.asked), confidence) != (said, weak.confidence)
