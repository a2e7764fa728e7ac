"""A deployment's transport, which decides when enough sites have answered."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from frugalfed.core.settings import Settings
from frugalfed.protocol.messages import Failure, Packet
from frugalfed.protocol.transport import (
    NOT_CONNECTED,
    MeetAgain,
    Read,
    Rejected,
    Resend,
    T,
    Transport,
)
from frugalfed.results.absences import Absences
from frugalfed.server.attempt import Attempt, Attempts
from frugalfed.server.directory import Connection, Directory

RETRY_SECONDS = (2.0, 60.0)  # doubling from the first to the second
GATHER_SECONDS = 30.0  # after a start, for sites to reconnect before they count as gone
DIRECTORY_SECONDS = 0.5
# Under masks, these need every site.
NEED_THE_ROSTER = ("count", "request", "pin", "train", "evaluate")
LAST_WORD_SECONDS = 0.5  # for a reply that a node sent just before it left


@dataclass
class _Delivery:
    site: str
    task: Packet
    seconds: float
    attempt: Attempt | None = None
    sent_to: Connection | None = None
    lost_at: float | None = None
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
        self, attempts: Attempts, directory: Directory, settings: Settings, absences: Absences
    ) -> None:
        self._attempts, self._directory = attempts, directory
        self._settings, self._absences = settings, absences
        self._started, self._looked_at = time.monotonic(), -math.inf
        self._connections: dict[str, Connection] = {}

    def members(self) -> list[str]:
        return self._directory.members()

    def connected(self) -> list[str]:
        self._attempts.wait()  # without keys, a node is known only once it has said hello
        return [site for site in self.members() if site in self._online()]

    def deliver(
        self, tasks: Mapping[str, Packet], read: Read[T], have: int = 0
    ) -> Iterator[tuple[str, T]]:
        return self._deliver(tasks, read, have, insist=True)

    def poll(self, tasks: Mapping[str, Packet], read: Read[T]) -> Iterator[tuple[str, T]]:
        return self._deliver(tasks, read, 0, insist=False)

    def _deliver(
        self, tasks: Mapping[str, Packet], read: Read[T], have: int, insist: bool
    ) -> Iterator[tuple[str, T]]:
        seconds = self._settings.deadline_seconds
        deliveries = [_Delivery(site, task, seconds) for site, task in tasks.items()]
        queue = deque(deliveries)
        members: list[str] = []
        checked_at = -math.inf
        while queue:
            if time.monotonic() - checked_at >= DIRECTORY_SECONDS:
                checked_at = time.monotonic()
                members = self.members()
                self._absences.keep_only(members)
                for gone in [each for each in queue if each.site not in members]:
                    if self._settings.secure and gone.task.kind in NEED_THE_ROSTER:
                        raise MeetAgain
                    queue.remove(gone)
                    deliveries.remove(gone)
            quorum = min(self._settings.quorum or len(members), len(members))
            needed = min(quorum - have, len(deliveries))
            for delivery in queue:
                self._collect(delivery, read)
            failed = [each for each in deliveries if each.problem]
            enough = sum(each.answered for each in deliveries) >= needed
            short = len(deliveries) - len(failed) < needed
            if short:
                for each in failed:
                    self._absences.missed(each.site, str(each.problem), needed)
            unanswered = [each for each in queue if not each.answered]
            self._send([each for each in unanswered if (short and insist) or not each.problem])
            # The order of adding decides the rounding. A site that failed keeps its place in it
            # for as long as the quorum may need it.
            given_up = enough or (short and not insist)
            while queue and (queue[0].answered or (given_up and queue[0].problem)):
                if (first := queue.popleft()).answered:
                    yield first.site, first.answer
                    first.answer = None
                elif enough:
                    self._absences.missed(first.site, str(first.problem))
            if queue:
                self._attempts.wait()

    def _collect(self, delivery: _Delivery, read: Read[T]) -> None:
        if delivery.attempt is None or (reply := self._outcome(delivery)) is None:
            return
        if delivery.attempt.overdue():
            delivery.seconds *= 2  # or a site that is merely slow would be awaited for ever
        delivery.attempt = delivery.lost_at = None
        try:
            delivery.answer = read(delivery.site, delivery.task, reply)
            delivery.answered, delivery.problem = True, None
            self._absences.back(delivery.site)
        except Resend as again:
            delivery.task, delivery.problem = again.task, None
        except Rejected as reason:
            delivery.problem = str(reason)
            delivery.pause = min(max(2 * delivery.pause, RETRY_SECONDS[0]), RETRY_SECONDS[1])
            delivery.retry_at = time.monotonic() + delivery.pause

    def _outcome(self, delivery: _Delivery) -> Packet | None:
        """A node that has left or has connected anew has lost its task, which Flower may miss."""
        assert delivery.attempt is not None
        if (reply := delivery.attempt.reply()) is not None:
            return reply
        if self._online().get(delivery.site) == delivery.sent_to:
            return None
        delivery.lost_at = delivery.lost_at or time.monotonic()
        if time.monotonic() - delivery.lost_at < LAST_WORD_SECONDS:
            return None
        return Packet.of(Failure(reason=NOT_CONNECTED))

    def _online(self) -> dict[str, Connection]:
        if time.monotonic() - self._looked_at >= DIRECTORY_SECONDS:
            self._connections, self._looked_at = self._directory.online(), time.monotonic()
        return self._connections

    def _send(self, deliveries: list[_Delivery]) -> None:
        now, due = time.monotonic(), []
        for delivery in (each for each in deliveries if each.attempt is None):
            if (connection := self._online().get(delivery.site)) is None:
                if now - self._started >= GATHER_SECONDS:
                    delivery.problem = NOT_CONNECTED
            elif connection != delivery.sent_to or delivery.retry_at <= now:
                delivery.sent_to = connection
                due.append((delivery, connection.node))
        sent = self._attempts.start([(each.task, node, each.seconds) for each, node in due])
        for (delivery, _), attempt in zip(due, sent, strict=True):
            delivery.attempt = attempt
