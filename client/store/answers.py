"""The history of answers, and the label that it gives each image.

Its order is that of recording, since a clock can be wrong. `standing` has the rule.
"""

import getpass
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from frugalfed.client.store.database import now
from frugalfed.client.store.standing import Vote, standing
from frugalfed.data.text import folded

FOLDER = "its folder"  # who gave a label that comes from a folder's name
SPLIT = "class split"  # the source of a row that sets an answer aside


@dataclass(frozen=True)
class Answer:
    image: str
    label: str | None  # None is "cannot tell"
    who: str
    source: str
    at: str = field(default_factory=now)
    settles: bool = False  # sets every earlier answer aside
    key: str | None = None  # another tool's identity for this answer
    page_id: str | None = None  # the labelling page's
    note: str | None = None
    initial: bool = False  # it came with the images, so any reader overrules it


def this_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def record(db: sqlite3.Connection, answer: Answer) -> None:
    asked = db.execute(
        "SELECT query FROM requests JOIN batches ON batch = number WHERE image = ? "
        "ORDER BY number DESC",
        [answer.image],
    ).fetchone()
    db.execute(
        "INSERT INTO answers "
        "(image, label, who, source, at, settles, key, page_id, note, initial, chosen_by) "
        "VALUES (:image, :label, :who, :source, :at, :settles, :key, :page_id, :note, :initial, "
        ":chosen_by)",
        vars(answer) | {"chosen_by": asked and asked[0]},
    )
    db.execute("DELETE FROM earlier_labels WHERE image = ?", [answer.image])
    _update_label(db, answer.image)


def take_back(db: sqlite3.Connection, number: int) -> None:
    """Add a row that undoes an answer."""
    (image,) = db.execute("SELECT image FROM answers WHERE number = ?", [number]).fetchone()
    db.execute(
        "INSERT INTO answers (image, who, source, at, undoes) "
        "SELECT image, who, source, ?, number FROM answers WHERE number = ?",
        [now(), number],
    )
    _update_label(db, image)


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
            _update_label(db, image)


def history(db: sqlite3.Connection) -> list[tuple[str, str | None, str, str, str, str, bool]]:
    """Each answer's path, label, author, time, source and note, and whether it was undone."""
    return db.execute(
        "SELECT last_path, label, who, at, source, coalesce(note, ''), "
        "number IN (SELECT undoes FROM answers WHERE undoes IS NOT NULL) "
        "FROM answers JOIN images ON id = image WHERE undoes IS NULL ORDER BY number"
    ).fetchall()


def count_under(db: sqlite3.Connection, spellings: Mapping[str, str]) -> None:
    """Count the votes again if the classes have changed. `spellings` maps folded names to them."""
    if dict(db.execute("SELECT * FROM spellings")) == spellings:
        return
    db.execute("DELETE FROM spellings")
    db.executemany("INSERT INTO spellings VALUES (?, ?)", spellings.items())
    rows = db.execute(
        "SELECT image FROM answers GROUP BY image HAVING count(*) > 1 OR max(settles)"
    )
    for (image,) in rows.fetchall():
        _update_label(db, image)


def _update_label(db: sqlite3.Connection, image: str) -> None:
    def class_of(label: str) -> str:
        rows = db.execute("SELECT class FROM spellings WHERE spelling = ?", [folded(label)])
        return next((name for (name,) in rows), label)

    rows = db.execute(
        "SELECT who, label, initial, settles, chosen_by FROM answers "
        "WHERE image = :image AND undoes IS NULL AND number NOT IN "
        "(SELECT undoes FROM answers WHERE image = :image AND undoes IS NOT NULL) ORDER BY number",
        {"image": image},
    )
    if votes := list(map(Vote._make, rows)):
        found = standing(votes, class_of)
        db.execute("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?)", [image, *found])
    else:
        db.execute("DELETE FROM labels WHERE image = ?", [image])
