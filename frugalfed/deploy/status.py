"""A federation's sites and runs, as its server's machine sees them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from frugalfed.core.errors import InputError
from frugalfed.deploy.serve import certificate_warning
from frugalfed.deploy.server_state import Entry, ServerState
from frugalfed.flower.own_link import OwnLink
from frugalfed.protocol.membership import Record
from frugalfed.results.absences import absent_from
from frugalfed.results.run_folder import RunFolder
from frugalfed.results.tail import Tail

_STATES = {"online": "connected", "offline": "not connected", "registered": "not connected"}


def status(folder: Path) -> dict[str, Any]:
    state, record = ServerState(folder), Record.of(folder)
    sites = dict.fromkeys(record.revoked.values(), "revoked") | dict.fromkeys(
        record.sites, "unknown"
    )
    if (serving := state.is_serving()) and state.nodes_file.exists():
        with suppress(InputError, FileNotFoundError):  # the SuperLink is restarting
            nodes = OwnLink(state.flower_home).states()
            for name, node in json.loads(state.nodes_file.read_bytes()).items():
                if name in record.sites:
                    sites[name] = _STATES.get(nodes.get(node, ""), "unknown")
    return {
        "address": record.address,
        "serving": serving,
        "warning": None if record.insecure else certificate_warning(state.bundle),
        "sites": dict(sorted(sites.items())),
        "runs": [_run(entry) for entry in state.entries()],
    }


def _run(entry: Entry) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "path": str(entry.path),
        "status": "missing",
        "progress": "",
        "note": "",
    }
    shown |= {"absent": {}, "owed": {}}
    with suppress(InputError):
        folder = RunFolder(entry.path)
        summary = folder.summary()
        shown |= {"status": summary.status, "absent": absent_from(folder)}
        if summary.status == "waiting" and summary.waiting is not None:  # else it is old news
            shown["owed"] = summary.waiting.owed
        if summary.status not in ("finished", "failed") and not folder.is_running():
            shown["status"] = "queued" if entry.wanted else "stopped"
        if rounds := folder.metrics():
            shown["progress"] = f"cycle {rounds[-1]['cycle']}, round {rounds[-1]['round']}"
        if summary.status == "finished":
            shown["note"] = "" if summary.accuracy is None else f"accuracy {summary.accuracy:.1%}"
        elif awaited := [site for site, each in shown["absent"].items() if each["awaited"]]:
            shown["note"] = f"It waits for {', '.join(awaited)}."
        elif shown["owed"]:
            owed = (f"{count} from {site}" for site, count in shown["owed"].items())
            shown["note"] = f"It waits for labels: {', '.join(owed)}."
        else:
            shown["note"] = summary.error or ["", *Tail(folder.log_file).lines()][-1]
    return shown
