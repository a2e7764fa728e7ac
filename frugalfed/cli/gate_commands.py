"""`site approve`, `site audit` and `site enrol`: what a site allows, and what it has sent."""

import argparse
import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.core.errors import FrugalfedError, InputError

if TYPE_CHECKING:
    from frugalfed.cli.site_commands import Commands
    from frugalfed.client.gate.approvals import Application
    from frugalfed.client.gate.policy import Policy
    from frugalfed.client.private.ledger import Ledger

NO_NOISE = (
    "This run adds no noise. The server can tell whether an image that it has a copy of was used "
    "here, and with which diagnosis, and may recover much of an image that it has never seen."
)
TWO_ROSTERS = (
    "The server can subtract the totals over two rosters, and so see the values of a site that is "
    "in only one."
)


def add_to(site: "Commands") -> None:
    parsers = {}
    for name, handler, text in (
        ("approve", _approve, "show what the runs that wait would send, or approve one"),
        ("audit", _audit, "say what each run asked and what left, and check the log"),
        ("enrol", _enrol, "sign the site's identity for secure sums, as `site start` does"),
    ):
        parsers[name] = site.add_parser(name, help=text, description=text)
        parsers[name].add_argument("site", type=Path, metavar="SITE", help="the site folder")
        parsers[name].set_defaults(handler=handler)
    parsers["approve"].add_argument("code", nargs="?", metavar="CODE", help="shown with each run")
    parsers["approve"].add_argument("--exact", action="store_true", help="though it adds no noise")
    parsers["approve"].add_argument("--by", metavar="NAME", help="by default the login name")
    parsers["audit"].add_argument("--seal", help="from an earlier audit: is that log still here?")
    parsers["audit"].add_argument("--json", action="store_true", help="print it as JSON")
    parsers["enrol"].add_argument(
        "--bundle", type=Path, required=True, metavar="DIR", help="from the operator"
    )
    parsers["audit"].add_argument(
        "--recharge", action="store_true", help="charge private runs that only the log shows"
    )


def _folder(options: argparse.Namespace) -> Path:
    from frugalfed.client.site.folder import SiteFolder

    return SiteFolder(options.site).path


def _approve(options: argparse.Namespace) -> None:
    from frugalfed.client.gate import approvals
    from frugalfed.client.store.answers import this_user

    site = _folder(options)
    if options.code is None:
        _show_waiting(site, shlex.quote(str(options.site)))
        return
    application = approvals.with_code(site, options.code.strip().lower())
    lines = _in_words(site, application)
    if application.guarantee == "exact" and not options.exact:
        raise InputError(f"{NO_NOISE}\nTo approve it all the same, add --exact.")
    if application.guarantee == "private":
        _check_patients(site)
    approvals.approve(site, application, options.by or this_user())
    print(*lines, "Approved. A deployed run notices within seconds.", sep="\n")


def _check_patients(path: Path) -> None:
    from frugalfed.client.site.folder import SiteFolder
    from frugalfed.client.site.patients import why_unknown
    from frugalfed.client.site.scan import scan

    site = SiteFolder(path)
    scan(site)
    if reason := why_unknown(site):
        raise InputError(f"A private run protects each patient. {reason}")


def _show_waiting(site: Path, as_given: str) -> None:
    from frugalfed.client.gate import approvals

    applications = approvals.applications(site)
    waiting = [each for each in applications if each.approved_at is None]
    if not waiting:
        print("No run is waiting for approval.")
    _show_budget(site)
    if exact := sum(each.guarantee == "exact" for each in applications if each.approved_at):
        print(f"Runs without noise, which no epsilon covers: {exact} approved.")
    for each in waiting:
        print(f"\nAsked on {each.asked_at:%Y-%m-%d}:", *_in_words(site, each), sep="\n  ")
        flag = " --exact" if each.guarantee == "exact" else ""
        print(f"To approve: frugalfed site approve {as_given} {each.code}{flag}")


def _in_words(site: Path, application: "Application") -> list[str]:
    from frugalfed.client.gate import approvals
    from frugalfed.client.gate.audit import printable

    lines = list(application.description)
    is_exact = application.guarantee == "exact"
    before = approvals.confirmed(site)
    if application.sites and before.sites and not before.covers(application):
        known = ", ".join(before.sites) + (f" ({before.roster})" if before.roster else "")
        lines.append(printable(f"This is not the roster that was last confirmed here: {known}."))
        if is_exact and application.roster:
            lines.append(TWO_ROSTERS)
    return [*lines, NO_NOISE] if is_exact else lines


def _budget(site: Path) -> tuple["Ledger", "Policy"]:
    from frugalfed.client.private.ledger import Ledger
    from frugalfed.client.site.config import SiteConfig

    return Ledger.read(site), SiteConfig.read(site).policy


def _show_budget(site: Path) -> None:
    from frugalfed.client.private.ledger import BEHIND

    ledger, policy = _budget(site)
    print(ledger.standing(policy))
    if ledger.is_behind(site):
        print(BEHIND)


def _audit(options: argparse.Namespace) -> None:
    from frugalfed.client.gate import approvals
    from frugalfed.client.gate.audit import audit, printable
    from frugalfed.client.private.ledger import Ledger

    site = _folder(options)
    if options.recharge:
        Ledger.recharge(site)
    found, seals = audit(site)
    approved = {each.run: each for each in approvals.applications(site) if each.approved_at}
    if options.json:
        ledger, policy = _budget(site)
        budget = {"spent": ledger.epsilon(policy.delta), "epsilon": policy.epsilon}
        runs = [vars(run) for run in found.runs.values()]
        print(json.dumps(vars(found) | {"runs": runs, "privacy": budget | {"delta": policy.delta}}))
    elif not found.lines:
        print("This site has sent nothing.")
        _show_budget(site)
    else:
        for run in found.runs.values():
            print(*map(printable, run.lines()), sep="\n")
            if by := approved.get(run.id):
                print(f"  {by.approved_by} approved it on {by.approved_at:%Y-%m-%d}.")
            print()
        _show_budget(site)
        print(*found.verdict(), sep="\n")
    if found.broken:
        raise FrugalfedError("The log has been changed. Compare it with a backup.")
    if options.seal is not None and options.seal.strip().lower() not in seals:
        raise FrugalfedError("The log never had that seal: its end was cut off or written anew.")


def _enrol(options: argparse.Namespace) -> None:
    from frugalfed.client.gate.credentials import enrol
    from frugalfed.deploy.bundles import read_site_bundle

    read_site_bundle(options.bundle)
    if not enrol(_folder(options), options.bundle):
        raise InputError(
            f"{options.bundle} has no site.crt. The operator makes it with `frugalfed federation "
            "upgrade`; an insecure federation has none."
        )
    print("The site's identity for secure sums is signed.")
