"""Tells a row that repeats an earlier answer, so that an old sheet undoes no correction."""

import sqlite3
from collections.abc import Sequence

from frugalfed.client.store import labels, marks
from frugalfed.client.store.labels import Given
from frugalfed.client.store.marks import Vocabulary
from frugalfed.data.naming import Naming
from frugalfed.data.sheet import Row
from frugalfed.targets.labels import JOINER, Findings


class Repeats:
    def __init__(
        self, db: sqlite3.Connection, naming: Naming, rows: Sequence[Row], source: str
    ) -> None:
        self._db = db
        self._naming = naming
        self._source = source
        self._vocabulary = Vocabulary.of(db)
        cells = {row.label for row in rows} if naming.findings else ()
        names = {naming.class_named(name) for cell in cells for name in naming.names_in(cell)}
        self._named = {name for name in names if name}

    def of(self, row: Row, image: str, label: str | None) -> list[Given]:
        """The times that this answer was given before."""
        given = labels.given(self._db, image)
        if self._naming.findings:
            return [old for old in given if self._says_the_same(old, row, label)]
        return [
            old for old in given if (old.label and self._naming.class_named(old.label)) == label
        ]

    def _says_the_same(self, old: Given, row: Row, label: str | None) -> bool:
        """A sheet that never names a finding that was added since is no news about it."""
        before = self._vocabulary.marks_today(old.marks, old.label)
        if old.label and old.source == self._source and not row.id:
            # What a split has taken from that answer does not come back with the same sheet.
            present = map(self._naming.class_named, Findings.from_text(old.label).present)
            before = {name: 1 for name in present if name} | before
        about = row.asked.split(JOINER) if row.asked else sorted({*self._named, *before})
        said = marks.of_label(label, about)
        return bool(about) and said == {name: before.get(name) for name in about}
