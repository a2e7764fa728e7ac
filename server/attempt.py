"""One task on its way to a node and back, with a deadline."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

from flwr.serverapp import Grid

from frugalfed.protocol.messages import Failure, Packet
from frugalfed.protocol.transport import LATE, NOT_CONNECTED, address, packet_of

POLL_SECONDS = 0.1
LATE_SECONDS = 60  # for which a late reply is still pulled, so that the SuperLink lets go of it


class Attempt:
    """Pulls in a thread of its own, since a half-uploaded reply blocks a pull for minutes."""

    def __init__(self, grid: Grid, sent_id: str | None, seconds: float) -> None:
        self._seconds, self._sent_at = seconds, time.monotonic()
        self._pulled: Future[Packet] = Future()
        if sent_id:
            threading.Thread(target=self._pull, args=(grid, sent_id), daemon=True).start()
        else:
            self._pulled.set_result(Packet.of(Failure(reason=NOT_CONNECTED)))

    @classmethod
    def start(cls, grid: Grid, tasks: Sequence[tuple[Packet, int, float]]) -> list["Attempt"]:
        """Send each (task, node, seconds). Together, so that the weights are uploaded once."""
        ids = list(grid.push_messages([address(*each) for each in tasks])) if tasks else []
        return [cls(grid, sent_id, each[2]) for each, sent_id in zip(tasks, ids, strict=True)]

    def age(self) -> float:
        return time.monotonic() - self._sent_at

    def overdue(self) -> bool:
        return self.age() > self._seconds

    def reply(self) -> Packet | None:
        """The reply; a failure once the deadline has passed; else None."""
        if self._pulled.done():
            return self._pulled.result()
        return Packet.of(Failure(reason=LATE)) if self.overdue() else None

    def _pull(self, grid: Grid, sent_id: str) -> None:
        try:
            while self.age() < self._seconds + LATE_SECONDS:
                if replies := list(grid.pull_messages([sent_id])):
                    self._pulled.set_result(packet_of(replies[0]))
                    return
                time.sleep(POLL_SECONDS)
        except Exception as error:  # the SuperLink is gone; whoever waits for the reply is told
            self._pulled.set_exception(error)
