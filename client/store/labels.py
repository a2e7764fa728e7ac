"""The labels that the answers come to, and the answers behind them."""

import sqlite3
from collections.abc import Collection, Sequence
from typing import NamedTuple

from frugalfed.client.store.answers import FOLDER, NOT_UNDONE
from frugalfed.client.store.answers import SPLIT as SPLIT
from frugalfed.client.store.database import now
from frugalfed.client.store.marks import Marks, Vocabulary, as_label
from frugalfed.targets.labels import Findings

IN_REVIEW = "page, in review"  # starts the source of an answer given with the label in sight
_READING = f"NOT initial AND {NOT_UNDONE}"
_PRESENT = "image IN (SELECT image FROM files)"


class Given(NamedTuple):
    label: str | None
    who: str
    key: str | None
    source: str
    set_aside: bool  # when its class was split
    marks: str | None  # as `marks.packed` writes them


class Dispute(NamedTuple):
    path: str
    views: str  # who says what
    label: str | None  # None in a tie between classes
    tied: bool

    @property
    def outcome(self) -> str:
        until = "until another reader or `site import --settle` decides."
        if self.label is None:
            return f"It has no label {until}"
        if self.tied:
            return f"A tied finding counts neither way, so its label is {self.label} {until}"
        return f"The label that stands is {self.label}."


class ReadOnce(NamedTuple):
    image: str
    path: str
    held_out: bool
    requested: bool


def standing(db: sqlite3.Connection) -> dict[str, str | None]:
    """Each answered image with its label; None is "cannot tell", or a tie.

    Findings are in today's names. A class is as it was given.
    """
    return dict(db.execute("SELECT image, label FROM labels"))


def label_of(db: sqlite3.Connection, image: str) -> str | None:
    rows = db.execute("SELECT label FROM labels WHERE image = ?", [image])
    return next((label for (label,) in rows), None)


def count_for_training(db: sqlite3.Connection) -> int:
    """How many labelled images the site has to train on."""
    found: int = db.execute(
        "SELECT count(label) FROM labels JOIN images ON id = image "
        "WHERE role IS NOT 'hold_out' AND image IN (SELECT image FROM files)"
    ).fetchone()[0]
    return found


def disputes(db: sqlite3.Connection) -> dict[str, Dispute]:
    rows = db.execute(
        "SELECT id, last_path, dispute, label, tied FROM labels JOIN images ON id = image "
        "WHERE dispute IS NOT NULL"
    )
    return {image: Dispute(*rest) for image, *rest in rows}


def ties(db: sqlite3.Connection) -> dict[str, str]:
    """Image -> path, where the readers are evenly divided on the class or on a finding."""
    rows = db.execute(
        f"SELECT id, last_path FROM labels JOIN images ON id = image WHERE tied AND {_PRESENT}"
    )
    return dict(rows)


def read_once(db: sqlite3.Connection) -> list[ReadOnce]:
    """The labelled images that have fewer than two readers, and no ruling."""
    rows = db.execute(
        "SELECT id, last_path, role IS 'hold_out', id IN (SELECT image FROM requests) "
        "FROM labels JOIN images ON id = image WHERE label IS NOT NULL AND NOT read_twice "
        f"AND {_PRESENT} AND image NOT IN (SELECT image FROM request_states WHERE state = 'open')"
    )
    return list(map(ReadOnce._make, rows))


def read_by(db: sqlite3.Connection, who: str) -> set[str]:
    """The images that this reader has answered, for every finding if the site has findings."""
    if findings := Vocabulary.of(db).findings:
        own = _marks_by_reader(db, "who = ?", [who]).get(who, {})
        return {image for image, marks in own.items() if len(marks) == len(findings)}
    rows = db.execute(f"SELECT image FROM answers WHERE who = ? AND {_READING}", [who])
    return {image for (image,) in rows}


def unasked(db: sqlite3.Connection) -> dict[str, set[str]]:
    """The findings that nobody has been asked about, of each open request with some answer."""
    vocabulary = Vocabulary.of(db)
    found: dict[str, set[str]] = {}
    for image, label, packed in db.execute(
        "SELECT image, label, marks FROM answers LEFT JOIN marks USING (number, image) "
        f"WHERE {NOT_UNDONE} AND image IN (SELECT image FROM request_states WHERE state = 'open')"
    ):
        left = found.setdefault(image, set(vocabulary.findings))
        left.difference_update(vocabulary.marks_today(packed, label))
    return found


def findings_answered(db: sqlite3.Connection) -> set[str]:
    """Each finding that some answer has as present, by the name that it had then."""
    rows = db.execute(
        f"SELECT DISTINCT label FROM answers WHERE label IS NOT NULL AND {NOT_UNDONE}"
    )
    return {name for (label,) in rows for name in Findings.from_text(label).present}


def requested_from(db: sqlite3.Connection, image: str, who: str) -> tuple[str, str] | None:
    """The label and source of this reader's latest answer, if that was to a request."""
    row = db.execute(
        "SELECT label, source, chosen_by FROM answers AS given "
        "WHERE image = ? AND who = ? AND undoes IS NULL AND NOT EXISTS "
        "(SELECT 1 FROM answers WHERE image = given.image AND undoes = given.number) "
        "ORDER BY number DESC",
        [image, who],
    ).fetchone()
    return (row[0], row[1]) if row and row[0] and row[2] else None


def earlier(db: sqlite3.Connection) -> dict[str, str | None]:
    """Image -> the label that stood in a store of format 2, if it had several answers."""
    return dict(db.execute("SELECT image, label FROM earlier_labels"))


def any_beyond_folders(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM answers WHERE who != ?", [FOLDER]).fetchone() is not None


def from_folders(db: sqlite3.Connection) -> dict[str, str]:
    """The label that each image last had from the name of its folder."""
    return dict(
        db.execute("SELECT image, label FROM answers WHERE who = ? ORDER BY number", [FOLDER])
    )


def given(db: sqlite3.Connection, image: str) -> list[Given]:
    """Every answer about an image."""
    rows = db.execute(
        "SELECT label, who, key, source, "
        "number IN (SELECT undoes FROM answers WHERE image = :image AND source = :split "
        "AND undoes IS NOT NULL), marks FROM answers LEFT JOIN marks USING (number, image) "
        "WHERE image = :image AND undoes IS NULL",
        {"image": image, "split": SPLIT},
    )
    return [Given(*row) for row in rows]


def readings(db: sqlite3.Connection, blind: bool = False) -> dict[str, dict[str, str]]:
    """Each reader's latest label for each image. A ruling by `--settle` is no reading.

    With `blind`, nor is an answer that was given with the label in sight.
    """
    condition = "NOT settles AND NOT (? AND instr(source, ?) = 1)"
    values = [blind, IN_REVIEW]
    if findings := Vocabulary.of(db).findings:
        return {
            who: {image: label for image in said if (label := as_label(said[image], findings))}
            for who, said in _marks_by_reader(db, condition, values).items()
        }
    found: dict[str, dict[str, str]] = {}
    for who, image, label in db.execute(
        f"SELECT who, image, label FROM answers WHERE {_READING} AND {condition} ORDER BY number",
        values,
    ):
        own = found.setdefault(who, {})
        if label is None:
            own.pop(image, None)
        else:
            own[image] = label
    return found


def _marks_by_reader(
    db: sqlite3.Connection, condition: str, values: Sequence[object]
) -> dict[str, dict[str, Marks]]:
    """Each reader's latest word on each finding of each case."""
    vocabulary = Vocabulary.of(db)
    found: dict[str, dict[str, Marks]] = {}
    for who, image, label, packed in db.execute(
        "SELECT who, image, label, marks FROM answers LEFT JOIN marks USING (number, image) "
        f"WHERE {_READING} AND {condition} ORDER BY number",
        values,
    ):
        said = found.setdefault(who, {}).setdefault(image, {})
        said.update(vocabulary.marks_today(packed, label))
    return found


def set_aside(db: sqlite3.Connection, images: Collection[str], who: str) -> None:
    """Undo every answer about these images, which leaves them unlabelled."""
    db.executemany(
        "INSERT INTO answers (image, who, source, at, undoes) "
        "SELECT image, ?, ?, ?, number FROM answers WHERE image = ? AND undoes IS NULL",
        ((who, SPLIT, now(), image) for image in images),
    )
    db.executemany("DELETE FROM labels WHERE image = ?", ([image] for image in images))


def ever_answered(db: sqlite3.Connection) -> set[str]:
    return {image for (image,) in db.execute("SELECT DISTINCT image FROM answers")}


def with_history(db: sqlite3.Connection) -> set[str]:
    """The images that a person has answered, or was asked about."""
    rows = db.execute(
        "SELECT image FROM answers WHERE who != ? UNION SELECT image FROM requests", [FOLDER]
    )
    return {image for (image,) in rows}
