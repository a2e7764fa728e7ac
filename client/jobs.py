"""A resident worker's tasks. One thread does them in turn, and another says how they stand.

So no message waits long for its reply, however long its task takes, and the node stays free for
other runs and for glances.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from frugalfed.core.parallel import last_advance
from frugalfed.protocol.messages import Collect, Failure, Packet, Working

log = logging.getLogger(__name__)

KEEP_SECONDS = 600  # a reply that nobody has collected; later the site may have changed its mind
LULL_SECONDS = 2.0  # longer than between the tasks of a cycle
OVERDUE = Failure(reason="Its worker did not answer by the deadline.", late=True)
LOST = Failure(reason="Its worker was restarted.")
UNANSWERED = Failure(reason="Its worker could not answer. The details are in that site's log.")


@dataclass(eq=False)
class _Job:
    task: Packet
    seconds: float  # that it may go without progress
    ticket: str = field(default_factory=lambda: uuid.uuid4().hex)
    ended: threading.Event = field(default_factory=threading.Event)
    reply: Packet | None = None
    changed_at: float = 0  # when it began, and then when it ended

    @property
    def is_stale(self) -> bool:
        return self.ended.is_set() and time.monotonic() - self.changed_at > KEEP_SECONDS


class Jobs:
    """`answer` must take a glance while it works on another task. `on_overdue` has it restarted."""

    def __init__(self, answer: Callable[[Packet], Packet], on_overdue: Callable[[], None]) -> None:
        self._answer = answer
        self._on_overdue = on_overdue
        self._queue: SimpleQueue[_Job] = SimpleQueue()
        self._latest: dict[str | None, _Job] = {}  # by run, until its reply is taken
        self._running: _Job | None = None

    def work(self, work_ahead: Callable[[], bool]) -> None:
        """Do the tasks in the order in which they came, until interrupted.

        In a lull, `work_ahead` is called until it returns False or a task has come.
        """
        pause = LULL_SECONDS
        while True:
            try:
                job = self._queue.get(timeout=pause)
            except Empty:
                pause = 0 if work_ahead() else LULL_SECONDS
                continue
            pause = LULL_SECONDS
            job.changed_at = time.monotonic()
            self._running = job
            job.reply = self._reply_to(job.task)
            self._running = None
            job.changed_at = time.monotonic()
            job.ended.set()

    def take(self, packet: Packet, seconds: float, patience: float) -> Packet:
        """The reply if it comes within `patience`, and else a ticket to collect it with."""
        if packet.kind == "glance":
            return self._reply_to(packet)
        self._latest = {run: job for run, job in self._latest.items() if not job.is_stale}
        is_new = packet.kind != "collect"
        if (job := self._job_for(packet, seconds) if is_new else self._collected(packet)) is None:
            return Packet.of(LOST)
        if job.ended.wait(min(patience, seconds / 2)):
            del self._latest[job.task.run_id]
            assert job.reply is not None
            return job.reply
        if self._is_overdue():
            self._on_overdue()
            return Packet.of(OVERDUE)
        return Packet.of(Working(ticket=job.ticket))

    def _collected(self, packet: Packet) -> _Job | None:
        ticket = Collect.model_validate_json(packet.header).ticket
        return next((job for job in self._latest.values() if job.ticket == ticket), None)

    def _job_for(self, task: Packet, seconds: float) -> _Job:
        """A server that has restarted sends its task again, and that is not done twice."""
        job = self._latest.get(task.run_id)
        if job is None or not job.task.is_same(task):
            job = self._latest[task.run_id] = _Job(task, seconds)
            self._queue.put(job)
        job.seconds = seconds
        return job

    def _is_overdue(self) -> bool:
        if (job := self._running) is None:
            return False
        return time.monotonic() - max(job.changed_at, last_advance()) > job.seconds

    def _reply_to(self, task: Packet) -> Packet:
        try:
            return self._answer(task)
        except (OSError, ValueError, TypeError) as error:
            log.warning("A task was not answered: %r", error)
            return Packet.of(UNANSWERED)
