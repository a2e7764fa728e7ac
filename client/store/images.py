"""Every image and every case that a site has seen, with its patient and its side."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from pydantic import TypeAdapter

from frugalfed.client.store import cases
from frugalfed.data.acquisition import Acquisition
from frugalfed.data.patients import Seen

TRAIN, HOLD_OUT = "train", "hold_out"


@dataclass(slots=True)
class Known(Seen):
    """A case, or an image that is part of one, with what the site has recorded of it."""

    decoder: int = 0  # the version that made the thumbnail
    replaces: str | None = None  # the image that its path held before
    side: str | None = None  # None until it is dealt
    left_hold_out: bool = False  # since its patient had been trained on
    expected: bool | None = None  # its absence would be news; None until its first scan ends
    joined: str | None = None  # if it is no case itself: the one that it is part of, or ""
    present: bool = True
    case_name: str | None = None  # None for a single file's image
    links: Sequence[Seen] = ()  # a case's views and volumes, which tell whose it is

    @property
    def name(self) -> str:
        """What people know it by."""
        return self.case_name or self.last_path

    @property
    def is_divided(self) -> bool:
        """Whether it was a case whose files are now in several."""
        return self.case_name is not None and self.joined == ""

    @property
    def pictures(self) -> list[str]:
        own = super(Known, self).pictures
        return own + [picture for link in self.links for picture in link.pictures]

    def patient_ids(self, dicom: bool = True) -> list[str]:
        found = Seen.patient_ids(self, dicom)
        return found + [name for link in self.links for name in link.patient_ids(dicom)]

    def groups(self, dicom: bool = True) -> list[str]:
        found = Seen.groups(self, dicom)
        return found + [name for link in self.links for name in link.groups(dicom)]


LINKS = TypeAdapter(list[Seen])
_TAGS = ("patient", "issuer", "study", "laterality")
_DECODED = ("id", "last_path", "look", "pixels", *_TAGS, "decoder", "replaces")
_PLACED = ("id", "last_path", "look", "pixels", *_TAGS, "path_group", "sheet_group")
_RECORDED = f"{', '.join(_PLACED)}, decoder, replaces, role, left_hold_out, expected, joined"
_IN_A_FILE = "EXISTS (SELECT 1 FROM files WHERE own = id)"
_NO_CASE = "id NOT IN (SELECT image FROM cases)"


def known(db: sqlite3.Connection) -> list[Known]:
    """The cases, also those that have gone, in order of id. A lone image is a case."""
    return list(_select(db, "joined IS NULL ORDER BY id"))


def every(db: sqlite3.Connection) -> Iterator[Known]:
    """Every row, and so also the images that are part of a case."""
    return _select(db, "1")


def held_at(db: sqlite3.Connection, path: str) -> Known:
    """The image that a readable file holds."""
    return next(_select(db, "id = (SELECT own FROM files WHERE path = ?)", path))


def with_id(db: sqlite3.Connection, image: str) -> Known | None:
    return next(_select(db, "id = ?", image), None)


def members(db: sqlite3.Connection, image: str) -> list[Known]:
    """The images and the earlier cases that have become part of a case, even if they have gone."""
    parts = (
        "WITH RECURSIVE parts(part) AS (SELECT id FROM images WHERE joined = ?1 "
        "UNION SELECT id FROM images JOIN parts ON joined = part) SELECT part FROM parts "
        "UNION SELECT own FROM files WHERE files.image = ?1"
    )
    return list(_select(db, f"id IN ({parts}) AND id != ?1", image))


def to_follow(db: sqlite3.Connection) -> list[Known]:
    """The images that have gone or have their pixels, and the new ones with what they replace."""
    gone = f"FROM images WHERE NOT {_IN_A_FILE} AND {_NO_CASE}"
    new = "FROM images WHERE expected IS NULL AND replaces IS NOT NULL"
    wanted = (
        f"look IN (SELECT look {gone}) OR pixels IN (SELECT pixels {gone}) "
        f"OR id IN (SELECT id {new}) OR id IN (SELECT replaces {new})"
    )
    return list(_select(db, f"{_NO_CASE} AND ({wanted}) ORDER BY id"))


def _select(db: sqlite3.Connection, where: str, *values: str) -> Iterator[Known]:
    present = f"{_IN_A_FILE} OR EXISTS (SELECT 1 FROM files WHERE files.image = id)"
    rows = db.execute(
        f"SELECT {_RECORDED}, {present}, name, links "
        f"FROM images LEFT JOIN cases ON image = id WHERE {where}",
        values,
    )
    for *row, links in rows:
        found = Known(*row)
        if links is not None:
            found.links = LINKS.validate_json(links)
        yield found


def gone(db: sqlite3.Connection) -> dict[str, str]:
    """Id -> last path, of the images that no file holds."""
    query = f"SELECT id, last_path FROM images WHERE NOT {_IN_A_FILE} AND {_NO_CASE} ORDER BY id"
    return dict(db.execute(query))


def decoded_before(db: sqlite3.Connection, version: int) -> set[str]:
    """The images in files whose thumbnail an earlier decoder made."""
    rows = db.execute(f"SELECT id FROM images WHERE decoder < ? AND {_IN_A_FILE}", [version])
    return {image for (image,) in rows}


def exists(db: sqlite3.Connection, image: str) -> bool:
    return db.execute("SELECT 1 FROM images WHERE id = ?", [image]).fetchone() is not None


def case_of(db: sqlite3.Connection, image: str) -> str:
    """The case that an image or an earlier case has become part of, or else its own id."""
    while row := db.execute(
        "SELECT joined FROM images WHERE id = ? AND joined != ''", [image]
    ).fetchone():
        (image,) = row
    return image


def is_held_out(db: sqlite3.Connection, image: str) -> bool:
    row = db.execute("SELECT 1 FROM images WHERE id = ? AND role = ?", [image, HOLD_OUT])
    return row.fetchone() is not None


def sides(db: sqlite3.Connection) -> dict[str, str]:
    """Of all that was ever dealt, even if it has become part of a case since."""
    return dict(db.execute("SELECT id, role FROM images WHERE role IS NOT NULL"))


def put_decoded(db: sqlite3.Connection, images: Iterable[tuple[Known, Acquisition]]) -> None:
    """Add images, or renew what decoding tells of them. A new one is no case until grouping."""
    values = attrgetter(*_DECODED)
    db.executemany(
        f"INSERT INTO images ({', '.join(_DECODED)}, acquisition, series, joined) "
        f"VALUES ({'?, ' * len(_DECODED)}?, ?, '') "
        "ON CONFLICT (id) DO UPDATE SET look = excluded.look, "
        "pixels = excluded.pixels, decoder = excluded.decoder, "
        "acquisition = excluded.acquisition, series = excluded.series, "
        "issuer = iif(excluded.patient IS NULL, issuer, excluded.issuer), "
        "patient = coalesce(excluded.patient, patient), study = coalesce(excluded.study, study), "
        "laterality = coalesce(excluded.laterality, laterality)",
        ((*values(image), about.to_json(), about.series) for image, about in images),
    )


def acquisition(db: sqlite3.Connection, image: str) -> Acquisition:
    (text,) = db.execute("SELECT acquisition FROM images WHERE id = ?", [image]).fetchone()
    return Acquisition.from_json(text)


def put_case(db: sqlite3.Connection, case: Known) -> None:
    """Its first look stays, since a patient with no id goes by it."""
    columns = (*_PLACED, "replaces")
    renewed = (f"{name} = excluded.{name}" for name in ("last_path", "pixels", *_TAGS))
    db.execute(
        f"INSERT INTO images ({', '.join(columns)}) VALUES ({', '.join('?' for _ in columns)}) "
        f"ON CONFLICT (id) DO UPDATE SET {', '.join(renewed)}, path_group = excluded.path_group, "
        "sheet_group = coalesce(excluded.sheet_group, sheet_group)",
        attrgetter(*columns)(case),
    )


def remove(db: sqlite3.Connection, image: str) -> None:
    """Only for an image that nothing refers to yet."""
    db.execute("DELETE FROM images WHERE id = ?", [image])


def set_place(db: sqlite3.Connection, image: str, path: str, group: str | None) -> None:
    db.execute("UPDATE images SET last_path = ?, path_group = ? WHERE id = ?", [path, group, image])


def set_sheet_groups(db: sqlite3.Connection, groups: Mapping[str, str]) -> None:
    """A case's group is also that of its images, which keep it if they are grouped otherwise."""
    _set(db, "sheet_group", groups)
    members = db.executemany(
        "UPDATE images SET sheet_group = ?2 "
        "WHERE id IN (SELECT own FROM files WHERE image = ?1 AND own != ?1)",
        groups.items(),
    )
    if members.rowcount > 0:
        cases.set_grouped_by(db, None)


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
