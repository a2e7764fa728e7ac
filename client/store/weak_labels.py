"""Labels that no reader gave, such as those from reports. They are kept apart from the answers.

A case's latest weak label stands; of findings, the latest word on each.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from frugalfed.client.store import marks
from frugalfed.client.store.database import now
from frugalfed.client.store.marks import Marks, Vocabulary
from frugalfed.data.text import folded
from frugalfed.targets.labels import united


class WeakLabel(NamedTuple):
    label: str | None  # None is "cannot tell", which takes an earlier weak label back
    confidence: float  # from 0 to 1
    asked: tuple[str, ...] | None = None  # as in an `Answer`


def record(db: sqlite3.Connection, given: Iterable[tuple[str, WeakLabel]], source: str) -> None:
    """`given` has each case's id with its label."""
    findings = Vocabulary.of(db).findings
    for image, weak in given:
        said = marks.packed(marks.of_label(weak.label, weak.asked or findings))
        db.execute(
            "INSERT INTO weak_labels (image, label, marks, confidence, source, at) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            [image, weak.label, said if findings else None, weak.confidence, source, now()],
        )


def carry(db: sqlite3.Connection, olds: Sequence[str], new: str) -> None:
    """Give a case with no weak label that of its parts: their one class, or all their findings."""
    given = standing(db, [*olds, new])
    if new in given or not given:
        return
    labels = {label for label, _ in given.values()}
    if Vocabulary.of(db).findings:
        labels = {united(labels)}
    if len(labels) == 1:
        confidence = fmean(confidence for _, confidence in given.values())
        record(db, [(new, WeakLabel(labels.pop(), confidence))], "carried over")


def standing(
    db: sqlite3.Connection, images: Sequence[str] | None = None
) -> dict[str, tuple[str, float]]:
    """Each case's weak label in today's names, with its confidence. `images` chooses some."""
    chosen = "" if images is None else "WHERE image IN (SELECT value FROM json_each(?))"
    vocabulary = Vocabulary.of(db)
    said: dict[str, Marks] = {}
    found = {}
    for image, label, packed, confidence in db.execute(
        f"SELECT image, label, marks, confidence FROM weak_labels {chosen} ORDER BY number",
        [] if images is None else [json.dumps(list(images))],
    ):
        if vocabulary.findings:
            said.setdefault(image, {}).update(vocabulary.marks_today(packed, label))
            today = marks.as_label(said[image], vocabulary.findings)
        else:
            today = vocabulary.spellings.get(folded(label or ""))
        found[image] = today, confidence
    return {image: (label, sure) for image, (label, sure) in found.items() if label}


def for_training(db: sqlite3.Connection) -> dict[str, tuple[str, float]]:
    """As `standing`, without the held-out cases, so that no weak label ever scores a model."""
    held_out = {image for (image,) in db.execute("SELECT id FROM images WHERE role = 'hold_out'")}
    return {image: weak for image, weak in standing(db).items() if image not in held_out}


def set_aside(db: sqlite3.Connection, is_void: Callable[[str], bool]) -> None:
    """Take back the labels of a class that has been split."""
    rows = db.execute("SELECT DISTINCT label FROM weak_labels WHERE label IS NOT NULL").fetchall()
    void = [row for row in rows if is_void(row[0])]
    db.executemany("UPDATE weak_labels SET label = NULL WHERE label = ?", void)
