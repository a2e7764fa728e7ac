"""Removes images from a database of any format, the history included."""

import sqlite3
from collections.abc import Callable, Collection
from pathlib import Path

from frugalfed.client.store import database, schema


def done(db: sqlite3.Connection) -> int:
    """How many of the site's erasures this database has been through."""
    count: int = db.execute("SELECT count FROM erasures").fetchone()[0]
    return count


def set_done(db: sqlite3.Connection, count: int) -> None:
    db.execute("UPDATE erasures SET count = ?", [count])


def erase(
    path: Path,
    is_forgotten: Callable[[str], bool],
    at_forgotten_path: Callable[[str], bool],
    is_forgotten_group: Callable[[str | None], bool],
) -> None:
    """Delete every row about those images and files, and every byte that such a row has left."""
    with database.connected(path) as db:
        db.create_function("forgotten", 1, lambda key: bool(key) and is_forgotten(key))
        db.create_function("at_forgotten_path", 1, at_forgotten_path)
        db.create_function("forgotten_group", 1, is_forgotten_group)
        db.execute("BEGIN IMMEDIATE")
        triggers = _objects(db, "trigger")  # they keep the history from being changed
        for name in triggers:
            db.execute(f"DROP TRIGGER {name}")
        for table in _objects(db, "table"):
            if "image" in _columns(db, table):
                db.execute(f"DELETE FROM {table} WHERE forgotten(image)")
        db.execute("DELETE FROM images WHERE forgotten(id)")
        db.execute("DELETE FROM files WHERE image IS NULL AND at_forgotten_path(path)")
        for column in ("sheet_group", "path_group"):  # in a backup, from before a correction
            db.execute(f"UPDATE images SET {column} = NULL WHERE forgotten_group({column})")
        db.execute("DELETE FROM bad_rows")  # free text, which may quote any cell
        if schema.format_of(db) > 1:
            db.execute("UPDATE images SET replaces = NULL WHERE forgotten(replaces)")
        if schema.format_of(db) > 2:
            db.execute("DELETE FROM files WHERE forgotten(own)")
            db.execute("UPDATE images SET joined = '' WHERE forgotten(joined)")
            db.execute("DELETE FROM grouped_by")
        for statement in triggers.values():
            db.execute(statement)
        db.execute("COMMIT")
        db.execute("VACUUM")


def _objects(db: sqlite3.Connection, kind: str) -> dict[str, str]:
    return dict(db.execute("SELECT name, sql FROM sqlite_master WHERE type = ?", [kind]))


def _columns(db: sqlite3.Connection, table: str) -> Collection[str]:
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]
