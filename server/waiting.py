"""What a run does while people owe it labels."""

import shlex
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from frugalfed.core.errors import WaitingForLabels
from frugalfed.core.files import write_bytes
from frugalfed.results.run_folder import RunFolder, Waiting

POLL_SECONDS = (2, 60)  # each look has every site list its images, so long waits look less often


class Waiter:
    """A deployed run waits. A pilot on this machine stops, and says how to go on."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._shown: Mapping[str, int] = {}

    def __call__(self, cycle: int, owed: Mapping[str, int], may_go_on: bool) -> bool:
        folder, now = self._folder, datetime.now(UTC)
        before = folder.summary().waiting
        since = before.since if before is not None and before.cycle == cycle else now
        hours = folder.settings.label_deadline_hours
        if owed and hours is not None and now - since >= timedelta(hours=hours):
            write_bytes(folder.go_on_file(cycle), b"")
        told_to = folder.go_on_file(cycle).exists()
        if not owed or (told_to and may_go_on):
            if owed:
                folder.append_log(f"Going on without these labels: {_listed(owed)}.")
            elif self._shown:
                folder.append_log(f"The labels of cycle {cycle} are in.")
            self._shown = {}
            if before is not None:
                folder.update_summary(status="running", waiting=None)
            return False
        text = f"Cycle {cycle} is waiting for labels: {_listed(owed)}."
        if told_to:  # and the first label to come should not start the cycle
            folder.go_on_file(cycle).unlink()
            text += " It cannot go on before some site has a label outside its hold-out."
        waiting = Waiting(cycle=cycle, since=since, owed=dict(owed))
        folder.update_summary(status="waiting", waiting=waiting)
        if folder.settings.superlink is None:
            raise WaitingForLabels("\n".join([text, *self._next_steps()]))
        if owed != self._shown:
            folder.append_log(text)
            self._shown = owed
        shortest, longest = POLL_SECONDS
        time.sleep(min(longest, max(shortest, (now - since).total_seconds() / 10)))
        return True

    def _next_steps(self) -> list[str]:
        sites = [shlex.quote(path) for path in self._folder.settings.sites]
        return [
            "Answer on the page, or with `frugalfed site export` and `site import`:",
            *(f"  frugalfed site label {site}" for site in sites),
        ]


def _listed(owed: Mapping[str, int]) -> str:
    return ", ".join(f"{count} from {site}" for site, count in owed.items())
