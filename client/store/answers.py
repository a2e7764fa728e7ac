"""The history of answers, and the label that it gives each image.

Its order is that of recording, since a clock can be wrong. `standing` has the rule.
"""

import getpass
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from frugalfed.client.store import marks, requests
from frugalfed.client.store.database import now
from frugalfed.client.store.marks import Vocabulary
from frugalfed.client.store.standing import Vote, standing, standing_findings
from frugalfed.data.naming import Naming
from frugalfed.targets.labels import JOINER

FOLDER = "its folder"  # who gave a label that comes from a folder's name
SPLIT = "class split"  # the source of a row that sets an answer aside
NOT_UNDONE = (
    "undoes IS NULL AND number NOT IN (SELECT undoes FROM answers WHERE undoes IS NOT NULL)"
)


@dataclass(frozen=True)
class Answer:
    image: str
    label: str | None  # a class, or `str(Findings)`; None is "cannot tell"
    who: str
    source: str
    at: str = field(default_factory=now)
    settles: bool = False  # sets every earlier answer aside
    key: str | None = None  # another tool's identity for this answer
    page_id: str | None = None  # the labelling page's
    note: str | None = None
    initial: bool = False  # it came with the images, so any reader overrules it
    asked: tuple[str, ...] | None = None  # the findings that it is about, unless that is all


def this_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def record(db: sqlite3.Connection, answer: Answer) -> None:
    request = db.execute(
        "SELECT query FROM requests JOIN batches ON batch = number WHERE image = ? "
        "ORDER BY number DESC",
        [answer.image],
    ).fetchone()
    asked = answer.asked and JOINER.join(answer.asked)
    number = db.execute(
        "INSERT INTO answers "
        "(image, label, who, source, at, settles, key, page_id, note, initial, chosen_by, asked) "
        "VALUES (:image, :label, :who, :source, :at, :settles, :key, :page_id, :note, :initial, "
        ":chosen_by, :asked)",
        vars(answer) | {"chosen_by": request and request[0], "asked": asked},
    ).lastrowid
    vocabulary = Vocabulary.of(db)
    if vocabulary.findings:
        said = marks.of_label(answer.label, answer.asked or vocabulary.findings)
        db.execute("INSERT INTO marks VALUES (?, ?, ?)", [number, answer.image, marks.packed(said)])
    db.execute("DELETE FROM earlier_labels WHERE image = ?", [answer.image])
    _update_label(db, answer.image, vocabulary)


def carry(db: sqlite3.Connection, old: str, new: str) -> None:
    """Give a case the answers of one that has become part of it, unless it has them already."""
    columns = "label, who, source, at, settles, key, note, initial, chosen_by, asked"
    rows = db.execute(
        f"SELECT number FROM answers AS given WHERE image = ? AND {NOT_UNDONE} AND NOT EXISTS ("
        "SELECT 1 FROM answers WHERE image = ? AND (who, at, source, label, asked) "
        "IS (given.who, given.at, given.source, given.label, given.asked))",
        [old, new],
    )
    for (number,) in sorted(rows):
        copy = db.execute(
            f"INSERT INTO answers (image, {columns}) "
            f"SELECT ?, {columns} FROM answers WHERE number = ?",
            [new, number],
        ).lastrowid
        db.execute(
            "INSERT INTO marks SELECT ?, ?, marks FROM marks WHERE number = ?", [copy, new, number]
        )
    _update_label(db, new, Vocabulary.of(db))


def take_back(db: sqlite3.Connection, number: int) -> None:
    """Add a row that undoes an answer."""
    (image,) = db.execute("SELECT image FROM answers WHERE number = ?", [number]).fetchone()
    db.execute(
        "INSERT INTO answers (image, who, source, at, undoes) "
        "SELECT image, who, source, ?, number FROM answers WHERE number = ?",
        [now(), number],
    )
    _update_label(db, image, Vocabulary.of(db))


def set_aside(db: sqlite3.Connection, is_void: Callable[[str], bool], who: str) -> None:
    """Undo each answer whose label a split has made void, also those that do not stand."""
    rows = db.execute(
        "SELECT number, image, label FROM answers WHERE label IS NOT NULL "
        "AND number NOT IN (SELECT undoes FROM answers WHERE undoes IS NOT NULL)"
    )
    for number, image, label in rows.fetchall():
        if is_void(label):
            db.execute(
                "INSERT INTO answers (image, who, source, at, undoes) VALUES (?, ?, ?, ?, ?)",
                [image, who, SPLIT, now(), number],
            )
            _update_label(db, image, Vocabulary.of(db))


class Recorded(NamedTuple):
    path: str
    label: str | None
    asked: str | None
    who: str
    at: str
    source: str
    note: str
    undone: bool


def history(db: sqlite3.Connection) -> list[Recorded]:
    rows = db.execute(
        "SELECT last_path, label, asked, who, at, source, coalesce(note, ''), "
        "number IN (SELECT undoes FROM answers WHERE undoes IS NOT NULL) "
        "FROM answers JOIN images ON id = image WHERE undoes IS NULL ORDER BY number"
    )
    return list(map(Recorded._make, rows))


def count_under(db: sqlite3.Connection, naming: Naming) -> None:
    """Count the votes again if the classes have changed."""
    before = Vocabulary.of(db)
    today = Vocabulary(naming.spellings, naming.classes if naming.findings else ())
    if before == today:
        return
    today.store(db)
    if before.findings and set(today.findings) - set(map(today.class_of, before.findings)):
        requests.keep_answered(db)
    count_again(db, every_case=bool(before.findings or today.findings))


def count_again(db: sqlite3.Connection, every_case: bool) -> None:
    """A lone answer of one class stands as it was given, so it needs no counting."""
    rows = db.execute(
        "SELECT image FROM answers GROUP BY image HAVING ? OR count(*) > 1 OR max(settles)",
        [every_case],
    )
    vocabulary = Vocabulary.of(db)
    for (image,) in rows.fetchall():
        _update_label(db, image, vocabulary)


def _update_label(db: sqlite3.Connection, image: str, vocabulary: Vocabulary) -> None:
    rows = db.execute(
        "SELECT who, label, initial, settles, chosen_by, marks "
        "FROM answers LEFT JOIN marks USING (number, image) "
        "WHERE image = :image AND undoes IS NULL AND number NOT IN "
        "(SELECT undoes FROM answers WHERE image = :image AND undoes IS NOT NULL) ORDER BY number",
        {"image": image},
    ).fetchall()
    votes = [Vote._make(row[:-1]) for row in rows]
    if not votes:
        db.execute("DELETE FROM labels WHERE image = ?", [image])
        return
    if vocabulary.findings:
        said = [vocabulary.marks_today(row[-1], row[1]) for row in rows]
        found = standing_findings(list(zip(votes, said, strict=True)), vocabulary.findings)
    else:
        found = standing(votes, vocabulary.class_of)
    db.execute(
        "INSERT OR REPLACE INTO labels "
        "(image, label, chosen_by, dispute, read_twice, tied, partial) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        [image, *found],
    )
