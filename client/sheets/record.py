"""Writes every answer that a site has had, with how it was given and its note."""

from pathlib import Path

from frugalfed.client.site.folder import SiteFolder, check_outside
from frugalfed.client.store import answers
from frugalfed.core.errors import InputError
from frugalfed.data.cells import write_csv

# No column is called `label`, since an import would bring undone answers back.
HEADER = ("image", "given", "who", "at", "how", "note", "undone")


def write_record(site: SiteFolder, out: Path) -> int:
    """Returns the number of answers."""
    check_outside(out, site.images)
    if out.exists():
        raise InputError(f"{out} exists. Choose another --out.")
    with site.reading() as db:
        rows = [
            (path, _given(label, asked), who, at, source, note, "yes" if undone else "")
            for path, label, asked, who, at, source, note, undone in answers.history(db)
        ]
    write_csv(out, [HEADER, *rows])
    return len(rows)


def _given(label: str | None, asked: str | None) -> str:
    return (label or "cannot tell") + (f" (asked about {asked})" if asked else "")
