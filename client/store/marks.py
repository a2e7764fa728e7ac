"""What an answer says of each finding, and what that comes to once the findings have changed."""

import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Self

from frugalfed.data.text import folded
from frugalfed.targets.labels import UNLABELLED, Findings

# Finding -> 1, 0, or UNLABELLED for "cannot tell". One that nobody asked about is left out.
Marks = dict[str, int]

_STRENGTH = (0, UNLABELLED, 1)  # of merged findings, the strongest mark holds


def of_label(label: str | None, asked: Sequence[str]) -> Marks:
    if label is None:
        return dict.fromkeys(asked, UNLABELLED)
    return dict(zip(asked, Findings.from_text(label).row(asked), strict=True))


def as_label(marks: Marks, findings: Sequence[str]) -> str | None:
    """None if nothing is known."""
    row = [marks.get(name, UNLABELLED) for name in findings]
    return None if set(row) == {UNLABELLED} else str(Findings.from_row(row, findings))


def packed(marks: Marks) -> str:
    return json.dumps(marks, separators=(",", ":"))


def cases_where(db: sqlite3.Connection, holds: Callable[[str, int], bool]) -> set[str]:
    """The cases of which some answer has such a mark, under the finding's name of that time."""
    rows = db.execute("SELECT image, marks FROM marks")
    return {image for image, text in rows if any(starmap(holds, json.loads(text).items()))}


def amend(db: sqlite3.Connection, change: Callable[[str, Marks], Marks]) -> None:
    """Change the marks of every answer and weak label. `change` also gets the case's id."""
    db.create_function("amended", 2, lambda image, text: packed(change(image, json.loads(text))))
    for table in ("marks", "weak_labels"):
        db.execute(f"UPDATE {table} SET marks = amended(image, marks) WHERE marks IS NOT NULL")


@dataclass(frozen=True)
class Vocabulary:
    """The names under which the votes were last counted."""

    spellings: Mapping[str, str]  # folded name -> class or finding
    findings: tuple[str, ...]  # none at a site of classes

    @classmethod
    def of(cls, db: sqlite3.Connection) -> Self:
        findings = db.execute("SELECT name FROM findings ORDER BY rowid")
        return cls(dict(db.execute("SELECT * FROM spellings")), tuple(name for (name,) in findings))

    def store(self, db: sqlite3.Connection) -> None:
        db.execute("DELETE FROM spellings")
        db.executemany("INSERT INTO spellings VALUES (?, ?)", self.spellings.items())
        db.execute("DELETE FROM findings")
        db.executemany("INSERT INTO findings VALUES (?)", ([name] for name in self.findings))

    def class_of(self, name: str) -> str:
        return self.spellings.get(folded(name), name)

    def marks_today(self, stored: str | None, label: str | None) -> Marks:
        """Stored marks by today's findings. An answer with none was given among classes."""
        marks: Marks = json.loads(stored) if stored else {label: 1} if label else {}
        if tuple(marks) == self.findings:
            return marks
        today: Marks = {}
        for name, mark in marks.items():
            if (finding := self.class_of(name)) in self.findings:
                today[finding] = max(mark, today.get(finding, 0), key=_STRENGTH.index)
        return today
