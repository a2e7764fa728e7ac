"""A federation's status in words and rows. The terminal and the page show the same."""

from datetime import UTC, datetime

from frugalfed.deploy.status import CONNECTED, RunStatus, Status
from frugalfed.report.terminal import console, show_rows
from frugalfed.results.board import SiteRow

Rows = list[list[str]]  # the headings first

NOTHING = "-"
SPANS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def headline(status: Status) -> str:
    return f"The server at {status.address} is {'running' if status.serving else 'not running'}."


def site_rows(status: Status) -> Rows:
    rows = [["Site", "State", "Last seen", "Version"]]
    for name in status.sites:
        version = status.versions.get(name, NOTHING)
        rows.append([name, _state(status, name), _last_seen(status, name), version])
    return rows


def run_rows(status: Status, run: RunStatus) -> Rows:
    """A private run has no counts."""
    rows = [["Site", "State", "Approval", "Stage"]]
    if not run.is_private:
        rows[0] += ["Labels done", "Labels owed", "To train on", "Features"]
    for name, row in run.sites.items():
        stage = row.stage if row.approval == "given" else NOTHING
        counts = [] if run.is_private else _counts(row)
        rows.append([name, _state(status, name), row.approval, stage, *counts])
    return rows


def about(run: RunStatus) -> str:
    project = [f"project {run.project}"] if run.project else []
    kind = [] if run.status == "missing" else ["private" if run.is_private else "exact"]
    return ", ".join([*project, *kind, run.stage or run.status])


def troubles(run: RunStatus) -> list[str]:
    """A line for each site that is missing or has failed, but for a wait for its approval."""
    lines = []
    for site, row in run.sites.items():
        if (absence := run.absent.get(site)) is not None and row.approval != "awaited":
            fate = "awaited" if absence["awaited"] else "left out"
            lines.append(
                f"{site} has been {fate} for {_since(absence['since'])}: {absence['reason']}"
            )
        elif row.problem is not None:
            lines.append(f"{site}: {row.problem}")
    return lines


def show(status: Status) -> None:
    say = console().print
    say(headline(status))
    if status.warning:
        say(status.warning)
    show_rows(site_rows(status))
    for run in status.runs:
        say(f"\n{run.path}: {about(run)}")
        if run.wait.note:
            say(run.wait.note)
        if run.wait.command:
            say(f"{run.wait.where}: {run.wait.command}")
        if run.report:
            say(f"Report: {run.report}")
        if run.sites:
            show_rows(run_rows(status, run))
        for line in troubles(run):
            say(line)


def _state(status: Status, site: str) -> str:
    """Flower takes up to half a minute to find that a machine has died."""
    is_silent = any(run.sites[site].is_silent for run in status.runs if site in run.sites)
    return "not answering" if is_silent and status.sites[site] == CONNECTED else status.sites[site]


def _last_seen(status: Status, site: str) -> str:
    if status.sites[site] == CONNECTED:
        return "now"
    return f"{_since(status.last_seen[site])} ago" if site in status.last_seen else NOTHING


def _since(stamp: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()
    unit, length = next((span for span in SPANS if seconds >= 2 * span[1]), SPANS[-1])
    return f"{max(2, int(seconds // length))} {unit}s"


def _counts(row: SiteRow) -> list[str]:
    features = "{:,} of {:,}".format(*row.features) if row.features else NOTHING
    if (labels := row.labels) is None:
        return [NOTHING, NOTHING, NOTHING, features]
    counts = labels.count - labels.owed, labels.owed, labels.labelled
    return [*(f"{count:,}" for count in counts), features]
