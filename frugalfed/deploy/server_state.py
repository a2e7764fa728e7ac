"""What a federation's server keeps in its bundle: the runs that it was given, and who is who."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from frugalfed.core.files import is_locked, write_json
from frugalfed.protocol.membership import server_bundle
from frugalfed.results.run_folder import RunFolder


@dataclass(frozen=True)
class Entry:
    run_id: str
    path: Path
    submitted: float
    wanted: bool  # the server should keep this run going


class ServerState:
    def __init__(self, folder: Path) -> None:
        self.bundle = server_bundle(folder)
        self.path = self.bundle / "state"
        self.path.mkdir(exist_ok=True)
        self.lock_file = self.path / "server.lock"
        self.nodes_file = self.path / "nodes.json"  # site name -> Flower's node id
        self.seen_file = self.path / "seen.json"  # site name -> when it was last connected
        self.flower_home = self.path / "flwr"

    def is_serving(self) -> bool:
        return is_locked(self.lock_file)

    def entries(self) -> list[Entry]:
        """In the order of submission, which is the order in which they start."""
        found = []
        for path in self.path.glob("runs/*.json"):
            values = json.loads(path.read_bytes())
            found.append(
                Entry(
                    path.stem, self.bundle / values["path"], values["submitted"], values["wanted"]
                )
            )
        return sorted(found, key=lambda entry: entry.submitted)

    def wanted(self) -> list[Entry]:
        return [entry for entry in self.entries() if entry.wanted]

    def submit(self, folder: RunFolder) -> None:
        if folder.id not in (entry.run_id for entry in self.wanted()):
            self._write(Entry(folder.id, folder.path, time.time(), wanted=True))

    def retire(self, run_id: str) -> None:
        for entry in self.wanted():
            if entry.run_id == run_id:
                self._write(Entry(run_id, entry.path, entry.submitted, wanted=False))

    def _write(self, entry: Entry) -> None:
        inside = entry.path.is_relative_to(self.bundle)
        path = entry.path.relative_to(self.bundle) if inside else entry.path
        values = {"path": str(path), "submitted": entry.submitted, "wanted": entry.wanted}
        write_json(self.path / "runs" / f"{entry.run_id}.json", values)
