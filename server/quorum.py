"""Sends a deployment's tasks, and decides when enough sites have answered."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from flwr.app import Message
from flwr.serverapp import Grid

from frugalfed.core.settings import Settings
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.server.attempt import POLL_SECONDS, Attempt
from frugalfed.server.directory import Directory
from frugalfed.strategies.replies import REPLY_TO, Rejected, header_of

RETRY_SECONDS = (2.0, 60.0)  # doubling from the first to the second
GATHER_SECONDS = 30.0  # after a start, for sites to reconnect before they count as gone
DIRECTORY_SECONDS = 1.0
NOT_CONNECTED = "It is not connected."


@dataclass
class _Errand:
    site: str
    task: Message
    seconds: float
    attempt: Attempt | None = None
    reply: Message | None = None
    problem: str | None = None
    pause: float = 0
    retry_at: float = 0


class Quorum:
    """Waits until every site has answered or failed, and then until `quorum` have answered.

    Replies are pulled by their task's id, so a late one can never be taken for a later round's.
    """

    def __init__(
        self, grid: Grid, directory: Directory, settings: Settings, note: Callable[[str], None]
    ) -> None:
        self._grid, self._directory, self._settings, self._note = grid, directory, settings, note
        self.verify: Callable[[Message, type[messages.Reply]], object] = header_of
        self._started = time.monotonic()
        self._online: tuple[float, dict[str, int]] = (-DIRECTORY_SECONDS, {})
        self._told: dict[str, str] = {}

    def __call__(self, tasks: Iterable[Message]) -> list[Message]:
        if not (asked := list(tasks)):
            return []
        names = {seat: name for name, seat in self._directory.members().items()}
        seconds = self._settings.deadline_seconds
        errands = [
            _Errand(names[seat], t, seconds)
            for t in asked
            if (seat := t.metadata.dst_node_id) in names
        ]
        kind = REPLY_TO[type(Packet.from_record(asked[0].content).parse())]
        needed = min(self._settings.quorum or len(names), len(names))
        if kind is messages.Holdings:  # only sites that have not yet answered are asked again
            needed -= len(names) - len(errands)
        needed = min(needed, len(errands))
        while True:
            for errand in errands:
                self._collect(errand, kind)
            failed = [each for each in errands if each.problem and not each.reply]
            answered = [each.reply for each in errands if each.reply is not None]
            if len(answered) >= needed and len(answered) + len(failed) == len(errands):
                self._report(errands, "is left out")
                return answered
            short = len(errands) - len(failed) < needed
            if short:
                self._report(failed, f"is awaited, since {needed} sites must answer")
            self._send([each for each in errands if not each.reply and (short or not each.problem)])
            time.sleep(POLL_SECONDS)

    def _collect(self, errand: _Errand, kind: type[messages.Reply]) -> None:
        if errand.attempt is None or (reply := errand.attempt.reply()) is None:
            return
        if errand.attempt.overdue():
            errand.seconds *= 2  # or a site that is merely slow would be awaited for ever
        errand.attempt = None
        try:
            self.verify(reply, kind)
            errand.reply, errand.problem = reply, None
        except Rejected as reason:
            errand.problem = str(reason)
            errand.pause = min(max(2 * errand.pause, RETRY_SECONDS[0]), RETRY_SECONDS[1])
            errand.retry_at = time.monotonic() + errand.pause

    def _send(self, errands: list[_Errand]) -> None:
        now = time.monotonic()
        if not (due := [each for each in errands if each.attempt is None and each.retry_at <= now]):
            return
        if now - self._online[0] >= DIRECTORY_SECONDS:
            self._online = now, self._directory.online()
        online = self._online[1]
        reachable = [each for each in due if each.site in online]
        sent = Attempt.start(self._grid, [(e.task, online[e.site], e.seconds) for e in reachable])
        for errand, attempt in zip(reachable, sent, strict=True):
            errand.attempt = attempt
        for errand in due:
            if errand.attempt is None and now - self._started >= GATHER_SECONDS:
                errand.problem = NOT_CONNECTED

    def _report(self, errands: list[_Errand], fate: str) -> None:
        """Say what has changed, so that a site that is gone for weeks takes one line."""
        for errand in errands:
            if errand.reply is None:
                # The reason is a site's text: keep it to one line, without terminal controls.
                reason = "".join(c if c.isprintable() else " " for c in errand.problem or "")[:500]
                if self._told.get(errand.site) != (text := f"{errand.site} {fate}: {reason}"):
                    self._told[errand.site] = text
                    self._note(text)
            elif self._told.pop(errand.site, None):
                self._note(f"{errand.site} is back.")
