"""Which labels came too late for a cycle of a run."""

import sqlite3


def labelled_after(db: sqlite3.Connection, run: str, cycle: int) -> set[str]:
    """The images that a later cycle asked for, or whose first answer came after that one began.

    Times are in whole seconds, so they alone would not tell quick cycles apart.
    """
    rows = db.execute(
        "SELECT image FROM requests JOIN batches ON batch = number "
        "WHERE run = :run AND cycle > :cycle "
        "UNION SELECT image FROM answers GROUP BY image "
        "HAVING min(at) > (SELECT max(at) FROM pins WHERE run = :run AND cycle = :cycle)",
        {"run": run, "cycle": cycle},
    )
    return {image for (image,) in rows}
