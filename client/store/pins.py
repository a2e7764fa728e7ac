"""Which cycles of which runs have taken the site's images."""

import sqlite3
from collections.abc import Collection, Iterable
from typing import NamedTuple

from frugalfed.client.store.database import now


class Use(NamedTuple):
    run: str
    name: str
    at: str  # when it first took one of the images
    trained: bool  # on any of them; otherwise it was only scored on them


def record(db: sqlite3.Connection, run: str, name: str, cycle: int) -> None:
    """That cycle takes every image that the site has now."""
    number = db.execute(
        "INSERT INTO pins (run, name, cycle, at) VALUES (?, ?, ?, ?)", [run, name, cycle, now()]
    ).lastrowid
    db.execute(
        "UPDATE images SET first_pin = coalesce(first_pin, :number), last_pin = :number "
        "WHERE id IN (SELECT image FROM files)",
        {"number": number},
    )
    db.execute(
        "UPDATE images SET first_trained = coalesce(first_trained, :number), "
        "last_trained = :number WHERE last_pin = :number AND role = 'train'",
        {"number": number},
    )


def trained_on(db: sqlite3.Connection, run: str) -> set[str]:
    """The images that a run took for training. `run` is its id, or the start of that."""
    rows = db.execute(
        "SELECT id FROM images WHERE EXISTS (SELECT 1 FROM pins "
        "WHERE instr(run, ?) = 1 AND number BETWEEN first_trained AND last_trained)",
        [run],
    )
    return {image for (image,) in rows}


def leave_unscored(db: sqlite3.Connection, run: str, images: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO unscored VALUES (?, ?)", ((run, each) for each in images))


def unscored(db: sqlite3.Connection, run: str) -> set[str]:
    return {image for (image,) in db.execute("SELECT image FROM unscored WHERE run = ?", [run])}


def cycles(db: sqlite3.Connection, run: str) -> set[int]:
    return {cycle for (cycle,) in db.execute("SELECT cycle FROM pins WHERE run = ?", [run])}


def runs(db: sqlite3.Connection) -> set[str]:
    return {run for (run,) in db.execute("SELECT run FROM pins")}


def uses(db: sqlite3.Connection, images: Collection[str]) -> list[Use]:
    """The runs that took any of these images, oldest first."""
    found: dict[str, Use] = {}
    for image in images:
        for run, name, at, trained in db.execute(
            "SELECT run, name, at, number BETWEEN first_trained AND last_trained FROM images "
            "JOIN pins ON number BETWEEN first_pin AND last_pin WHERE id = ?",
            [image],
        ):
            before = found.get(run, Use(run, name, at, False))
            found[run] = Use(run, name, min(at, before.at), before.trained or bool(trained))
    return sorted(found.values(), key=lambda use: use.at)
