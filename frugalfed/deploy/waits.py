"""The one thing that a deployed run waits for, and the command that would unblock it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from frugalfed.protocol.roster import FEWEST_SITES
from frugalfed.protocol.transport import NOT_CONNECTED
from frugalfed.results.absences import awaited_by
from frugalfed.results.board import SiteRow
from frugalfed.results.evaluation import score_text
from frugalfed.results.run_folder import RunFolder
from frugalfed.results.tail import Tail

SERVER = "On the server"


@dataclass(frozen=True)
class Wait:
    note: str = ""
    command: str | None = None  # None where only time helps
    where: str | None = None  # the command is to be run


def at_rest(folder: RunFolder, status: str, federation: Path, serving: bool) -> Wait:
    """Of a run that no process is running."""
    summary = folder.summary()
    resume = f"frugalfed resume {shlex.quote(str(folder.path))}"
    if status == "finished":
        return Wait(score_text(summary.accuracy, summary.auc) or "It has no score.")
    if status != "queued":
        return Wait(summary.error or "It was stopped.", resume, SERVER)
    if serving:
        return Wait("It starts once the runs before it have ended, or are waiting.")
    start = f"frugalfed federation start {shlex.quote(str(federation))}"
    return Wait("It waits for the server.", start, SERVER)


def while_going(folder: RunFolder, sites: Mapping[str, SiteRow], federation: Path) -> Wait:
    """What is hardest to do without comes first."""
    if folder.settings.secure and len(sites) < FEWEST_SITES:
        add = f"frugalfed federation add {shlex.quote(str(federation))} NAME"
        return Wait("It waits for a third site to join, which its masks need.", add, SERVER)
    awaited = awaited_by(folder)
    if down := [site for site, reason in awaited.items() if reason == NOT_CONNECTED]:
        return _at(down, f"It waits for {', '.join(down)}.", "start SITE --bundle BUNDLE")
    for site in (site for site in awaited if site in sites and sites[site].approval != "awaited"):
        return Wait(f"It waits for {site}: {awaited[site]}")
    if awaited:
        return _at([*awaited], f"It waits for approval at {', '.join(awaited)}.", "approve SITE")
    if labelling := {site: row for site, row in sites.items() if row.stage == "labelling"}:
        owed = (f"{row.labels.owed} from {site}" for site, row in labelling.items() if row.labels)
        which = f" from {', '.join(labelling)}"
        which = which if folder.settings.is_private else f": {', '.join(owed)}"
        return _at([*labelling], f"It waits for labels{which}.", "label SITE")
    if computing := [site for site, row in sites.items() if row.stage == "computing"]:
        return Wait(f"It waits for the features of {', '.join(computing)}.")
    if silent := [site for site, row in sites.items() if row.is_silent]:
        return Wait(f"It waits for an answer from {', '.join(silent)}.")
    return Wait(["", *Tail(folder.log_file).lines()][-1])


def _at(sites: list[str], note: str, arguments: str) -> Wait:
    return Wait(note, f"frugalfed site {arguments}", f"At {', '.join(sites)}")
