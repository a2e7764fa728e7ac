"""Requests for labels. One is open until it is answered, skipped, gone or withdrawn.

Where there are findings, it stays open until somebody has been asked about each of them.
Runs that ask for the same image share one open request.
"""

import json
import sqlite3
from collections.abc import Sequence

from frugalfed.client.pick import Pick
from frugalfed.client.store.database import now
from frugalfed.client.store.marks import Vocabulary

_OF_BATCH = "batch = (SELECT number FROM batches WHERE run = ? AND cycle = ?)"


def open_batch(
    db: sqlite3.Connection, run: str, cycle: int, query: str, picks: Sequence[Pick]
) -> None:
    batch = db.execute(
        "INSERT INTO batches (run, cycle, query, at) VALUES (?, ?, ?, ?)",
        [run, cycle, query, now()],
    ).lastrowid
    of_findings = bool(Vocabulary.of(db).findings)
    db.executemany(
        "INSERT INTO requests (batch, image, rank, guess, probabilities) VALUES (?, ?, ?, ?, ?)",
        (
            (
                batch,
                pick.image,
                pick.rank,
                pick.guessed_findings if of_findings else pick.guess,
                pick.guess and json.dumps(dict(pick.probabilities or {})),
            )
            for pick in picks
        ),
    )


def _pick(image: str, probabilities: str | None, rank: int | None) -> Pick:
    return Pick(image, json.loads(probabilities or "null"), rank)


def latest_pick(db: sqlite3.Connection, image: str) -> Pick | None:
    """How an image was last requested; None if it never was."""
    row = db.execute(
        "SELECT image, probabilities, rank FROM requests WHERE image = ? ORDER BY batch DESC",
        [image],
    ).fetchone()
    return None if row is None else _pick(*row)


def open_picks(db: sqlite3.Connection) -> list[Pick]:
    """Each open request, oldest first, as it was last asked for."""
    rows = db.execute(
        "SELECT image, probabilities, rank FROM request_states WHERE state = 'open' "
        "ORDER BY position"
    )
    return list({row[0]: _pick(*row) for row in rows}.values())


def states(db: sqlite3.Connection, run: str, cycle: int) -> dict[str, str] | None:
    """Each image of a batch with its state; None if there is no such batch."""
    if not db.execute("SELECT 1 FROM batches WHERE run = ? AND cycle = ?", [run, cycle]).fetchone():
        return None
    rows = db.execute(f"SELECT image, state FROM request_states WHERE {_OF_BATCH}", [run, cycle])
    return dict(rows)


def guessed_classes(db: sqlite3.Connection, run: str, cycle: int) -> dict[str, str]:
    """Image -> the label that the model guessed."""
    rows = db.execute(f"SELECT image, guess FROM requests WHERE {_OF_BATCH}", [run, cycle])
    return {image: guess for image, guess in rows if guess}


def open_requests(db: sqlite3.Connection) -> dict[str, str]:
    """Image -> path, oldest request first."""
    return dict(
        db.execute(
            "SELECT image, last_path FROM request_states JOIN images ON id = image "
            "WHERE state = 'open' ORDER BY position"
        )
    )


def ended_beside_open(db: sqlite3.Connection) -> int:
    """How many requests have been answered or skipped, in the batches now being worked on."""
    count: int = db.execute(
        "SELECT count(DISTINCT image) FROM request_states "
        "WHERE state IN ('answered', 'skipped') AND (batch = (SELECT max(batch) FROM requests) "
        "OR batch IN (SELECT batch FROM request_states WHERE state = 'open'))"
    ).fetchone()[0]
    return count


def withdraw(db: sqlite3.Connection, batch: tuple[str, int] | None = None) -> None:
    """End what is unanswered in one (run, cycle), or in all. A late answer still counts.

    A run leaves the requests whose file has gone, so that they come back with it.
    """
    db.execute(
        "UPDATE requests SET withdrawn = 1 "
        "WHERE image NOT IN (SELECT image FROM labels WHERE NOT partial)"
        + (f" AND {_OF_BATCH} AND image IN (SELECT image FROM files)" if batch else ""),
        batch or (),
    )


def keep_answered(db: sqlite3.Connection) -> None:
    """See that a request that has been answered does not open again for a new finding."""
    db.execute(
        "UPDATE requests SET withdrawn = 1 "
        "WHERE image IN (SELECT image FROM labels WHERE NOT partial)"
    )


def retire(db: sqlite3.Connection, run: str, cycle: int) -> None:
    """Let that cycle ask anew. Its batch stays in the history, under another name."""
    db.execute(
        "UPDATE batches SET run = run || '-' || number WHERE run = ? AND cycle = ?", [run, cycle]
    )
