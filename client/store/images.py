"""Every image that a site has seen, with its patient and its side."""

import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter

from frugalfed.data.patients import Seen

TRAIN, HOLD_OUT = "train", "hold_out"


@dataclass(slots=True)
class Known(Seen):
    """An image, with what the site has recorded of it."""

    decoder: int = 0  # the version that made the thumbnail
    replaces: str | None = None  # the image that its path held before
    side: str | None = None  # None until it is dealt
    left_hold_out: bool = False  # since its patient had been trained on
    expected: bool | None = None  # its absence would be news; None until its first scan ends
    present: bool = True


_DECODED = (
    *("id", "last_path", "look", "pixels", "patient", "issuer", "study", "laterality"),
    *("decoder", "replaces"),
)


def known(db: sqlite3.Connection) -> list[Known]:
    """In order of id."""
    rows = db.execute(
        "SELECT id, last_path, look, pixels, patient, issuer, study, laterality, path_group, "
        "sheet_group, decoder, replaces, role, left_hold_out, expected, "
        "id IN (SELECT image FROM files WHERE image IS NOT NULL) FROM images ORDER BY id"
    )
    return [Known(*row) for row in rows]


def exists(db: sqlite3.Connection, image: str) -> bool:
    return db.execute("SELECT 1 FROM images WHERE id = ?", [image]).fetchone() is not None


def is_held_out(db: sqlite3.Connection, image: str) -> bool:
    row = db.execute("SELECT 1 FROM images WHERE id = ? AND role = ?", [image, HOLD_OUT])
    return row.fetchone() is not None


def put_decoded(db: sqlite3.Connection, images: Iterable[Known]) -> None:
    """Add images, or renew what decoding tells of those that are known."""
    db.executemany(
        f"INSERT INTO images ({', '.join(_DECODED)}) VALUES ({', '.join('?' for _ in _DECODED)}) "
        "ON CONFLICT (id) DO UPDATE SET look = excluded.look, "
        "pixels = excluded.pixels, decoder = excluded.decoder, "
        "issuer = iif(excluded.patient IS NULL, issuer, excluded.issuer), "
        "patient = coalesce(excluded.patient, patient), study = coalesce(excluded.study, study), "
        "laterality = coalesce(excluded.laterality, laterality)",
        map(attrgetter(*_DECODED), images),
    )


def remove(db: sqlite3.Connection, image: str) -> None:
    """Only for an image that nothing refers to yet."""
    db.execute("DELETE FROM images WHERE id = ?", [image])


def set_place(db: sqlite3.Connection, image: str, path: str, group: str | None) -> None:
    db.execute("UPDATE images SET last_path = ?, path_group = ? WHERE id = ?", [path, group, image])


def set_sheet_groups(db: sqlite3.Connection, groups: Mapping[str, str]) -> None:
    _set(db, "sheet_group", groups)


def set_sides(db: sqlite3.Connection, sides: Mapping[str, str]) -> None:
    db.executemany(
        "UPDATE images SET role = :side, "
        "left_hold_out = left_hold_out OR (role IS 'hold_out' AND :side = 'train') WHERE id = :id",
        ({"id": image, "side": side} for image, side in sides.items()),
    )


def clear_sides(db: sqlite3.Connection) -> None:
    db.execute("UPDATE images SET role = NULL, left_hold_out = 0")


def set_expected(db: sqlite3.Connection, expected: Mapping[str, bool]) -> None:
    _set(db, "expected", expected)


def set_decoder(db: sqlite3.Connection, images: Iterable[str], version: int) -> None:
    _set(db, "decoder", dict.fromkeys(images, version))


def _set(db: sqlite3.Connection, column: str, values: Mapping[str, object]) -> None:
    db.executemany(
        f"UPDATE images SET {column} = ? WHERE id = ?",
        ((value, image) for image, value in values.items()),
    )
