"""Finds the case that a row is about, even if files have moved or been joined since its sheet."""

import sqlite3
from collections.abc import Callable

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import files, images, sheets
from frugalfed.data.matching import no_image, several_images
from frugalfed.data.names import Names
from frugalfed.data.naming import BadRow
from frugalfed.data.sheet import Row
from frugalfed.data.sheet_headings import ID_COLUMN
from frugalfed.data.text import folded

ID_PREFIX = "img-"  # keeps spreadsheets from taking an id for a number


def id_in(row: Row) -> str:
    return folded(row.id).removeprefix(ID_PREFIX)


class Subjects:
    """With `settles`, no row is taken for a repeat of an earlier import."""

    def __init__(self, site: SiteFolder, db: sqlite3.Connection, settles: bool) -> None:
        self._db = db
        self._settles = settles
        self.current = {path: file.image for path, file in files.by_path(db).items()}
        self._left_out = files.left_out(db)
        self._exported = _as_cases(db, sheets.named(db, exported=True))
        self._imported = _as_cases(db, sheets.named(db, exported=False))
        self.names = Names(site.images, [*self.current, *self._exported, *self._imported])
        self.notes: list[str] = []

    def is_left_out(self, row: Row) -> bool:
        """Whether it names a file that is in no case, such as a scout."""
        paths = self.names.find(row.image) if self._left_out and not row.id else []
        return len(paths) == 1 and paths[0] in self._left_out

    def of(self, row: Row, has_answer: Callable[[str], object]) -> tuple[str, str | None]:
        """Its case, and the path that tells it. `has_answer` is true of a case that it repeats."""
        if not (row.image or row.id):
            raise BadRow("it names no image. Fill that in, or delete the row")
        paths = self.names.find(row.image)
        if row.id:
            return self._by_id(row, paths), None
        if not paths:
            raise no_image(row)
        meant = {}
        for path in paths:
            meant[self._meant(path, has_answer)] = path
            if len(meant) > 1:
                raise several_images(row, paths)
        return meant.popitem()

    def _by_id(self, row: Row, paths: list[str]) -> str:
        known = images.with_id(self._db, images.case_of(self._db, id_in(row)))
        if known is None:
            raise BadRow(f"{row.id} is no image of this site. Is the file another site's?")
        if known.joined is not None:
            raise BadRow(f"{row.id} is a case that has been divided since. Export its pieces anew")
        held = {
            each
            for path in paths
            for each in (self.current.get(path), *self._exported.get(path, ()))
        }
        if paths and known.id not in held:
            raise BadRow(
                f"{row.image!r} and its {ID_COLUMN} are different images, as when one column "
                "is sorted alone. Undo that, or empty the id"
            )
        return known.id

    def _meant(self, path: str, has_answer: Callable[[str], object]) -> str:
        """The image that was at `path` when the sheet was written."""
        current = self.current.get(path)
        exported = self._exported.get(path, set())
        if len(exported) > 1:
            raise BadRow(f"{path} was exported as several images. Keep the column {ID_COLUMN}")
        # A sheet that was imported before says the same of the same image.
        earlier = [] if self._settles else sorted(self._imported.get(path, ()))
        moved = earlier[0] if len(earlier) == 1 else None
        image = next(iter(exported), None) or next(filter(has_answer, earlier), current or moved)
        if image is None:
            raise BadRow(f"{path} has gone or cannot be read. Restore it, or delete the row")
        if current not in (image, None):
            self.notes.append(f"{path} now holds another image. The row is about the earlier one.")
        return image


def _as_cases(db: sqlite3.Connection, named: dict[str, set[str]]) -> dict[str, set[str]]:
    """Each path with today's cases for the images that a sheet found there."""
    cases = {each.id for each in images.known(db)} if named else set()
    today = {
        path: {each if each in cases else images.case_of(db, each) for each in own} & cases
        for path, own in named.items()
    }
    return {path: own for path, own in today.items() if own}
