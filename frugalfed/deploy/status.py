"""A federation's sites and runs, as its server's machine sees them."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from frugalfed.core.errors import InputError
from frugalfed.deploy import presence
from frugalfed.deploy.serve import certificate_warning
from frugalfed.deploy.server_state import Entry, ServerState
from frugalfed.deploy.waits import Wait, at_rest, while_going
from frugalfed.protocol.membership import Record
from frugalfed.protocol.roster import names_of
from frugalfed.results.absences import Absence, absent_from
from frugalfed.results.board import SiteRow, rows_of
from frugalfed.results.cycle import Cycle
from frugalfed.results.run_folder import RunFolder, Summary
from frugalfed.results.tail import Tail
from frugalfed.server.directory import members_of

CONNECTED, NOT_CONNECTED, UNKNOWN, REVOKED = "connected", "not connected", "unknown", "revoked"
GOING = ("running", "waiting")


@dataclass
class RunStatus:
    path: str
    status: str = "missing"
    project: str | None = None
    is_private: bool = False
    stage: str = ""
    progress: str = ""  # its last round
    wait: Wait = field(default_factory=Wait)
    owed: dict[str, int] = field(default_factory=dict)  # of an exact run
    absent: dict[str, Absence] = field(default_factory=dict)
    sites: dict[str, SiteRow] = field(default_factory=dict)  # while it is going
    cycles: tuple[Cycle, ...] = ()
    report: str | None = None

    def as_json(self) -> dict[str, Any]:
        values = {key: each for key, each in vars(self).items() if key not in ("wait", "cycles")}
        sites = {name: _site_json(row) for name, row in self.sites.items()}
        return values | asdict(self.wait) | {"sites": sites}


@dataclass
class Status:
    address: str
    serving: bool
    warning: str | None
    sites: dict[str, str]  # the state of each one's connection
    last_seen: dict[str, str]
    versions: dict[str, str] = field(default_factory=dict)  # as each last told a run
    runs: list[RunStatus] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"runs": [run.as_json() for run in self.runs]}


def status(folder: Path) -> Status:
    state, record = ServerState(folder), Record.of(folder)
    serving = state.is_serving()
    connected = presence.connections(state) if serving else {}
    sites = dict.fromkeys(record.revoked.values(), REVOKED)
    seen = presence.last_seen(state)
    for name in record.sites:
        if connected.get(name):
            sites[name], seen[name] = CONNECTED, presence.timestamp()
        else:
            sites[name] = NOT_CONNECTED if name in connected else UNKNOWN
    warning = None if record.insecure else certificate_warning(state.bundle)
    found = Status(record.address, serving, warning, dict(sorted(sites.items())), seen)
    for entry in state.entries():
        found.runs.append(run := RunStatus(str(entry.path)))
        try:
            _fill(run, entry, found, record, folder)
        except (InputError, OSError) as error:
            run.wait = Wait(str(error))
    return found


def _fill(run: RunStatus, entry: Entry, whole: Status, record: Record, federation: Path) -> None:
    folder = RunFolder(entry.path)
    settings, summary, rows = folder.settings, folder.summary(), rows_of(folder)
    run.status = summary.status
    if summary.status not in ("finished", "failed") and not folder.is_running():
        run.status = "queued" if entry.wanted else "stopped"
    run.project = settings.project
    run.is_private = settings.is_private
    run.cycles = summary.cycles
    run.absent = absent_from(folder)
    run.report = str(folder.report_file) if folder.report_file.exists() else None
    with suppress(IndexError, ValueError):  # no round has ended
        last = json.loads(Tail(folder.metrics_file).lines()[-1])
        run.progress = f"cycle {last['cycle']}, round {last['round']}"
    if run.status in GOING:
        roster = names_of(folder.roster())  # a new site enters it once it is connected
        names = (name for name in members_of(settings, record) if name in roster or not roster)
        run.sites = {name: rows.get(name, SiteRow()) for name in names}
        counts = {name: row.labels.owed for name, row in run.sites.items() if row.labels}
        run.owed = {name: owed for name, owed in counts.items() if owed}
    run.stage = _stage(run, summary, settings.cycles)
    if run.status in GOING:
        run.wait = while_going(folder, run.sites, federation)
    else:
        run.wait = at_rest(folder, run.status, federation, whole.serving)
    for name, row in rows.items():
        if row.version is not None and (run.status in GOING or name not in whole.versions):
            whole.versions[name] = row.version


def _stage(run: RunStatus, summary: Summary, cycles: int) -> str:
    ended = len(summary.cycles)
    if run.status not in GOING:
        return f"{run.status} after {ended} of {cycles} cycles" if ended else run.status
    stages = {row.stage for row in run.sites.values()}
    approvals = {row.approval for row in run.sites.values()}
    if "given" not in approvals or ("awaited" in approvals and run.absent):
        doing = "approval"
    elif "computing" in stages:
        doing = "features"
    else:
        doing = "labelling" if summary.waiting or "labelling" in stages else "training"
    return f"cycle {min(ended + 1, cycles)} of {cycles}: {doing}"


def _site_json(row: SiteRow) -> dict[str, Any]:
    labels = row.labels
    return row.model_dump(exclude={"labels"}) | {
        "done": labels and labels.count - labels.owed,
        "owed": labels and labels.owed,
        "labelled": labels and labels.labelled,
    }
