"""A SQLite file with one table, of things that can be computed again."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from frugalfed.core.errors import FrugalfedError


@contextmanager
def cache_table(
    file: Path, table: str, busy_seconds: float, disposable: Path
) -> Iterator[sqlite3.Connection]:
    """One transaction. `table` is its name and columns; an error says to delete `disposable`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(file, busy_seconds)) as db, db:
            db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            yield db
    except sqlite3.DatabaseError as error:
        raise FrugalfedError(f"{disposable}: {error}. Free some space, or delete it.") from None
