"""Writes a site's open requests as a sheet or as Label Studio tasks, with previews beside it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from frugalfed.client.sheets import importing, joining, label_studio, previews, reviewing
from frugalfed.client.sheets.subjects import ID_PREFIX
from frugalfed.client.site import readers
from frugalfed.client.site.folder import SiteFolder, check_outside
from frugalfed.client.site.scan import scan
from frugalfed.client.store import cases, requests, sheets
from frugalfed.core.errors import InputError
from frugalfed.core.files import replacing, write_bytes, write_json
from frugalfed.core.parallel import in_chunks
from frugalfed.data.cells import write_csv
from frugalfed.data.images import as_png
from frugalfed.data.naming import CANNOT_TELL, Naming
from frugalfed.data.sheet_headings import ASKED_COLUMN, ID_COLUMN
from frugalfed.targets.labels import JOINER, NONE, UNSURE

HEADER = ("image", "label", "preview", ID_COLUMN)


@dataclass(frozen=True)
class Exported:
    count: int
    previews: Path
    config: Path | None  # Label Studio's
    has_samples: bool  # some preview leaves frames out


def export(
    site: SiteFolder,
    kind: str,
    out: Path,
    chosen: Mapping[str, str] | None = None,
    reader: str | None = None,
) -> Exported:
    """`chosen` maps images to their paths, and stands in for the open requests.

    A `reader` also gets the images that want another reading, unless they have read them.
    """
    check_outside(out, site.images)
    scan(site)
    _check_replaceable(site, out)
    with site.writing() as db:
        wanted = requests.open_requests(db) if chosen is None else chosen
        if reader is not None:
            wanted = {**wanted, **readers.to_read_again(db, site.config, reader)}
        sheets.note_named(db, ((path, image) for image, path in wanted.items()), exported=True)
        layouts = filter(None, (cases.layout(db, image) for image in wanted))
        has_samples = any(case.frames > previews.MOST_TILES for case in layouts)
    folder = out.with_name(f"{out.stem}_previews")
    check_outside(folder, site.images)

    def row(image: str) -> tuple[str, str, str, str]:
        if (picture := previews.preview(site, image)) is None:
            raise InputError(f"{wanted[image]} changed during the export. Run it again.")
        # Named by id, since a file's own name may give away the patient or the diagnosis.
        key = ID_PREFIX + image
        write_bytes(folder / f"{key}.png", as_png(picture, previews.SIDE))
        return wanted[image], "", f"{folder.name}/{key}.png", key

    rows = [each for chunk in in_chunks(row, list(wanted), "Writing previews") for each in chunk]
    lines: list[Sequence[str]] = [HEADER, *rows]
    if site.config.findings:  # so that one that is added meanwhile does not count as absent
        asked = JOINER.join(site.config.classes)
        lines = [(*HEADER, ASKED_COLUMN), *((*each, asked) for each in rows)]
    config = None
    if kind == "csv":
        write_csv(out, lines)
    elif kind == "xlsx":
        _write_xlsx(out, lines, site.config)
    else:
        config = out.with_name(f"{out.stem}_config.xml")
        write_bytes(config, label_studio.config(site.config).encode())
        write_json(
            out, label_studio.tasks({key: preview for _, _, preview, key in rows}, site.config)
        )
    return Exported(len(rows), folder, config, has_samples)


def how_to_fill(naming: Naming) -> str:
    names = ", ".join(naming.classes)
    if not naming.findings:
        return f"Fill in `label` with one of: {names}; or `cannot tell`."
    return (
        f"Fill in `label` with any of these, joined by {JOINER}: {names}; or `{NONE}`. "
        f"If you cannot tell one, write it as {UNSURE}{naming.classes[0]}."
    )


def _check_replaceable(site: SiteFolder, out: Path) -> None:
    """An expert's hour must not be lost to an export under the same name."""
    if not out.exists() or (out.is_file() and not out.stat().st_size):
        return
    try:
        rows = importing.read_rows(out, {}, site.config)
    except label_studio.NoAnnotations:
        return
    except InputError:
        raise InputError(f"{out} exists, and is no earlier export. Choose another --out.") from None
    with site.reading() as db:
        rows = joining.rows_of_files(site, db, rows)
        outcome = reviewing.review(site, db, out, rows, reviewing.Options())
    if outcome.answers or outcome.bad_rows:
        raise InputError(
            f"{out} has answers that are not imported. Import it, or choose another --out."
        )


def _write_xlsx(out: Path, rows: Sequence[Sequence[str]], naming: Naming) -> None:
    """`rows` start with the header. The menu only suggests, so findings can be joined."""
    import openpyxl  # slow to import
    from openpyxl.worksheet.datavalidation import DataValidation

    book = openpyxl.Workbook()
    page, options = book.worksheets[0], book.create_sheet("classes")
    page.title, page.freeze_panes, options.sheet_state = "requests", "A2", "hidden"
    allowed = [*naming.classes, *[NONE] * naming.findings, CANNOT_TELL[0]]
    for sheet, lines in ((page, rows), (options, [[name] for name in allowed])):
        for number, line in enumerate(lines, 1):
            for column, text in enumerate(line, 1):
                cell = sheet.cell(number, column, re.sub(r"[\x00-\x1f]", " ", text) or None)
                cell.data_type, cell.number_format = "s", "@"  # text, even after an `=`
    for number, line in enumerate(rows[1:], 2):
        page.cell(number, 3).hyperlink = quote(line[2])
    menu = DataValidation("list", formula1=f"classes!$A$1:$A${len(allowed)}", allow_blank=True)
    menu.add(f"B2:B{len(rows) + 1}")
    page.add_data_validation(menu)
    for letter, width in zip("ABCD", (40, 24, 60, 40), strict=True):
        page.column_dimensions[letter].width = width
    with replacing(out) as file:
        book.save(file)
