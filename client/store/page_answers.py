"""Answers that were given on the labelling page, and what bears on whether they count."""

import sqlite3
from typing import NamedTuple

from frugalfed.client.store import answers
from frugalfed.client.store.answers import SPLIT
from frugalfed.client.store.database import now

# An answer's `source` is one of these three, and then perhaps AFTER_GUESS.
SINGLY = "page"
IN_GRID = "page, in a grid"
IN_REVIEW = "page, in review"
AFTER_GUESS = ", after the model's guess"

_STANDS = "undoes IS NULL AND number NOT IN (SELECT undoes FROM answers WHERE undoes IS NOT NULL)"
# An import's source is its file's name, which may be "page". Only the page gives a `page_id`.
_SELECT = """
SELECT number, page_id, image, label, at, source, note, asked,
    (SELECT marks FROM marks WHERE number = given.number),
    (SELECT max(batch) FROM requests
        WHERE image = given.image AND given.at < (SELECT max(at) FROM batches)),
    EXISTS (SELECT 1 FROM answers
        WHERE image = given.image AND undoes = given.number AND source != :split),
    EXISTS (SELECT 1 FROM answers
        WHERE image = given.image AND undoes = given.number AND source = :split)
FROM answers AS given WHERE who = :who AND page_id IS NOT NULL
"""


class PageAnswer(NamedTuple):
    number: int  # its row in the history
    page_id: str
    image: str
    label: str | None
    at: str
    source: str
    note: str | None
    asked: str | None  # the findings that it is about, joined, unless that is all
    marks: str | None  # as `marks.packed` writes them
    batch: int | None  # the last that asked for the image, if any batch is newer than the answer
    undone: bool
    set_aside: bool  # when a class was split

    @property
    def stands(self) -> bool:
        return not (self.undone or self.set_aside)

    @property
    def in_review(self) -> bool:
        return self.source.startswith(IN_REVIEW)


def since(db: sqlite3.Connection, who: str, start: str) -> list[PageAnswer]:
    """That person's answers from a time on, in the order of their recording."""
    query = f"{_SELECT} AND at >= :start ORDER BY number"
    rows = db.execute(query, {"who": who, "split": SPLIT, "start": start})
    return [PageAnswer(*row) for row in rows]


def about(db: sqlite3.Connection, who: str, image: str) -> list[PageAnswer]:
    """That person's answers to one image, in the order of their recording."""
    query = f"{_SELECT} AND image = :image ORDER BY number"
    rows = db.execute(query, {"who": who, "split": SPLIT, "image": image})
    return [PageAnswer(*row) for row in rows]


def reviewed(db: sqlite3.Connection) -> set[str]:
    """The images whose label was confirmed or corrected in a review, with no label given since."""
    rows = db.execute(
        "SELECT image, max(number), page_id IS NOT NULL AND source LIKE ? FROM answers "
        f"WHERE label IS NOT NULL AND {_STANDS} GROUP BY image",
        [f"{IN_REVIEW}%"],
    )
    return {image for image, _, in_review in rows if in_review}


def count_second_readings(db: sqlite3.Connection, who: str) -> int:
    """How many images that person has answered after someone else, since the newest batch."""
    count: int = db.execute(
        f"SELECT count(DISTINCT image) FROM answers AS given WHERE {_STANDS} "
        "AND who = ? AND source = ? AND at >= (SELECT coalesce(max(at), '') FROM batches) "
        f"AND EXISTS (SELECT 1 FROM answers WHERE {_STANDS} "
        "AND image = given.image AND number < given.number AND who != given.who AND asked IS NULL)",
        [who, SINGLY],
    ).fetchone()[0]
    return count


def undo(db: sqlite3.Connection, who: str, image: str, page_id: str) -> None:
    """Take back one answer, so that the one that it corrected stands again."""
    for each in about(db, who, image):
        if each.page_id == page_id and not each.undone:
            answers.take_back(db, each.number)


def last_number(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(number), 0) FROM answers").fetchone()[0])


def time_of(db: sqlite3.Connection, number: int) -> str | None:
    rows = db.execute("SELECT at FROM answers WHERE number = ?", [number])
    return next((at for (at,) in rows), None)


def touched_after(db: sqlite3.Connection, number: int) -> set[str]:
    """The images whose history has grown since that row."""
    return {i for (i,) in db.execute("SELECT image FROM answers WHERE number > ?", [number])}


def note_split(db: sqlite3.Connection, name: str) -> None:
    db.execute("INSERT INTO splits (class) VALUES (?)", [name])


def splits(db: sqlite3.Connection) -> list[str]:
    """Each class that was ever split, in order."""
    return [name for (name,) in db.execute("SELECT class FROM splits ORDER BY number")]


def see_guess(db: sqlite3.Connection, who: str, image: str) -> None:
    db.execute("INSERT OR IGNORE INTO guesses_seen VALUES (?, ?, ?)", [image, who, now()])


def saw_guess(db: sqlite3.Connection, who: str, image: str, before: str) -> bool:
    row = db.execute(
        "SELECT 1 FROM guesses_seen WHERE image = ? AND who = ? AND at <= ?", [image, who, before]
    )
    return row.fetchone() is not None
