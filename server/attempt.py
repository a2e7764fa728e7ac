"""Tasks on their way to nodes and back, each with a deadline."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from flwr.serverapp import Grid

from frugalfed.flower.replies import announced
from frugalfed.protocol.inline import inlined
from frugalfed.protocol.messages import Failure, Packet
from frugalfed.protocol.transport import LATE, NOT_CONNECTED, address

# A pause between polls is a share of the time since the last task went out, within these bounds.
POLL_SECONDS, POLL_SHARE = (0.01, 0.25), 0.05


class Attempt:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._sent_at = seconds, time.monotonic()
        self.outcome: Future[Packet] = Future()

    def age(self) -> float:
        return time.monotonic() - self._sent_at

    def overdue(self) -> bool:
        return self.age() > self._seconds

    def reply(self) -> Packet | None:
        """The reply; a failure once the deadline has passed; else None."""
        if self.outcome.done():
            return self.outcome.result()
        return Packet.of(Failure(reason=LATE, late=True)) if self.overdue() else None


class Attempts:
    """One poll asks after them all. Those that nobody waits for any more are among them, so that
    the SuperLink lets go of their replies."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._open: dict[str, Attempt] = {}
        self._arrived = threading.Event()
        self._sent_at = time.monotonic()

    def start(
        self, tasks: Sequence[tuple[Packet, int, float]], urgent: bool = True
    ) -> list[Attempt]:
        """Send each (task, node, seconds). Together, so that the weights are uploaded once.

        Only `urgent` ones make the polls quicker.
        """
        if not tasks:
            return []
        messages = [address(*each) for each in tasks]
        for message in messages:
            message.content = inlined(message.content)
        ids = list(self._grid.push_messages(messages))
        attempts = [Attempt(seconds) for _, _, seconds in tasks]
        if urgent:
            self._sent_at = time.monotonic()
        for sent_id, attempt in zip(ids, attempts, strict=True):
            if sent_id:
                self._open[sent_id] = attempt
            else:
                attempt.outcome.set_result(Packet.of(Failure(reason=NOT_CONNECTED)))
        return attempts

    def wait(self) -> None:
        """Until a reply is whole, or for a moment."""
        shortest, longest = POLL_SECONDS
        pause = min(max(POLL_SHARE * (time.monotonic() - self._sent_at), shortest), longest)
        if self._arrived.wait(pause):
            self._arrived.clear()
        if self._open:
            for sent_id, fetch in announced(self._grid, list(self._open)).items():
                # In a thread each, since a site that dies in mid-upload holds one for minutes.
                arguments = fetch, self._open.pop(sent_id)
                threading.Thread(target=self._take, args=arguments, daemon=True).start()

    def _take(self, fetch: Callable[[], Packet], attempt: Attempt) -> None:
        try:
            attempt.outcome.set_result(fetch())
        except Exception as error:  # the SuperLink is gone; whoever waits for the reply is told
            attempt.outcome.set_exception(error)
        self._arrived.set()
