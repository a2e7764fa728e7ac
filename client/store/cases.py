"""The cases that are no lone image, and what files are grouped by.

Each file holds an image, which has a row in `images`. A case of several files or frames has a row
of its own there, so answers, requests and sides go by one kind of id.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from frugalfed.data.acquisition import Acquisition
from frugalfed.data.cases import Case, Scanned

_PRESENT = "image IN (SELECT image FROM files)"
_LAST_ANSWER = "(SELECT coalesce(max(number), 0) FROM answers)"


class Makeup(NamedTuple):
    """What tells whether a case is still the same."""

    key: str  # as in `Case`
    members: str  # a hash of its images' ids
    size: int  # how many those are
    signature: str  # a hash of all that decides its frames


class Change(NamedTuple):
    image: str
    name: str
    size: int
    accepted_size: int
    other_files: bool
    conflict: str | None  # the labels that its images had, if they differ
    answered_before: bool
    answered_since: bool


def grouped_by(db: sqlite3.Connection) -> str | None:
    return next((settings for (settings,) in db.execute("SELECT * FROM grouped_by")), None)


def set_grouped_by(db: sqlite3.Connection, settings: str | None) -> None:
    """None makes the next scan group the files again."""
    db.execute("DELETE FROM grouped_by")
    if settings is not None:
        db.execute("INSERT INTO grouped_by VALUES (?)", [settings])


def scanned(db: sqlite3.Connection) -> Iterator[tuple[Scanned, bool]]:
    """Each readable file, series by series, and whether its image has been part of a case.

    What a sheet said of a file holds for its image, wherever that has moved.
    """
    rows = db.execute(
        "SELECT files.path, coalesce(nullif(pixels, ''), look), acquisition, "
        "coalesce(here.name, anywhere.name, ''), coalesce(here.part, anywhere.part, ''), "
        "coalesce(joined, '') != '' OR coalesce(files.image, own) != own "
        "FROM files JOIN images ON id = own "
        "LEFT JOIN sheet_cases AS here ON (here.image, here.path) = (own, files.path) "
        "LEFT JOIN sheet_cases AS anywhere "
        "ON anywhere.rowid = (SELECT max(rowid) FROM sheet_cases WHERE image = own) "
        "ORDER BY series"
    )
    for path, picture, acquisition, name, part, was_joined in rows:
        yield Scanned(path, picture, Acquisition.from_json(acquisition), name, part), was_joined


def set_sheet_cells(db: sqlite3.Connection, cells: Mapping[str, tuple[str, str]]) -> None:
    """Keep a sheet's case and part for each path."""
    db.executemany(
        "INSERT OR REPLACE INTO sheet_cases "
        "SELECT own, path, ?, ? FROM files WHERE path = ? AND own IS NOT NULL",
        ((name, part, path) for path, (name, part) in cells.items()),
    )
    set_grouped_by(db, None)


def copy_sheet_cells(db: sqlite3.Connection, old: str, new: str) -> None:
    db.execute(
        "INSERT OR IGNORE INTO sheet_cases SELECT ?, path, name, part FROM sheet_cases "
        "WHERE image = ?",
        [new, old],
    )


def makeups(db: sqlite3.Connection) -> dict[str, Makeup]:
    """Also of the cases that have gone."""
    rows = db.execute("SELECT image, key, members, size, signature FROM cases")
    return {image: Makeup(*rest) for image, *rest in rows}


def makeup(db: sqlite3.Connection, image: str) -> Makeup:
    query = "SELECT key, members, size, signature FROM cases WHERE image = ?"
    return Makeup(*db.execute(query, [image]).fetchone())


def put(db: sqlite3.Connection, image: str, case: Case, made: Makeup, links: str) -> None:
    db.execute(
        "INSERT INTO cases (image, key, name, layout, links, signature, members, size, "
        "accepted_members, accepted_size) "
        "VALUES (:image, :key, :name, :layout, :links, :signature, :members, :size, :members, "
        ":size) ON CONFLICT (image) DO UPDATE SET key = :key, name = :name, layout = :layout, "
        "links = :links, signature = :signature, members = :members, size = :size, "
        f"changed_after = iif(members = :members, changed_after, {_LAST_ANSWER})",
        made._asdict()
        | {"image": image, "name": case.name, "layout": case.to_json(), "links": links},
    )


def assign(
    db: sqlite3.Connection, cases: Iterable[tuple[str, Case]], left_out: Iterable[tuple[str, str]]
) -> None:
    """Give these files their case's id. Every other file that is not left out is a lone image."""
    db.execute("UPDATE files SET image = own, left_out = NULL WHERE own IS NOT image")
    db.executemany(
        "UPDATE files SET image = ? WHERE path = ?",
        ((image, path) for image, case in cases for path in case.files),
    )
    db.executemany("UPDATE files SET image = NULL, left_out = ?2 WHERE path = ?1", left_out)
    db.execute(
        "UPDATE images SET expected = 0, "
        "joined = (SELECT coalesce(max(image), '') FROM files WHERE own = id) "
        "WHERE id IN (SELECT own FROM files WHERE own IS NOT image)"
    )
    db.execute(
        "UPDATE images SET joined = NULL "
        "WHERE joined IS NOT NULL AND id IN (SELECT image FROM files)"
    )


def end(db: sqlite3.Connection, image: str, heir: str | None) -> None:
    """A case has become part of another one or, with no `heir`, has been divided."""
    db.execute("UPDATE images SET joined = ?, expected = 0 WHERE id = ?", [heir or "", image])


def layout(db: sqlite3.Connection, image: str) -> Case | None:
    """A case's files when they were last grouped. None for a lone image."""
    row = db.execute("SELECT layout FROM cases WHERE image = ?", [image]).fetchone()
    return None if row is None else Case.from_json(row[0])


def layouts(db: sqlite3.Connection) -> Iterator[tuple[str, Case]]:
    """Those of the cases that have files."""
    for image, text in db.execute(
        f"SELECT image, layout FROM cases WHERE {_PRESENT} ORDER BY name"
    ):
        yield image, Case.from_json(text)


def lone_in_studies(db: sqlite3.Connection) -> list[tuple[str, str, Acquisition]]:
    """The id, path and header of each lone image that has a header."""
    rows = db.execute(
        "SELECT id, last_path, acquisition FROM images WHERE acquisition != '{}' "
        "AND id IN (SELECT image FROM files)"
    )
    return [(image, path, Acquisition.from_json(text)) for image, path, text in rows]


def slices_alone(db: sqlite3.Connection, modalities: Collection[str]) -> list[int]:
    """How many lone images there are of each series of those modalities that has several."""
    rows = db.execute(
        "SELECT count(*), acquisition FROM images WHERE series != '' "
        "AND id IN (SELECT image FROM files) GROUP BY series HAVING count(*) > 1"
    )
    return [count for count, text in rows if Acquisition.from_json(text).modality in modalities]


def set_conflict(db: sqlite3.Connection, image: str, conflict: str) -> None:
    db.execute(
        f"UPDATE cases SET conflict = ?, changed_after = {_LAST_ANSWER} WHERE image = ?",
        [conflict, image],
    )


def set_grown_from(db: sqlite3.Connection, image: str, labelled: Collection[str]) -> None:
    """A new case counts as changed if those, whose label it takes, had fewer files."""
    query = "SELECT coalesce((SELECT size FROM cases WHERE image = ?), 1)"
    size = sum(db.execute(query, [old]).fetchone()[0] for old in labelled)
    db.execute(
        "UPDATE cases SET accepted_members = '', accepted_size = :size, "
        f"changed_after = {_LAST_ANSWER} WHERE image = :image AND size > :size",
        {"image": image, "size": size},
    )


def changes(db: sqlite3.Connection) -> list[Change]:
    """The cases whose files or labels are not as they were first seen, or last accepted."""
    answered = "EXISTS (SELECT 1 FROM answers WHERE answers.image = cases.image AND number"
    rows = db.execute(
        "SELECT image, name, size, accepted_size, members != accepted_members, conflict, "
        f"{answered} <= changed_after), {answered} > changed_after) FROM cases "
        f"WHERE {_PRESENT} AND (members != accepted_members OR conflict IS NOT NULL) ORDER BY name"
    )
    return list(map(Change._make, rows))


def accept_changes(db: sqlite3.Connection) -> None:
    db.execute(
        "UPDATE cases SET accepted_members = members, accepted_size = size, conflict = NULL "
        f"WHERE {_PRESENT}"
    )


def lost_paths(db: sqlite3.Connection, image: str) -> list[str]:
    """Where the images lay that were part of a case, and have gone."""
    rows = db.execute(
        "SELECT last_path FROM images WHERE joined = ? AND id NOT IN (SELECT image FROM cases) "
        "AND NOT EXISTS (SELECT 1 FROM files WHERE own = id) ORDER BY last_path",
        [image],
    )
    return [path for (path,) in rows]


def divided(db: sqlite3.Connection) -> list[tuple[str, str]]:
    """The name and label of each case that was divided, unless its first piece has a label."""
    return db.execute(
        "SELECT name, label FROM cases JOIN labels USING (image) JOIN images ON id = cases.image "
        "WHERE joined = '' AND label IS NOT NULL AND NOT EXISTS "
        "(SELECT 1 FROM files JOIN labels USING (image) WHERE path = last_path) ORDER BY name"
    ).fetchall()
