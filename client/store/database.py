"""`labels.sqlite`: its tables, and transactions on it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from frugalfed.core.errors import FrugalfedError, InputError

FORMAT = 1
BUSY_SECONDS = 120

SCHEMA = f"""
BEGIN;
-- The image folder as last seen. `image` is NULL where `error` says why.
CREATE TABLE files (path TEXT PRIMARY KEY, stamp TEXT, image TEXT, error TEXT);
CREATE INDEX files_by_image ON files (image);
-- Every image ever seen, by the hash of its file. `look` is the hash of its thumbnail.
CREATE TABLE images (
    id TEXT PRIMARY KEY, last_path TEXT NOT NULL, look TEXT NOT NULL,
    path_group TEXT, sheet_group TEXT,
    role TEXT CHECK (role IN ('train', 'hold_out'))
);
-- The history, never changed. A NULL label is "cannot tell", unless the row undoes another.
CREATE TABLE answers (
    number INTEGER PRIMARY KEY, image TEXT NOT NULL REFERENCES images, label TEXT,
    who TEXT NOT NULL, at TEXT NOT NULL, source TEXT NOT NULL, chosen_by TEXT,
    settles INTEGER NOT NULL DEFAULT 0, undoes INTEGER REFERENCES answers, key TEXT
);
CREATE INDEX answers_by_image ON answers (image);
CREATE TRIGGER answers_stay BEFORE UPDATE ON answers BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER answers_last BEFORE DELETE ON answers BEGIN SELECT RAISE(ABORT, 'append only'); END;
-- What each image's history comes to.
CREATE TABLE labels (image TEXT PRIMARY KEY, label TEXT, chosen_by TEXT, dispute TEXT);
CREATE TABLE batches (
    number INTEGER PRIMARY KEY, run TEXT NOT NULL, cycle INTEGER NOT NULL,
    query TEXT NOT NULL, at TEXT NOT NULL, UNIQUE (run, cycle)
);
CREATE TABLE requests (
    batch INTEGER NOT NULL REFERENCES batches, image TEXT NOT NULL REFERENCES images,
    guess TEXT, withdrawn INTEGER NOT NULL DEFAULT 0, UNIQUE (image, batch)
);
CREATE VIEW request_states AS
SELECT requests.rowid AS position, requests.*, CASE
    WHEN label IS NOT NULL THEN 'answered'
    WHEN labels.image IS NOT NULL THEN 'skipped'
    WHEN withdrawn THEN 'withdrawn'
    WHEN NOT EXISTS (SELECT 1 FROM files WHERE files.image = requests.image) THEN 'gone'
    ELSE 'open' END AS state
FROM requests LEFT JOIN labels USING (image);
-- The image that a path held when a sheet named it.
CREATE TABLE named (path TEXT, image TEXT, exported INTEGER, PRIMARY KEY (path, image, exported));
CREATE TABLE bad_rows (problem TEXT NOT NULL);
CREATE TABLE annotators (name TEXT PRIMARY KEY, token_sha256 TEXT NOT NULL UNIQUE);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def now() -> str:
    return timestamp(datetime.now(UTC))


def timestamp(moment: datetime) -> str:
    """In a form that sorts by time."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def create(path: Path) -> None:
    with closing(sqlite3.connect(path)) as db:
        if db.execute("PRAGMA user_version").fetchone()[0] == 0:
            db.executescript(SCHEMA)


@contextmanager
def transaction(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    """All of the block's changes, or none, even if the process is killed."""
    if not path.is_file():
        raise InputError(f"{path} is missing, and with it the site's labels. Restore it.")
    try:
        with closing(sqlite3.connect(path, BUSY_SECONDS, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise InputError(f"{path} comes from a newer frugalfed. Upgrade to open it.")
            yield db
            db.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        raise FrugalfedError(
            f"{path}: {error}. Nothing was changed. Check the disk's space and the file's "
            "permissions; if the file is damaged, restore it."
        ) from None
