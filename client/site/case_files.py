"""The files of a site's cases, and reading them only if they are still what was scanned."""

import sqlite3
from pathlib import Path

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import cases, files
from frugalfed.data import images
from frugalfed.data.cases import Case, Part
from frugalfed.data.volumes import Read


def files_of(site: SiteFolder, image: str) -> Case | None:
    """A case's parts and files, from the records alone. None if it has gone."""
    with site.reading() as db:
        if (case := cases.layout(db, image)) is not None:
            # The files of a case that has ended may still be there, for a cycle that took it.
            return case if signature(db, case) == cases.makeup(db, image).signature else None
        holding = files.holding(db, image)
    if not holding:
        return None
    path = holding[0].path
    return Case(f"file {path}", path, (Part("", (path,), 1),))


def signature(db: sqlite3.Connection, case: Case) -> str:
    """A hash of all that decides a case's frames, and of no path."""
    parts = []
    for part in case.parts:
        found = (files.at(db, path) for path in part.files)
        contents = [file and file.content for file in found]
        parts.append((part.name, part.first, part.frames, part.volumes, contents))
    return images.content_id(repr(parts).encode())


def reader(site: SiteFolder) -> Read:
    def read(path: Path) -> bytes:
        content = images.read_content(path)
        with site.reading() as db:
            file = files.at(db, path.relative_to(site.images).as_posix())
        if file is None or file.content != images.content_id(content):
            raise images.Unreadable(path, "it has changed since the last scan. Try again")
        return content

    return read
