"""People with a link to the labelling page, each with the hash of the link's token."""

import sqlite3


def add(db: sqlite3.Connection, name: str, token_sha256: str) -> None:
    """This ends any earlier link of that person."""
    db.execute("INSERT OR REPLACE INTO annotators VALUES (?, ?)", [name, token_sha256])


def remove(db: sqlite3.Connection, name: str) -> None:
    db.execute("DELETE FROM annotators WHERE name = ?", [name])
    db.execute("DELETE FROM tabs WHERE name = ?", [name])
    db.execute("UPDATE pages SET name = NULL, token_sha256 = NULL WHERE name = ?", [name])


def names(db: sqlite3.Connection) -> list[str]:
    """Those who were invited, or whose printed link works."""
    query = "SELECT name FROM annotators UNION SELECT name FROM pages WHERE name IS NOT NULL"
    return [name for (name,) in db.execute(query)]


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


def open_page(db: sqlite3.Connection, address: str, name: str, token_sha256: str) -> None:
    db.execute("INSERT OR REPLACE INTO pages VALUES (?, ?, ?)", [address, name, token_sha256])


def close_page(db: sqlite3.Connection, token_sha256: str) -> None:
    query = "UPDATE pages SET name = NULL, token_sha256 = NULL WHERE token_sha256 = ?"
    db.execute(query, [token_sha256])


def page_owner(db: sqlite3.Connection, token_sha256: str) -> str | None:
    rows = db.execute("SELECT name FROM pages WHERE token_sha256 = ?", [token_sha256])
    return next((name for (name,) in rows), None)


def page_address(db: sqlite3.Connection) -> str | None:
    """Where a page is being served, or else where one was served last."""
    rows = db.execute("SELECT address FROM pages ORDER BY name IS NULL, rowid DESC")
    return next((address for (address,) in rows), None)


def site_key(db: sqlite3.Connection) -> str:
    return str(db.execute("SELECT key FROM site_key").fetchone()[0])
