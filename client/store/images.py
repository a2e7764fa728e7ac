"""Every image that a site has seen, with its patient and its side."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import NamedTuple

TRAIN, HOLD_OUT = "train", "hold_out"


class Known(NamedTuple):
    id: str
    last_path: str
    look: str  # the hash of its thumbnail
    path_group: str | None
    sheet_group: str | None
    side: str | None  # None until it is dealt
    present: bool

    @property
    def group(self) -> str | None:
        return self.sheet_group or self.path_group


def known(db: sqlite3.Connection) -> list[Known]:
    """In order of id."""
    rows = db.execute(
        "SELECT id, last_path, look, path_group, sheet_group, role, "
        "id IN (SELECT image FROM files WHERE image IS NOT NULL) FROM images ORDER BY id"
    )
    return [Known(*row) for row in rows]


def exists(db: sqlite3.Connection, image: str) -> bool:
    return db.execute("SELECT 1 FROM images WHERE id = ?", [image]).fetchone() is not None


def is_held_out(db: sqlite3.Connection, image: str) -> bool:
    row = db.execute("SELECT 1 FROM images WHERE id = ? AND role = ?", [image, HOLD_OUT])
    return row.fetchone() is not None


def add(db: sqlite3.Connection, images: Iterable[tuple[str, str, str]]) -> None:
    """Each is an id, a path and a look."""
    db.executemany("INSERT OR IGNORE INTO images (id, last_path, look) VALUES (?, ?, ?)", images)


def set_place(db: sqlite3.Connection, image: str, path: str, group: str | None) -> None:
    db.execute("UPDATE images SET last_path = ?, path_group = ? WHERE id = ?", [path, group, image])


def set_sheet_groups(db: sqlite3.Connection, groups: Mapping[str, str]) -> None:
    db.executemany(
        "UPDATE images SET sheet_group = ? WHERE id = ?",
        ((group, image) for image, group in groups.items()),
    )


def set_sides(db: sqlite3.Connection, sides: Mapping[str, str]) -> None:
    db.executemany(
        "UPDATE images SET role = ? WHERE id = ?", ((side, image) for image, side in sides.items())
    )
