"""What a run does while people owe it labels."""

import shlex
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from frugalfed.core.errors import WaitingForLabels
from frugalfed.core.files import write_bytes
from frugalfed.core.settings import Settings
from frugalfed.protocol.transport import Transport
from frugalfed.results import orders
from frugalfed.results.run_folder import RunFolder, Waiting

# Each look has every site list its images, so long waits look less often. In between, a glance
# tells when a site has finished.
POLL_SECONDS = (10, 60)
NO_LABEL = "It cannot go on before some site has a label outside its hold-out."


class Waiter:
    """A deployed run waits. A pilot on this machine stops, and says how to go on."""

    def __init__(self, folder: RunFolder, transport: Transport) -> None:
        self._folder = folder
        self._transport = transport
        self._shown: Mapping[str, int] = {}
        self._has_looked_since = True  # whether the sites were asked after any order to go on

    def __call__(self, cycle: int, owed: Mapping[str, int], may_go_on: bool) -> bool:
        folder, now = self._folder, datetime.now(UTC)
        before = folder.summary().waiting
        since = before.since if before is not None and before.cycle == cycle else now
        hours = folder.settings.label_deadline_hours
        order = folder.go_on_file(cycle)
        is_ordered = order.exists() and self._has_looked_since
        told_to = is_ordered or (hours is not None and now - since >= timedelta(hours=hours))
        obstacle = orders.missing_sites(folder) if may_go_on else NO_LABEL
        if not owed or (told_to and obstacle is None):
            self._end(cycle, owed)
            return False
        text = f"Cycle {cycle} is waiting for {_labels(owed, folder.settings)}."
        if told_to and obstacle is not None:
            text += f" {obstacle}"
            if is_ordered:  # or the first label to come would start the cycle
                orders.refuse_to_go_on(folder, cycle, obstacle)
        waiting = Waiting(cycle=cycle, since=since, owed=dict(owed))
        folder.update_summary(status="waiting", waiting=waiting)
        if folder.settings.superlink is None:
            raise WaitingForLabels("\n".join([text, *self._next_steps()]))
        if owed != self._shown:
            folder.append_log(text)
            self._shown = owed
        shortest, longest = POLL_SECONDS
        seconds = min(longest, max(shortest, (now - since).total_seconds() / 10))
        self._transport.pause(seconds, until=order.exists)
        self._has_looked_since = order.exists()
        return True

    def _end(self, cycle: int, owed: Mapping[str, int]) -> None:
        folder = self._folder
        if owed:
            write_bytes(folder.go_on_file(cycle), b"")  # so that it holds after a restart
            folder.append_log(f"Going on without these {_labels(owed, folder.settings)}.")
        elif self._shown:
            folder.append_log(f"The labels of cycle {cycle} are in.")
        self._shown = {}
        if folder.summary().waiting is not None:
            folder.update_summary(status="running", waiting=None)

    def _next_steps(self) -> list[str]:
        sites = [shlex.quote(path) for path in self._folder.settings.sites]
        return [
            "Answer on the page, or with `frugalfed site export` and `site import`:",
            *(f"  frugalfed site label {site}" for site in sites),
        ]


def _labels(owed: Mapping[str, int], settings: Settings) -> str:
    if settings.is_private and settings.is_deployed:  # it does not know how many
        return f"labels from {', '.join(owed)}"
    return "labels: " + ", ".join(f"{count} from {site}" for site, count in owed.items())
