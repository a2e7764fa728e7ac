"""A deployment's transport, which decides when enough sites have answered."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from flwr.serverapp import Grid

from frugalfed.core.settings import Settings
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.transport import NOT_CONNECTED, Read, Rejected, Resend, T, Transport
from frugalfed.server.attempt import POLL_SECONDS, Attempt
from frugalfed.server.directory import Directory

RETRY_SECONDS = (2.0, 60.0)  # doubling from the first to the second
GATHER_SECONDS = 30.0  # after a start, for sites to reconnect before they count as gone
DIRECTORY_SECONDS = 1.0


@dataclass
class _Delivery:
    site: str
    task: Packet
    seconds: float
    attempt: Attempt | None = None
    answered: bool = False
    answer: Any = None  # until it has been handed on
    problem: str | None = None
    pause: float = 0
    retry_at: float = 0


class Quorum(Transport):
    """Waits until every site has answered or failed, and then until `quorum` have answered.

    Replies are pulled by their task's id, so a late one can never be taken for a later round's.
    """

    members_change = True

    def __init__(
        self, grid: Grid, directory: Directory, settings: Settings, note: Callable[[str], None]
    ) -> None:
        self._grid, self._directory, self._settings, self._note = grid, directory, settings, note
        self._started = time.monotonic()
        self._online: tuple[float, dict[str, int]] = (-DIRECTORY_SECONDS, {})
        self._told: dict[str, str] = {}

    def members(self) -> list[str]:
        return self._directory.members()

    def deliver(
        self, tasks: Mapping[str, Packet], read: Read[T], have: int = 0
    ) -> Iterator[tuple[str, T]]:
        members, seconds = self.members(), self._settings.deadline_seconds
        deliveries = [
            _Delivery(site, task, seconds) for site, task in tasks.items() if site in members
        ]
        needed = min(
            min(self._settings.quorum or len(members), len(members)) - have, len(deliveries)
        )
        queue = deque(deliveries)
        while queue:
            for delivery in queue:
                self._collect(delivery, read)
            failed = [each for each in deliveries if each.problem]
            enough = sum(each.answered for each in deliveries) >= needed
            short = len(deliveries) - len(failed) < needed
            if short:
                self._report(failed, f"is awaited, since {needed} sites must answer")
            self._send(
                [each for each in queue if not each.answered and (short or not each.problem)]
            )
            # The order of adding decides the rounding. A site that failed keeps its place in it
            # for as long as the quorum may need it.
            while queue and (queue[0].answered or (enough and queue[0].problem)):
                self._report([first := queue.popleft()], "is left out")
                if first.answered:
                    yield first.site, first.answer
                    first.answer = None
            if queue:
                time.sleep(POLL_SECONDS)

    def _collect(self, delivery: _Delivery, read: Read[T]) -> None:
        if delivery.attempt is None or (reply := delivery.attempt.reply()) is None:
            return
        if delivery.attempt.overdue():
            delivery.seconds *= 2  # or a site that is merely slow would be awaited for ever
        delivery.attempt = None
        try:
            delivery.answer = read(delivery.site, delivery.task, reply)
            delivery.answered, delivery.problem = True, None
        except Resend as again:
            delivery.task, delivery.problem = again.task, None
        except Rejected as reason:
            delivery.problem = str(reason)
            delivery.pause = min(max(2 * delivery.pause, RETRY_SECONDS[0]), RETRY_SECONDS[1])
            delivery.retry_at = time.monotonic() + delivery.pause

    def _send(self, deliveries: list[_Delivery]) -> None:
        now = time.monotonic()
        if not (
            due := [each for each in deliveries if each.attempt is None and each.retry_at <= now]
        ):
            return
        if now - self._online[0] >= DIRECTORY_SECONDS:
            self._online = now, self._directory.online()
        online = self._online[1]
        reachable = [each for each in due if each.site in online]
        sent = Attempt.start(self._grid, [(e.task, online[e.site], e.seconds) for e in reachable])
        for delivery, attempt in zip(reachable, sent, strict=True):
            delivery.attempt = attempt
        for delivery in due:
            if delivery.attempt is None and now - self._started >= GATHER_SECONDS:
                delivery.problem = NOT_CONNECTED

    def _report(self, deliveries: list[_Delivery], fate: str) -> None:
        """Say what has changed, so that a site that is gone for weeks takes one line."""
        for delivery in deliveries:
            if not delivery.answered:
                # The reason is a site's text: keep it to one line, without terminal controls.
                reason = "".join(c if c.isprintable() else " " for c in delivery.problem or "")[
                    :500
                ]
                if self._told.get(delivery.site) != (text := f"{delivery.site} {fate}: {reason}"):
                    self._told[delivery.site] = text
                    self._note(text)
            elif self._told.pop(delivery.site, None):
                self._note(f"{delivery.site} is back.")
