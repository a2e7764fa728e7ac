"""People with a link to the labelling page, each with the hash of the link's token."""

import sqlite3


def add(db: sqlite3.Connection, name: str, token_sha256: str) -> None:
    """This ends any earlier link of that person."""
    db.execute("INSERT OR REPLACE INTO annotators VALUES (?, ?)", [name, token_sha256])


def remove(db: sqlite3.Connection, name: str) -> None:
    db.execute("DELETE FROM annotators WHERE name = ?", [name])


def names(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM annotators ORDER BY name")]


def holder(db: sqlite3.Connection, token_sha256: str) -> str | None:
    rows = db.execute("SELECT name FROM annotators WHERE token_sha256 = ?", [token_sha256])
    return next((name for (name,) in rows), None)
