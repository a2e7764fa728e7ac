"""Reads the labels that the answers come to, and the answers behind them."""

import sqlite3
from typing import NamedTuple

from frugalfed.client.store.answers import FOLDER


class Dispute(NamedTuple):
    path: str
    views: str  # who says what
    label: str


def standing(db: sqlite3.Connection) -> dict[str, str | None]:
    """Each answered image with its label; None is "cannot tell"."""
    return dict(db.execute("SELECT image, label FROM labels"))


def label_of(db: sqlite3.Connection, image: str) -> str | None:
    rows = db.execute("SELECT label FROM labels WHERE image = ?", [image])
    return next((label for (label,) in rows), None)


def count(db: sqlite3.Connection) -> int:
    """How many of the images that the site has now are labelled."""
    found: int = db.execute(
        "SELECT count(label) FROM labels WHERE image IN (SELECT image FROM files)"
    ).fetchone()[0]
    return found


def disputes(db: sqlite3.Connection) -> dict[str, Dispute]:
    rows = db.execute(
        "SELECT id, last_path, dispute, label FROM labels JOIN images ON id = image "
        "WHERE dispute IS NOT NULL"
    )
    return {image: Dispute(*rest) for image, *rest in rows}


def from_folders(db: sqlite3.Connection) -> dict[str, str]:
    """The label that each image last had from the name of its folder."""
    return dict(
        db.execute("SELECT image, label FROM answers WHERE who = ? ORDER BY number", [FOLDER])
    )


def given(db: sqlite3.Connection, image: str) -> list[tuple[str | None, str, str | None]]:
    """The label, author and key of each answer about an image."""
    return db.execute(
        "SELECT label, who, key FROM answers WHERE image = ? AND undoes IS NULL", [image]
    ).fetchall()
