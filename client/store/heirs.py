"""What a case takes over from one whose files it has got. The old rows stay as they are."""

import sqlite3


def used_since(db: sqlite3.Connection, old: str, new: str) -> bool:
    """Whether a cycle has taken `old` after the last that took `new`."""
    row = db.execute(
        "SELECT old.last_pin > coalesce(new.last_pin, 0) FROM images AS old, images AS new "
        "WHERE old.id = ? AND new.id = ?",
        [old, new],
    ).fetchone()
    return bool(row[0])


def pass_on_use(db: sqlite3.Connection, old: str, new: str) -> None:
    """The cycles that took it, and the runs that may not score it."""
    ends = {"first_pin": "min", "last_pin": "max", "first_trained": "min", "last_trained": "max"}
    widened = (
        f"{name} = (SELECT {end}({name}) FROM images WHERE id IN (:old, :new))"
        for name, end in ends.items()
    )
    names = {"old": old, "new": new}
    db.execute(f"UPDATE images SET {', '.join(widened)} WHERE id = :new", names)
    db.execute(
        "INSERT OR IGNORE INTO unscored SELECT run, :new FROM unscored WHERE image = :old", names
    )


def pass_on_requests(db: sqlite3.Connection, old: str, new: str) -> None:
    """Those that were open, and who has seen the model's guess."""
    names = {"old": old, "new": new}
    db.execute(
        "INSERT OR IGNORE INTO requests (batch, image, rank, guess, probabilities) "
        "SELECT batch, :new, rank, guess, probabilities FROM request_states "
        "WHERE image = :old AND state IN ('open', 'gone')",
        names,
    )
    db.execute(
        "INSERT OR IGNORE INTO guesses_seen "
        "SELECT :new, who, at FROM guesses_seen WHERE image = :old",
        names,
    )
