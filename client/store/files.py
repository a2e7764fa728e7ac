"""The image folder as last seen: each file, and the image that it holds."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class File(NamedTuple):
    path: str
    stamp: str  # changes when the file does
    image: str | None = None
    error: str | None = None  # why there is no image
    content: str | None = None  # the hash of its bytes


def put(db: sqlite3.Connection, files: Iterable[File]) -> None:
    db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", files)


def remove(db: sqlite3.Connection, paths: Iterable[str]) -> None:
    db.executemany("DELETE FROM files WHERE path = ?", ([path] for path in paths))


def hand_over(db: sqlite3.Connection, image: str, to: str) -> None:
    db.execute("UPDATE files SET image = ? WHERE image = ?", [to, image])


def by_path(db: sqlite3.Connection) -> dict[str, File]:
    return {row[0]: File(*row) for row in db.execute("SELECT * FROM files")}


def present(db: sqlite3.Connection) -> set[str]:
    """The images that some file holds."""
    return {image for (image,) in db.execute("SELECT image FROM files WHERE image IS NOT NULL")}


def holding(db: sqlite3.Connection, image: str) -> list[File]:
    """The files of an image, or those that it had until it proved to be another."""
    rows = db.execute("SELECT * FROM files WHERE image = ?", [image]).fetchall()
    rows = rows or db.execute("SELECT * FROM files WHERE content = ?", [image]).fetchall()
    return [File(*row) for row in rows]


def paths_by_image(db: sqlite3.Connection) -> dict[str, list[str]]:
    paths = defaultdict(list)
    for image, path in db.execute(
        "SELECT image, path FROM files WHERE image IS NOT NULL ORDER BY path"
    ):
        paths[image].append(path)
    return dict(paths)


def errors(db: sqlite3.Connection) -> dict[str, str]:
    return dict(db.execute("SELECT path, error FROM files WHERE error IS NOT NULL ORDER BY path"))
