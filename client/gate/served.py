"""A site's own count of the sums that it has given a deployed run. The server's is not trusted."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from frugalfed.client.gate.approvals import FOLDER
from frugalfed.protocol import masks
from frugalfed.protocol.messages import Packet, SumTask

# Entries that are no task. After either, the run needs a new approval.
RENEWAL = "renewal"  # it has used up its rounds
END = "end"  # it has finished


@dataclass(frozen=True)
class Entry:
    kind: str  # of task, or RENEWAL or END
    cycle: str = "-"
    roster: str = "-"  # its fingerprint
    task: str = "-"  # by `work_of`, so that a retry is not counted again


def work_of(task: SumTask, packet: Packet) -> str:
    """A hash of all that decides the site's values. New masks on the same values tell no more."""
    run = task.run.model_copy(update={"roster": ()})
    unmasked = task.model_copy(update={"run": run, "attempt": 0})
    state = repr(getattr(task, "accepted", None)).encode()
    return hashlib.sha256(masks.context(unmasked, packet) + state).hexdigest()


class Served:
    """One line per entry, written before the task is worked on."""

    def __init__(self, site: Path, run: str) -> None:
        self._file = site / FOLDER / f"{run}.served"
        text = self._file.read_text() if self._file.exists() else ""
        lines = (line.split() for line in text.splitlines())
        self.entries = [Entry(*words) for words in lines if len(words) == 4]

    def count(self, kind: str) -> int:
        return sum(entry.kind == kind for entry in self.entries)

    def has_other_roster(self, entry: Entry) -> bool:
        """Whether that entry's cycle has been served under another roster."""
        return any(
            each.cycle == entry.cycle and each.roster != entry.roster for each in self.entries
        )

    def add(self, entry: Entry) -> None:
        self._file.parent.mkdir(exist_ok=True)
        with self._file.open("a") as file:
            # The line break comes first, since a crash may have cut the last line short.
            file.write(f"\n{entry.kind} {entry.cycle} {entry.roster} {entry.task}")
            file.flush()
            os.fsync(file.fileno())
        self.entries.append(entry)
