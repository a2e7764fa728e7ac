"""Answers that were given on the labelling page, and who has seen a guess there."""

import sqlite3
from typing import NamedTuple

from frugalfed.client.store import answers
from frugalfed.client.store.database import now

# (in a grid, after a guess) -> the answer's `source`. An import's source is its file's name.
SOURCES = {
    (False, False): "page",
    (False, True): "page, after the model's guess",
    (True, False): "page, in a grid",
    (True, True): "page, in a grid, after the model's guess",
}
_STANDING = (
    "who = ? AND source IN (?, ?, ?, ?) AND undoes IS NULL AND NOT EXISTS "
    "(SELECT 1 FROM answers WHERE image = given.image AND undoes = given.number)"
)


class PageAnswer(NamedTuple):
    image: str
    label: str | None
    page_id: str | None  # None before format 2
    at: str
    source: str
    note: str | None
    batch: int | None  # the last that asked for the image


def standing(db: sqlite3.Connection, who: str, since: str = "") -> list[PageAnswer]:
    """That person's answers that are not undone, oldest first."""
    rows = db.execute(
        "SELECT image, label, page_id, at, source, note, "
        "(SELECT max(batch) FROM requests WHERE image = given.image) "
        f"FROM answers AS given WHERE {_STANDING} AND at >= ? ORDER BY at, number",
        [who, *SOURCES.values(), since],
    )
    return [PageAnswer(*row) for row in rows]


def has_answered(db: sqlite3.Connection, who: str, image: str) -> bool:
    query = f"SELECT 1 FROM answers AS given WHERE {_STANDING} AND image = ?"
    return db.execute(query, [who, *SOURCES.values(), image]).fetchone() is not None


def saved_at(db: sqlite3.Connection, who: str, image: str, page_id: str) -> str | None:
    """The time of the answer with that id, even if it was undone."""
    rows = db.execute(
        "SELECT at FROM answers WHERE image = ? AND page_id = ? AND who = ?", [image, page_id, who]
    )
    return next((at for (at,) in rows), None)


def undo(db: sqlite3.Connection, who: str, image: str, until: str) -> None:
    """Take back an answer with those that it corrected, so that none of them returns."""
    rows = db.execute(
        f"SELECT number FROM answers AS given WHERE {_STANDING} AND image = ? AND at <= ?",
        [who, *SOURCES.values(), image, until],
    )
    for (number,) in rows.fetchall():
        answers.take_back(db, number)


def last_number(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(number), 0) FROM answers").fetchone()[0])


def touched_after(db: sqlite3.Connection, number: int) -> set[str]:
    """The images whose history has grown since that row."""
    return {i for (i,) in db.execute("SELECT image FROM answers WHERE number > ?", [number])}


def see_guess(db: sqlite3.Connection, who: str, image: str) -> None:
    db.execute("INSERT OR IGNORE INTO guesses_seen VALUES (?, ?, ?)", [image, who, now()])


def saw_guess(db: sqlite3.Connection, who: str, image: str, before: str) -> bool:
    row = db.execute(
        "SELECT 1 FROM guesses_seen WHERE image = ? AND who = ? AND at <= ?", [image, who, before]
    )
    return row.fetchone() is not None
