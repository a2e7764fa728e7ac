"""What exports and imports leave behind."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable


def note_named(db: sqlite3.Connection, named: Iterable[tuple[str, str]], exported: bool) -> None:
    """Keep the image that each path held when a sheet named it."""
    db.executemany(
        "INSERT OR IGNORE INTO named VALUES (?, ?, ?)",
        ((path, image, exported) for path, image in named),
    )


def named(db: sqlite3.Connection, exported: bool) -> dict[str, set[str]]:
    images = defaultdict(set)
    for path, image in db.execute("SELECT path, image FROM named WHERE exported = ?", [exported]):
        images[path].add(image)
    return dict(images)


def set_bad_rows(db: sqlite3.Connection, problems: Iterable[str]) -> None:
    db.execute("DELETE FROM bad_rows")
    db.executemany("INSERT INTO bad_rows VALUES (?)", ([each] for each in problems))


def bad_rows(db: sqlite3.Connection) -> list[str]:
    return [problem for (problem,) in db.execute("SELECT problem FROM bad_rows")]


def clear_doubts(db: sqlite3.Connection, images: Iterable[str]) -> None:
    """These images have a new group."""
    db.executemany("DELETE FROM doubts WHERE image = ?", ([image] for image in images))


def doubts(db: sqlite3.Connection) -> list[str]:
    """What format 2 noted of sheets whose column `group` it preferred to the patient's."""
    return [doubt for (doubt,) in db.execute("SELECT DISTINCT doubt FROM doubts")]
