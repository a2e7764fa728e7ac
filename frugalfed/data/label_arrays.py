"""Labels as a program gives them: a class each, marks of findings, or lists of findings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frugalfed.core.arrays import Integers
from frugalfed.core.errors import InputError
from frugalfed.targets.labels import JOINER, NONE, UNLABELLED, UNSURE, Findings

_WRITE_MARKS = "Give 1 for present, 0 for absent, or -1 for `cannot tell`."


@dataclass(frozen=True)
class Vocabulary:
    """The classes, as the training labels and any given list make them."""

    names: tuple[str, ...]
    positions: dict[Any, int]  # by what a label may be
    findings: bool

    @classmethod
    def of(cls, labels: Any, classes: Sequence[str] | None) -> "Vocabulary":
        lists = _lists_of_names(labels)
        marks = None if lists is not None else _marks(labels)
        found: list[Any]
        if lists is not None:
            found = sorted({name.removeprefix(UNSURE) for each in lists for name in each} - {NONE})
        elif marks is not None:
            found = list(range(marks.shape[1]))
        else:
            found = np.unique(np.asarray(labels)).tolist()
        names = tuple(map(str, found if classes is None else classes))
        findings = lists is not None or marks is not None
        if len(set(names)) < max(1 if findings else 2, len(names)):
            raise InputError(f"A data set needs two or more distinct classes; this has {names}.")
        if findings and any(n == NONE or JOINER in n or n.startswith(UNSURE) for n in names):
            raise InputError(
                f"No finding may be called {NONE}, start with {UNSURE} or have a {JOINER} in it. "
                f"Rename it among {names}."
            )
        positions: dict[Any, int] = {name: at for at, name in enumerate(names)}
        positions |= {
            key: at for at, key in enumerate(found if classes is None else range(len(names)))
        }
        return cls(names, positions, findings)

    def encoded(self, labels: Any, name: str) -> Integers:
        """[N] or [N, C]. `name` stands for the labels in errors."""
        if not self.findings:
            keys = np.asarray(labels).ravel().tolist()
            for row, key in enumerate(keys):
                if key not in self.positions:
                    raise InputError(f"{name}[{row}] is {key!r}, which is no class. Correct it.")
            return np.array([self.positions[key] for key in keys], np.int64)
        if (lists := _lists_of_names(labels)) is not None:
            rows = [self._row(each, f"{name}[{row}]") for row, each in enumerate(lists)]
            return np.array(rows, np.int64)
        marks = _marks(labels)
        if marks is None or marks.shape[1] != len(self.names):
            raise InputError(f"{name} needs a column for each of {self.names}. {_WRITE_MARKS}")
        if len(wrong := np.argwhere(~np.isin(marks, (1, 0, UNLABELLED)))):
            row, column = wrong[0]
            raise InputError(f"{name}[{row}, {column}] is {marks[row, column]}. {_WRITE_MARKS}")
        return np.asarray(marks, np.int64)

    def _row(self, listed: Collection[str], place: str) -> list[int]:
        findings = Findings.from_text(JOINER.join(listed) or NONE)
        if unknown := (findings.present | findings.unsure).difference(self.names):
            raise InputError(f"{place} has {min(unknown)!r}, which is no finding. Correct it.")
        return findings.row(self.names)


def _lists_of_names(labels: Any) -> list[Collection[str]] | None:
    """None unless each label is a collection of names. A column of names is a class each."""
    if isinstance(labels, np.ndarray) and labels.dtype != object:
        return None
    rows = list(labels)
    if not all(isinstance(row, list | tuple | set | frozenset) for row in rows):
        return None
    if not all(isinstance(name, str) for row in rows for name in row):
        return None
    return rows or None


def _marks(labels: Any) -> np.ndarray | None:
    """[N, C], with C above 1. MedMNIST has its classes as [N, 1]."""
    try:
        array = np.asarray(labels)
    except ValueError:
        raise InputError("The labels differ in length. Give each as a list of names.") from None
    return array if array.ndim == 2 and array.shape[1] > 1 else None
