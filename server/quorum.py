"""A deployment's transport, which decides when enough sites have answered."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from frugalfed.protocol.messages import Done, Failure, Packet
from frugalfed.protocol.transport import (
    NOT_CONNECTED,
    MeetAgain,
    Read,
    Rejected,
    Resend,
    T,
    Transport,
    collecting,
)
from frugalfed.results.absences import Absences
from frugalfed.results.run_folder import RunFolder
from frugalfed.server.attempt import Attempt, Attempts
from frugalfed.server.directory import Connection, Directory
from frugalfed.server.watch import Watch

RETRY_SECONDS = (2.0, 60.0)  # doubling from the first to the second
GATHER_SECONDS = 30.0  # after a start, for sites to reconnect before they count as gone
DIRECTORY_SECONDS = 0.5
# Under masks, these need every site.
NEED_THE_ROSTER = ("count", "request", "pin", "train", "evaluate")
LAST_WORD_SECONDS = 0.5  # for a reply that a node sent just before it left
HELD_SECONDS = 2.0  # after which a delivery is a wait, in which there is time for glances
BUSY_SECONDS = 5.0  # for so long, a node that has a task is not glanced at
_LOST = Packet.of(Failure(reason=NOT_CONNECTED))


@dataclass
class _Delivery:
    site: str
    task: Packet
    seconds: float
    attempt: Attempt | None = None
    collect: Packet | None = None  # sent in place of the task, once the site is working on that
    sent_to: Connection | None = None
    lost_at: float | None = None
    answered: bool = False
    answer: Any = None  # until it has been handed on
    problem: str | None = None
    pause: float = 0
    retry_at: float = 0

    @property
    def keeps_node_busy(self) -> bool:
        return self.attempt is not None and not self.collect and self.attempt.age() < BUSY_SECONDS


class Quorum(Transport):
    """Waits until every site has answered or failed, and then until `quorum` have answered.

    Replies are pulled by their task's id, so a late one can never be taken for a later round's.
    `while_held` is called again and again while the run waits. It may raise, to end the wait.
    """

    members_change = True

    def __init__(
        self,
        attempts: Attempts,
        directory: Directory,
        folder: RunFolder,
        while_held: Callable[[], None],
    ) -> None:
        self._attempts = attempts
        self._directory = directory
        self._settings = folder.settings
        self._absences = Absences(folder)
        self._watch = Watch(attempts, folder)
        self._while_held = while_held
        self._has_news = False  # from a glance, since the last pause
        self._members: list[str] = []  # as of the latest delivery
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

    def pause(self, seconds: float, until: Callable[[], bool] = bool) -> None:
        ends_at = time.monotonic() + seconds
        connections = self._present()
        while True:
            self._while_held()
            self._has_news |= bool(self._watch.look(self._present()))
            has_changed = self._has_news or self._present() != connections
            if has_changed or until() or time.monotonic() >= ends_at:
                self._has_news = False
                return
            self._attempts.wait()

    def _deliver(
        self, tasks: Mapping[str, Packet], read: Read[T], have: int, insist: bool
    ) -> Iterator[tuple[str, T]]:
        seconds = self._settings.deadline_seconds
        deliveries = [_Delivery(site, task, seconds) for site, task in tasks.items()]
        queue = deque(deliveries)
        checked_at = -math.inf
        began_at = time.monotonic()
        if queue:
            self._watch.follow(queue[0].task)
        while queue:
            if time.monotonic() - checked_at >= DIRECTORY_SECONDS:
                checked_at = time.monotonic()
                members = self._members = self.members()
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
            if queue and (short or time.monotonic() - began_at >= HELD_SECONDS):
                self._wait_for(deliveries, short)
            if queue:
                self._attempts.wait()

    def _wait_for(self, deliveries: list[_Delivery], short: bool) -> None:
        if short or deliveries[0].task.kind != "finish":  # sites that are there must get that one
            self._while_held()
        busy = [each.site for each in deliveries if each.keeps_node_busy]
        changed = self._watch.look(self._present(), busy)
        self._has_news |= bool(changed)
        for delivery in deliveries:
            if delivery.site in changed:  # as by an approval
                delivery.retry_at = 0

    def _collect(self, delivery: _Delivery, read: Read[T]) -> None:
        if delivery.attempt is None or (reply := self._outcome(delivery)) is None:
            return
        delivery.attempt = delivery.lost_at = None
        if reply != _LOST:  # else the site may still have the work, and its ticket holds
            self._watch.heard(delivery.site, delivery.task, reply)
            delivery.collect = collecting(reply)
            if delivery.collect is not None and delivery.task.kind != "finish":
                delivery.problem = None
                self._absences.back(delivery.site)
                return
            if delivery.collect is not None:  # it will finish once its other work is done
                reply = Packet.of(Done())
        try:
            delivery.answer = read(delivery.site, delivery.task, reply)
            delivery.answered, delivery.problem = True, None
            self._absences.back(delivery.site)
        except Resend as again:
            delivery.task, delivery.problem = again.task, None
        except Rejected as reason:
            if reason.late:
                delivery.seconds *= 2  # or a site that is merely slow would be awaited for ever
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
        return _LOST

    def _present(self) -> dict[str, Connection]:
        return {site: each for site, each in self._online().items() if site in self._members}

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
        tasks = [(each.collect or each.task, node, each.seconds) for each, node in due]
        sent = self._attempts.start(tasks)
        for (delivery, _), attempt in zip(due, sent, strict=True):
            delivery.attempt = attempt
