"""`frugalfed site ...` for a site's images and labels. None of these imports torch."""

import argparse
import json
import random
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from frugalfed.cli import page_commands, site_changes, site_sheets
from frugalfed.core.errors import InputError

if TYPE_CHECKING:
    from frugalfed.client.site.folder import SiteFolder
    from frugalfed.client.site.scan import Unused

    Commands = argparse._SubParsersAction[argparse.ArgumentParser]

PROBLEMS_PER_KIND = 10


def add_to(commands: "Commands") -> "Commands":
    site = commands.add_parser("site", help="a site's images and labels")
    site_commands = site.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: Callable[[Any], None], text: str) -> argparse.ArgumentParser:
        parser = site_commands.add_parser(name, help=text, description=text)
        parser.add_argument("site", type=Path, metavar="SITE", help="the site folder")
        parser.set_defaults(handler=handler)
        return parser

    init = command("init", _init, "make a site folder; the images are never changed")
    init.add_argument("--images", type=Path, required=True, metavar="DIR", help="at any depth")
    kind = init.add_mutually_exclusive_group(required=True)
    kind.add_argument("--classes", metavar="a,b,c", help="a case has one; the same at every site")
    kind.add_argument("--findings", metavar="a,b,c", help="a case has any number of them, or none")
    init.add_argument(
        "--cases", help="what one case is: series, study, folder, file, or a pattern for its name"
    )
    init.add_argument("--labels", type=Path, metavar="SHEET", help="a CSV or XLSX file")
    init.add_argument("--name", help="the site's name; by default the folder's")
    init.add_argument(
        "--project",
        help="for a node that serves several folders: runs of this project get this one",
    )
    init.add_argument(
        "--alias", action="append", default=[], metavar="ALIAS=CLASS", help="a class's other name"
    )
    init.add_argument(
        "--groups", help="patients: `folder`, or a pattern for the name or path, as '^(.+?)_'"
    )
    init.add_argument(
        "--no-folder-labels", action="store_true", help="folders' names are no labels"
    )
    init.add_argument("--no-dicom-patients", action="store_true", help="PatientID is no group")
    init.add_argument(
        "--one-case-per-patient", action="store_true", help="no patient has a second image"
    )
    site_sheets.add_sheet_options(init)
    check = command("check", _check, "count images and labels, and name what is wrong")
    check.add_argument("--json", action="store_true", help="print everything, as JSON")
    check.add_argument(
        "--passed-over", action="store_true", help="list the files that are not used"
    )
    check.add_argument(
        "--carry-over", action="store_true", help="give each changed picture its path's old label"
    )
    check.add_argument(
        "--accept-missing", action="store_true", help="let runs go on without vanished images"
    )
    check.add_argument(
        "--accept-restored",
        action="store_true",
        help="let runs go on after an older backup is back",
    )
    check.add_argument(
        "--accept-changed", action="store_true", help="take the cases that have changed as they are"
    )
    page_commands.add_to(command)
    site_sheets.add_to(command)
    held = command("hold-out", _hold_out, "count the images kept for evaluation, or ask for labels")
    held.add_argument("--request", type=int, default=0, metavar="N", help="N more, at random")
    held.add_argument(
        "--deal-again", action="store_true", help="make a new hold-out, for new runs only"
    )
    site_changes.add_to(command)
    command("withdraw", _withdraw, "end every open request, so that no run waits for this site")
    return site_commands


def _open(options: argparse.Namespace) -> "SiteFolder":
    from frugalfed.client.site.folder import SiteFolder

    return SiteFolder(options.site)


def _init(options: argparse.Namespace) -> None:
    from frugalfed.client.sheets import importing
    from frugalfed.client.sheets.reviewing import Options
    from frugalfed.client.site import cases, classes
    from frugalfed.client.site.config import SiteConfig
    from frugalfed.client.site.folder import SiteFolder
    from frugalfed.core.settings import validated

    values: dict[str, Any] = {
        "name": options.name
        or re.sub(r"[^\w .-]+", "_", options.site.resolve().name).lstrip(" .-"),
        "images": str(options.images.resolve()),
        "classes": site_changes.listed(options.classes or options.findings or ""),
        "findings": options.findings is not None,
    }
    for pair in options.alias:
        alias, _, name = pair.partition("=")
        if name not in values["classes"]:
            raise InputError(f"--alias {pair} names no class. Write it as MEL=Melanoma.")
        values.setdefault("aliases", {}).setdefault(name, []).append(alias)
    values |= {
        key: text for key in ("groups", "cases", "project") if (text := getattr(options, key))
    }
    values |= {"folder_labels": False} if options.no_folder_labels else {}
    values |= {"dicom_patients": False} if options.no_dicom_patients else {}
    values |= {"one_case_per_patient": True} if options.one_case_per_patient else {}
    config = validated(SiteConfig, values)
    classes.refuse_joined(config.classes)
    rows = site_sheets.read_rows(options, config) if options.labels else []
    if not options.skip_bad_rows:  # while the site can still be made as one of findings
        importing.refuse_findings(rows, config)
    site = SiteFolder.create(options.site, config)
    how = Options(
        options.by, skip_bad_rows=options.skip_bad_rows, with_images=True, weak=options.weak
    )
    scanned = site_sheets.take(site, options.labels, rows, how) if options.labels else None
    cases.find_parts(site)
    _show(SiteFolder(options.site), scanned)


def _check(options: argparse.Namespace) -> None:
    from frugalfed.client.site import cases, identity, missing, restored
    from frugalfed.client.site.check import check
    from frugalfed.client.site.scan import scan
    from frugalfed.client.site.wording import counted

    site, out = _open(options), sys.stderr if options.json else sys.stdout
    accepts = options.accept_missing or options.accept_restored or options.accept_changed
    if options.carry_over or accepts:
        scan(site)
    if options.carry_over:
        print(f"Carried {counted(identity.carry_over(site), 'label')} over.", file=out)
    if options.accept_missing:
        print(f"Runs will go on without {counted(missing.accept(site), 'image')}.", file=out)
    if options.accept_restored:
        print(f"{counted(restored.accept(site), 'run')} can now be resumed.", file=out)
    if options.accept_changed:
        print(f"Took {counted(cases.accept_changes(site), 'case')} as changed.", file=out)
    if options.json:
        found = check(site)
        print(json.dumps(vars(found) | {"problems": found.all_problems}))
    elif options.passed_over:
        lines = [f"{path}: {reason}." for path, reason in check(site).passed_over.items()]
        print(*lines or ["No file is passed over."], sep="\n")
    else:
        _show(site)


def _show(site: "SiteFolder", scanned: "Unused | None" = None) -> None:
    from rich.filesize import decimal

    from frugalfed.client.site import cache
    from frugalfed.client.site.check import check
    from frugalfed.client.site.wording import counted

    found = check(site, scanned)
    holds = f"{found.images} images"
    if found.cases != found.images:
        holds = f"{counted(found.cases, 'case')} of {holds}"
    print(f"{site.config.name}: {holds}, {found.labelled} labelled, {found.requested} requested")
    for name, count in found.per_class.items():
        print(f"{count:8}  {name}")
    if found.weak:
        print(f"{found.weak:8}  with a weak label")
    if found.cannot_tell:
        print(f"{found.cannot_tell:8}  answered with `cannot tell`")
    if found.to_read_again:
        print(f"{found.to_read_again:8}  for another reader: `site label` or `site export --for`")
    if found.outvoted:
        print(f"{len(found.outvoted):8}  with a reader outvoted, which `site check --json` lists")
    if found.passed_over:
        print(
            f"Passed over: {counted(len(found.passed_over), 'file')}, "
            "which `site check --passed-over` lists."
        )
    print(f"The cache holds {decimal(cache.size_in_bytes(site))}.", *found.notes, sep="\n")
    for kind, problems in found.problems.items():
        print(f"\n{kind}:", *problems[:PROBLEMS_PER_KIND], sep="\n  ")
        if len(problems) > PROBLEMS_PER_KIND:
            print(f"  ... and {len(problems) - PROBLEMS_PER_KIND} more: see `site check --json`.")


def _hold_out(options: argparse.Namespace) -> None:
    from frugalfed.client.pick import Pick
    from frugalfed.client.site import hold_out
    from frugalfed.client.site.scan import scan
    from frugalfed.client.site.wording import noun
    from frugalfed.client.store import images, requests

    if options.request < 0:
        raise InputError(f"--request {options.request} is no count. Give one such as 50.")
    scan(site := _open(options))
    with site.writing() as db:
        if options.deal_again:
            images.clear_sides(db)
        held = [each for each in hold_out.records(db, site.config) if each.held_out]
        what = noun(images.known(db))
        free = set(hold_out.unlabelled(db, site.config)) - requests.open_requests(db).keys()
        if asked := random.sample(sorted(free), min(len(free), options.request)):
            requests.open_batch(db, uuid.uuid4().hex, 0, "random", [Pick(image) for image in asked])
    print(f"{len(held)} {what}s are held out, and {sum(bool(e.label) for e in held)} have a label.")
    if options.deal_again:
        print(
            "Earlier models may have trained on these images. Start a new run, without start_from, "
            "and score no earlier model here."
        )
    if options.request:
        print(f"Requested {len(asked)} more. Answer them with `site label` or `site export`.")


def _withdraw(options: argparse.Namespace) -> None:
    from frugalfed.client.store import requests

    with _open(options).writing() as db:
        count = len(requests.open_requests(db))
        requests.withdraw(db)
    print(f"Withdrew {count} requests. An answer that still comes will count.")
