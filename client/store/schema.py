"""The tables of `labels.sqlite`, as the steps that lead from an empty file to each format.

A new database takes every step, so it has the same tables as a migrated one. A step is SQL scripts
and functions, run in order in one transaction. The step of a released format never changes.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator

from frugalfed.client.store.cases_schema import CASES
from frugalfed.client.store.findings_schema import FINDINGS_AND_WEAK_LABELS

Change = str | Callable[[sqlite3.Connection], None]

_FIRST_TABLES = """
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
"""

_PICKS = """
-- As in a `Pick`. `probabilities` is a JSON object, and `guess` its likeliest class.
ALTER TABLE requests ADD COLUMN rank INTEGER;
ALTER TABLE requests ADD COLUMN probabilities TEXT;
-- Format 1 kept no order, so a query's images share the first place.
UPDATE requests SET rank = 0 WHERE image NOT IN (SELECT id FROM images WHERE role = 'hold_out');
"""

_PAGE = """
-- `page_id` is the labelling page's identity for an answer, which makes a repeat harmless.
ALTER TABLE answers ADD COLUMN page_id TEXT;
ALTER TABLE answers ADD COLUMN note TEXT;
CREATE INDEX answers_by_person ON answers (who, source, at);
-- When a person first saw the model's guess for an image.
CREATE TABLE guesses_seen (image TEXT, who TEXT, at TEXT NOT NULL, PRIMARY KEY (image, who));
-- Lets a tab that was opened by the printed link outlast a restart of the page.
CREATE TABLE tabs (token_sha256 TEXT PRIMARY KEY, name TEXT NOT NULL, last_used TEXT NOT NULL);
"""

_IDENTITY = """
-- The hash of the file. It is the image's id, unless the image has been saved again.
ALTER TABLE files ADD COLUMN content TEXT;
UPDATE files SET content = image;
-- As in `images.Known`.
ALTER TABLE images ADD COLUMN pixels TEXT;
ALTER TABLE images ADD COLUMN decoder INTEGER NOT NULL DEFAULT 1;
ALTER TABLE images ADD COLUMN patient TEXT;
ALTER TABLE images ADD COLUMN issuer TEXT;
ALTER TABLE images ADD COLUMN replaces TEXT;
ALTER TABLE images ADD COLUMN left_hold_out INTEGER NOT NULL DEFAULT 0;
ALTER TABLE images ADD COLUMN expected INTEGER;
UPDATE images SET expected = id IN (SELECT image FROM files WHERE image IS NOT NULL);
-- Each cycle that has taken the site's images, and the first and last to take each image.
CREATE TABLE pins (
    number INTEGER PRIMARY KEY, run TEXT NOT NULL, name TEXT NOT NULL, cycle INTEGER NOT NULL,
    at TEXT NOT NULL
);
ALTER TABLE images ADD COLUMN first_pin INTEGER;
ALTER TABLE images ADD COLUMN last_pin INTEGER;
-- What the sheet that gave an image's group left open.
CREATE TABLE doubts (image TEXT PRIMARY KEY, doubt TEXT NOT NULL);
CREATE TABLE erasures (count INTEGER NOT NULL);
INSERT INTO erasures VALUES (0);
"""

_PAGE_RESTARTS = """
-- Each address at which the labelling page was served, the latest last. While its printed link
-- works, the row says whose that is.
CREATE TABLE pages (address TEXT PRIMARY KEY, name TEXT, token_sha256 TEXT);
-- Each class that was split, so that the page can refuse an answer that was chosen before.
CREATE TABLE splits (number INTEGER PRIMARY KEY, class TEXT NOT NULL);
-- Tells this site from others of the same name, in a browser that keeps unsent answers.
CREATE TABLE site_key (key TEXT NOT NULL);
INSERT INTO site_key VALUES (lower(hex(randomblob(8))));
"""

_INDEPENDENCE = """
-- As in `Seen`.
ALTER TABLE images ADD COLUMN study TEXT;
ALTER TABLE images ADD COLUMN laterality TEXT;
-- The first and last of the `pins` that took each image for training.
ALTER TABLE images ADD COLUMN first_trained INTEGER;
ALTER TABLE images ADD COLUMN last_trained INTEGER;
UPDATE images SET first_trained = first_pin, last_trained = last_pin WHERE role = 'train';
-- Held-out images that a pilot does not score, since another of its sites has their patient.
CREATE TABLE unscored (run TEXT, image TEXT, PRIMARY KEY (run, image));
"""

_READERS = """
-- An initial label came with the images, from their folders or the first sheet: it is no reader's.
ALTER TABLE answers ADD COLUMN initial INTEGER NOT NULL DEFAULT 0;
DROP TRIGGER answers_stay;
WITH first_sheet AS (
    SELECT * FROM answers WHERE (source, at) = (
        SELECT source, at FROM answers WHERE who != 'its folder' ORDER BY number LIMIT 1
    ) AND source NOT LIKE 'page,%' AND source != 'page' AND key IS NULL AND NOT settles
)
UPDATE answers SET initial = 1 WHERE who = 'its folder' OR source = 'carried over' OR number IN (
    SELECT number FROM first_sheet
    WHERE chosen_by IS NULL AND (SELECT count(DISTINCT who) FROM first_sheet) = 1
);
CREATE TRIGGER answers_stay BEFORE UPDATE ON answers BEGIN SELECT RAISE(ABORT, 'append only'); END;
ALTER TABLE labels ADD COLUMN read_twice INTEGER NOT NULL DEFAULT 0;
-- The class that each name means, as votes were last counted. While it is empty, they were not.
CREATE TABLE spellings (spelling TEXT PRIMARY KEY, class TEXT NOT NULL);
-- The label that stood while the latest answer won, until the image gets another answer.
CREATE TABLE earlier_labels (image TEXT PRIMARY KEY, label TEXT);
INSERT INTO earlier_labels SELECT image, label FROM labels
WHERE image IN (SELECT image FROM answers GROUP BY image HAVING count(*) > 1);
"""


def _guesses_as_data(db: sqlite3.Connection) -> None:
    """Format 1 kept a text such as `coat (73%)`, so the other classes' probabilities are lost."""
    for row, text in db.execute("SELECT rowid, guess FROM requests WHERE guess != ''").fetchall():
        name, _, percent = text.removesuffix("%)").rpartition(" (")
        known = json.dumps({name: int(percent) / 100 if percent.isdigit() else 0})
        db.execute(
            "UPDATE requests SET guess = ?, probabilities = ? WHERE rowid = ?", [name, known, row]
        )


STEPS: dict[int, list[Change]] = {
    1: [_FIRST_TABLES],
    2: [
        _PICKS,
        _guesses_as_data,
        _IDENTITY,
        _PAGE,
    ],
    3: [_PAGE_RESTARTS, _INDEPENDENCE, _READERS, FINDINGS_AND_WEAK_LABELS, CASES],
}
FORMAT = max(STEPS)


def format_of(db: sqlite3.Connection) -> int:
    number: int = db.execute("PRAGMA user_version").fetchone()[0]
    return number


def upgrade(db: sqlite3.Connection) -> None:
    """Take the steps that are missing, inside the caller's transaction."""
    for number in range(format_of(db) + 1, FORMAT + 1):
        for change in STEPS[number]:
            if isinstance(change, str):
                for statement in _statements(change):
                    db.execute(statement)
            else:
                change(db)
        db.execute(f"PRAGMA user_version = {number}")


def _statements(script: str) -> Iterator[str]:
    """One at a time, since `executescript` would commit the transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        if sqlite3.complete_statement(statement := statement + line):
            yield statement
            statement = ""
    yield statement
