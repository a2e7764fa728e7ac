"""Requests by the batch: all that one run asked for in one cycle."""

import sqlite3
from typing import NamedTuple

from frugalfed.client.store.images import HOLD_OUT


class Asked(NamedTuple):
    image: str
    at: str
    held_out: bool
    is_open: bool


def current(db: sqlite3.Connection) -> list[int]:
    """The batches now being worked on: the newest, and any with an open request."""
    rows = db.execute(
        "SELECT DISTINCT batch FROM request_states "
        "WHERE state = 'open' OR batch = (SELECT max(batch) FROM requests) ORDER BY batch"
    )
    return [batch for (batch,) in rows]


def latest_with(db: sqlite3.Connection, image: str) -> int | None:
    (batch,) = db.execute("SELECT max(batch) FROM requests WHERE image = ?", [image]).fetchone()
    return None if batch is None else int(batch)


def asked(db: sqlite3.Connection, batch: int) -> list[Asked]:
    """The query's best first."""
    rows = db.execute(
        "SELECT image, at, rank IS NULL OR role IS ?, state = 'open' FROM request_states "
        "JOIN images ON id = image JOIN batches ON number = batch "
        "WHERE batch = ? ORDER BY rank, position",
        [HOLD_OUT, batch],
    )
    return [Asked(image, at, bool(held), bool(is_open)) for image, at, held, is_open in rows]
