"""The history of answers, and the label that it gives each image.

Each person's latest answer counts, and of those the latest label stands.
"""

import getpass
import sqlite3
from dataclasses import dataclass, field

from frugalfed.client.store.database import now

FOLDER = "its folder"  # who gave a label that comes from a folder's name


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
        "(image, label, who, source, at, settles, key, page_id, note, chosen_by) VALUES "
        "(:image, :label, :who, :source, :at, :settles, :key, :page_id, :note, :chosen_by)",
        vars(answer) | {"chosen_by": asked and asked[0]},
    )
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


def history(db: sqlite3.Connection) -> list[tuple[str, str | None, str, str, str, str, bool]]:
    """Each answer's path, label, author, time, source and note, and whether it was undone."""
    return db.execute(
        "SELECT last_path, label, who, at, source, coalesce(note, ''), "
        "number IN (SELECT undoes FROM answers WHERE undoes IS NOT NULL) "
        "FROM answers JOIN images ON id = image WHERE undoes IS NULL ORDER BY at, number"
    ).fetchall()


def _update_label(db: sqlite3.Connection, image: str) -> None:
    history = db.execute(
        "SELECT number, undoes, who, label, settles, chosen_by FROM answers WHERE image = ? "
        "ORDER BY at, number",
        [image],
    ).fetchall()
    undone = {undoes for _, undoes, *_ in history}
    latest: dict[str, tuple[str | None, str | None]] = {}
    for number, undoes, who, label, settles, chosen_by in history:
        if undoes is None and number not in undone:
            if settles:
                latest.clear()
            latest.pop(who, None)  # so that the dict stays in order of time
            latest[who] = label, chosen_by
    if not latest:
        db.execute("DELETE FROM labels WHERE image = ?", [image])
        return
    labelled = {who: each for who, each in latest.items() if each[0] is not None}
    people = {who: label for who, (label, _) in labelled.items() if who != FOLDER}
    disputed = len(set(people.values())) > 1
    dispute = (
        ", ".join(f"{who} says {label}" for who, label in people.items()) if disputed else None
    )
    standing = [*(labelled or latest).values()][-1]
    db.execute("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?)", [image, *standing, dispute])
