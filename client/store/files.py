"""The image folder as last seen: each file, the image that it holds, and that image's case."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class File(NamedTuple):
    path: str
    stamp: str  # changes when the file does
    image: str | None = None  # its case
    error: str | None = None  # why it cannot be read
    content: str | None = None  # the hash of its bytes
    own: str | None = None  # the image that it holds; of a lone image, that is its case
    left_out: str | None = None  # why it is in no case, though nothing is wrong with it


def put(db: sqlite3.Connection, files: Iterable[File]) -> None:
    db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", files)


def remove(db: sqlite3.Connection, paths: Iterable[str]) -> int:
    """Returns how many there were."""
    return db.executemany("DELETE FROM files WHERE path = ?", ([path] for path in paths)).rowcount


def hand_over(db: sqlite3.Connection, image: str, to: str) -> None:
    """Those files hold another image than was thought, and must be grouped again."""
    db.execute("UPDATE files SET own = ?, image = NULL WHERE own = ?", [to, image])


def at(db: sqlite3.Connection, path: str) -> File | None:
    row = db.execute("SELECT * FROM files WHERE path = ?", [path]).fetchone()
    return None if row is None else File(*row)


def every(db: sqlite3.Connection) -> Iterator[File]:
    return map(File._make, db.execute("SELECT * FROM files"))


def by_path(db: sqlite3.Connection) -> dict[str, File]:
    return {file.path: file for file in every(db)}


def present(db: sqlite3.Connection) -> set[str]:
    """The cases that have a file."""
    return {image for (image,) in db.execute("SELECT image FROM files WHERE image IS NOT NULL")}


def holding(db: sqlite3.Connection, image: str) -> list[File]:
    """The files of a case, or those of an image that has joined a case or proved to be another."""
    for column in ("image", "own", "content"):
        if rows := db.execute(f"SELECT * FROM files WHERE {column} = ?", [image]).fetchall():
            return [File(*row) for row in rows]
    return []


def paths_by_image(db: sqlite3.Connection) -> dict[str, list[str]]:
    """The paths of each case."""
    paths = defaultdict(list)
    for image, path in db.execute(
        "SELECT image, path FROM files WHERE image IS NOT NULL ORDER BY path"
    ):
        paths[image].append(path)
    return dict(paths)


def copies(db: sqlite3.Connection) -> dict[str, list[str]]:
    """For each case that has an image in several files, the paths of one such image."""
    rows = db.execute(
        "SELECT image, json_group_array(path) FROM files JOIN images ON id = own "
        "WHERE image = own OR (image IS NOT NULL AND pixels != '') "
        "GROUP BY image, own HAVING count(*) > 1"
    )
    return {image: sorted(json.loads(paths)) for image, paths in rows}


def count_images(db: sqlite3.Connection) -> int:
    """Those that are part of a case. Copies count once."""
    query = "SELECT count(DISTINCT own) FROM files WHERE image IS NOT NULL"
    count: int = db.execute(query).fetchone()[0]
    return count


def errors(db: sqlite3.Connection) -> dict[str, str]:
    return dict(db.execute("SELECT path, error FROM files WHERE error IS NOT NULL ORDER BY path"))


def left_out(db: sqlite3.Connection) -> dict[str, str]:
    """Scouts, reports and the like, each with the reason."""
    query = "SELECT path, left_out FROM files WHERE left_out IS NOT NULL ORDER BY path"
    return dict(db.execute(query))
