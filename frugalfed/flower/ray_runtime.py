"""Flower's simulation runtime on Ray, as a grid that the calling thread can use."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from frugalfed.core.errors import FrugalfedError
from frugalfed.flower.grid import SimpleGrid


class _WatchedGrid(SimpleGrid):
    """Flower's grid, but waiting on it fails once the runtime behind it has ended."""

    def __init__(self, grid: "Future[Grid]", runtime: "Future[None]") -> None:
        self._grid, self._runtime = grid, runtime

    def get_node_ids(self) -> Iterable[int]:
        return self._alive().get_node_ids()

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        return self._alive().push_messages(messages)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return self._alive().pull_messages(message_ids)

    def _alive(self) -> Grid:
        either: list[Future[Any]] = [self._grid, self._runtime]
        wait(either, return_when=FIRST_COMPLETED)
        if self._runtime.done():
            cause = self._runtime.exception()
            while cause is not None and cause.__cause__ is not None:
                cause = cause.__cause__
            raise FrugalfedError(f"Ray stopped: {cause}")
        return self._grid.result()


@contextmanager
def lent_grid(app: ClientApp, nodes: int, backend: dict[str, Any]) -> Iterator[Grid]:
    """Run Flower's runtime in a thread, whose ServerApp only lends its grid to this one."""
    from flwr.simulation import run_simulation  # imports Ray, which reads its variables then

    lent: Future[Grid] = Future()
    returned = threading.Event()
    server_app = ServerApp()

    @server_app.main()
    def lend(grid: Grid, context: Context) -> None:
        lent.set_result(grid)
        returned.wait()

    with ThreadPoolExecutor(1) as thread:
        runtime = thread.submit(run_simulation, server_app, app, nodes, "ray", backend)
        try:
            yield _WatchedGrid(lent, runtime)
        finally:
            returned.set()
