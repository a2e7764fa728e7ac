"""`labels.sqlite`: transactions on it, and its migration when it is opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from frugalfed.client.store import schema
from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.core.files import write_bytes

BUSY_SECONDS = 120


def now() -> str:
    return timestamp(datetime.now(UTC))


def timestamp(moment: datetime) -> str:
    """In a form that sorts by time."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def create(path: Path) -> None:
    with connected(path) as db:
        _migrate(db, path)


@contextmanager
def transaction(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    """All of the block's changes, or none, even if the process is killed."""
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"{path} is missing, and with it the site's labels. Restore it.")
    with connected(path) as db:
        if schema.format_of(db) != schema.FORMAT:
            _migrate(db, path)
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield db
        db.execute("COMMIT")


def backup_of(path: Path, number: int | str) -> Path:
    """Where the database is kept as it was before it left that format."""
    return path.with_name(f"{path.stem}.format-{number}{path.suffix}")


def backups(path: Path) -> list[Path]:
    return sorted(path.parent.glob(backup_of(path, "*").name))


def _migrate(db: sqlite3.Connection, path: Path) -> None:
    db.execute("BEGIN IMMEDIATE")  # a second process waits here, and then finds nothing to do
    if (found := schema.format_of(db)) > schema.FORMAT:
        raise InputError(f"{path} comes from a newer frugalfed. Upgrade to open it.")
    if 0 < found < schema.FORMAT:
        # Not a copy of the file: closing any handle on it would drop this process's lock.
        write_bytes(backup_of(path, found), db.serialize(), private=True)
    schema.upgrade(db)
    db.execute("COMMIT")


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    """The file in whatever format it has, with no transaction begun."""
    try:
        with closing(sqlite3.connect(path, BUSY_SECONDS, isolation_level=None)) as db:
            yield db
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        raise FrugalfedError(
            f"{path}: {error}. Nothing was changed. Check the disk's space and the file's "
            "permissions; if the file is damaged, restore it."
        ) from None
