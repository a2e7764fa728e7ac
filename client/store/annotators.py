"""People with a link to the labelling page, each with the hash of the link's token."""

import sqlite3


def add(db: sqlite3.Connection, name: str, token_sha256: str) -> None:
    """This ends any earlier link of that person."""
    db.execute("INSERT OR REPLACE INTO annotators VALUES (?, ?)", [name, token_sha256])


def remove(db: sqlite3.Connection, name: str) -> None:
    db.execute("DELETE FROM annotators WHERE name = ?", [name])
    db.execute("DELETE FROM tabs WHERE name = ?", [name])


def names(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM annotators ORDER BY name")]


def holder(db: sqlite3.Connection, token_sha256: str) -> str | None:
    rows = db.execute("SELECT name FROM annotators WHERE token_sha256 = ?", [token_sha256])
    return next((name for (name,) in rows), None)


def keep_tab(db: sqlite3.Connection, name: str, token_sha256: str, at: str) -> None:
    db.execute("INSERT INTO tabs VALUES (?, ?, ?)", [token_sha256, name, at])


def use_tab(db: sqlite3.Connection, token_sha256: str, at: str) -> None:
    db.execute("UPDATE tabs SET last_used = ? WHERE token_sha256 = ?", [at, token_sha256])


def drop_tabs(db: sqlite3.Connection, unused_since: str) -> None:
    db.execute("DELETE FROM tabs WHERE last_used < ?", [unused_since])


def tabs(db: sqlite3.Connection, used_since: str) -> dict[str, tuple[str, str]]:
    """The hash of each tab's token -> its person, and when it was last used."""
    rows = db.execute("SELECT * FROM tabs WHERE last_used >= ?", [used_since])
    return {token_sha256: (name, at) for token_sha256, name, at in rows}
