"""One task on its way to a node and back, with a deadline."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

from flwr.app import Error, Message
from flwr.serverapp import Grid

from frugalfed.strategies.federation import as_from

POLL_SECONDS = 0.1
LATE_SECONDS = 60  # for which a late reply is still pulled, so that the SuperLink lets go of it
TIMED_OUT, NOT_CONNECTED = 4, 5  # Flower's own codes


class Attempt:
    """Pulls in a thread of its own, since a half-uploaded reply blocks a pull for minutes."""

    def __init__(self, grid: Grid, task: Message, sent_id: str | None, seconds: float) -> None:
        self._task, self._seconds, self._sent_at = task, seconds, time.monotonic()
        self._pulled: Future[Message] = Future()
        if sent_id:
            threading.Thread(target=self._pull, args=(grid, sent_id), daemon=True).start()
        else:
            self._pulled.set_result(Message(Error(NOT_CONNECTED), reply_to=task))

    @classmethod
    def start(cls, grid: Grid, tasks: Sequence[tuple[Message, int, float]]) -> list["Attempt"]:
        """Send each (task, node, seconds). Together, so that the weights are uploaded once."""
        copies = [
            Message(task.content, node, task.metadata.message_type, ttl=seconds)
            for task, node, seconds in tasks
        ]
        ids = list(grid.push_messages(copies)) if copies else []
        return [
            cls(grid, task, sent_id, seconds)
            for (task, _, seconds), sent_id in zip(tasks, ids, strict=True)
        ]

    def age(self) -> float:
        return time.monotonic() - self._sent_at

    def overdue(self) -> bool:
        return self.age() > self._seconds

    def reply(self) -> Message | None:
        """The reply; an error reply once the deadline has passed; else None."""
        if self._pulled.done():
            return as_from(self._task, self._pulled.result())
        return Message(Error(TIMED_OUT), reply_to=self._task) if self.overdue() else None

    def _pull(self, grid: Grid, sent_id: str) -> None:
        try:
            while self.age() < self._seconds + LATE_SECONDS:
                if replies := list(grid.pull_messages([sent_id])):
                    self._pulled.set_result(replies[0])
                    return
                time.sleep(POLL_SECONDS)
        except Exception as error:  # the SuperLink is gone; whoever waits for the reply is told
            self._pulled.set_exception(error)
