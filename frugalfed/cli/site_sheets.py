"""The commands that read and write a site's sheets: `site import`, `export` and `answers`."""

import argparse
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.core.errors import InputError

if TYPE_CHECKING:
    from frugalfed.client.sheets.reviewing import Options, Outcome
    from frugalfed.client.site.config import SiteConfig
    from frugalfed.client.site.folder import SiteFolder
    from frugalfed.client.site.scan import Unused
    from frugalfed.data.sheet import Row

COLUMNS = {
    "image": "the image; several as a,b are one case",
    "label": "the label",
    "group": "the patient",
    "case": "the case",
    "part": "the view or phase",
    "confidence": "a weak label's confidence",
}


def add_to(command: Callable[..., argparse.ArgumentParser]) -> None:
    record = command("answers", _answers, "write every answer: who gave it, how, and its note")
    record.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new CSV file")
    export = command("export", _export, "write the open requests, with previews")
    export.add_argument(
        "--format", choices=["csv", "xlsx", "label-studio"], help="else by FILE's ending"
    )
    export.add_argument("--out", type=Path, required=True, metavar="FILE", help="to write")
    export.add_argument(
        "--for", dest="reader", metavar="NAME", help="add the images that want another reader"
    )
    imports = command("import", _import, "take labels from a sheet or a Label Studio export")
    imports.add_argument("labels", type=Path, metavar="FILE", help="CSV, XLSX or JSON")
    imports.add_argument("--settle", action="store_true", help="overrule every earlier answer")
    imports.add_argument("--dry-run", action="store_true", help="only show what would change")
    add_sheet_options(imports)


def add_sheet_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", metavar="NAME", help="who gave the labels")
    parser.add_argument(
        "--weak", action="store_true", help="they are from reports or a model, and count for less"
    )
    parser.add_argument("--skip-bad-rows", action="store_true", help="import the other rows")
    parser.add_argument(
        "--skip-other-findings", action="store_true", help="leave out those that the site lacks"
    )
    for role, what in COLUMNS.items():
        parser.add_argument(
            f"--{role}-column", metavar="HEADING", help=f"the sheet's column for {what}"
        )


def read_rows(options: argparse.Namespace, config: "SiteConfig") -> list["Row"]:
    from frugalfed.client.sheets import importing

    if options.skip_other_findings and not config.findings:
        raise InputError("--skip-other-findings is for a site of findings. Use --skip-bad-rows.")
    chosen = {role: getattr(options, f"{role}_column") for role in COLUMNS}
    columns = {role: name for role, name in chosen.items() if name}
    return importing.read_rows(options.labels, columns, config, options.skip_other_findings)


def take(site: "SiteFolder", path: Path, rows: list["Row"], how: "Options") -> "Unused | None":
    """Import the rows, and say what came of it."""
    from frugalfed.client.sheets import importing

    outcome = importing.import_rows(site, path, rows, how)
    print(_counts(outcome, how))
    replaced = [(image, old, new) for image, (old, new) in sorted(outcome.changes.items()) if old]
    kind = "weak label" if how.weak else "label"
    if replaced or how.dry_run:
        print(
            f"{outcome.noun.title()}s with a first {kind}: {len(outcome.changes) - len(replaced)}. "
            f"With another {kind} than before: {len(replaced)}. "
            f"With a patient from the sheet: {len(outcome.groups)}."
        )
    for image, old, new in replaced if how.dry_run else ():
        print(f"  {image}: from {old} to {new or 'no label'}")
    for note in (*outcome.bad_rows, *outcome.notes):
        print(note)
    if how.dry_run:
        print("Nothing was imported. To import it, leave out --dry-run.")
    return outcome.scanned


def _counts(outcome: "Outcome", how: "Options") -> str:
    given = [each.label for each in outcome.answers] + [e.label for e in outcome.weak.values()]
    skips = given.count(None)
    return (
        f"{'Would import' if how.dry_run else 'Imported'} {len(given) - skips} "
        f"{'weak labels' if how.weak else 'labels'} and {skips} skips; {outcome.seen} seen before, "
        f"{outcome.blank} blank, {len(outcome.bad_rows)} bad. {outcome.still_open} requests "
        f"{'would be' if how.dry_run else 'are'} open."
    )


def _import(options: argparse.Namespace) -> None:
    from frugalfed.client.sheets.reviewing import Options
    from frugalfed.client.site import cases
    from frugalfed.client.site.folder import SiteFolder

    if options.weak and options.settle:
        raise InputError("A weak label overrules nobody. Leave out --weak or --settle.")
    site = SiteFolder(options.site)
    how = Options(
        options.by, options.settle, options.skip_bad_rows, options.dry_run, weak=options.weak
    )
    rows = read_rows(options, site.config)
    take(site, options.labels, rows, how)
    if not options.dry_run and any(row.case or row.part for row in rows):
        cases.find_parts(site)


def _export(options: argparse.Namespace) -> None:
    from frugalfed.client.sheets import label_studio
    from frugalfed.client.sheets.exporting import export, how_to_fill
    from frugalfed.client.site.folder import SiteFolder

    by_ending = {".csv": "csv", ".xlsx": "xlsx", ".json": "label-studio"}
    if not (kind := options.format or by_ending.get(options.out.suffix.lower())):
        raise InputError(f"{options.out} does not tell its format. Add --format.")
    site = SiteFolder(options.site)
    written = export(site, kind, options.out, reader=options.reader)
    print(
        f"Wrote {written.count} open requests to {options.out}, and previews to {written.previews}."
    )
    if written.has_samples:
        print(
            "A volume's or a clip's preview shows only some of its frames. `site label` shows all."
        )
    if written.config is None:
        print(how_to_fill(site.config))
        by = () if options.reader is None else ("--by", options.reader)
        print("Then: frugalfed site import", shlex.join(map(str, (options.site, options.out, *by))))
        return
    print(label_studio.steps(options.out, written.config, written.previews))


def _answers(options: argparse.Namespace) -> None:
    from frugalfed.client.sheets.record import write_record
    from frugalfed.client.site.folder import SiteFolder

    count = write_record(SiteFolder(options.site), options.out)
    print(f"Wrote {count} answers to {options.out}.")
