"""`site node`: stays connected to the server, and carries its tasks to the worker and back."""

import json
import logging
import secrets
import socketserver
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec

from frugalfed.client.app import ask_worker
from frugalfed.client.jobs import KEEP_SECONDS
from frugalfed.core.errors import InputError
from frugalfed.core.files import locked, write_bytes
from frugalfed.deploy import certificates
from frugalfed.deploy.bundles import read_site_bundle
from frugalfed.flower.fleet import (
    HEARTBEAT_SECONDS,
    LEAVE_SECONDS,
    Disconnected,
    Fleet,
    RunEnded,
    Task,
)
from frugalfed.protocol.inline import inlined
from frugalfed.protocol.messages import Packet

log = logging.getLogger(__name__)

# A pause between polls is a tenth of the time since the last news, within these bounds.
POLL_SECONDS, POLL_SHARE = (0.01, 1.0), 0.1
RETRY_SECONDS = 1.0
# Failures in a row for one reason. A few mean nothing: a server that is starting knows no key yet.
TELL_AFTER, SLOW_AFTER = 4, 30
AWAY_SECONDS = 0.5  # offline for long enough that a ServerApp misses the task that was lost
WORKER_START_SECONDS = 30
ROUTINE_KEPT = 32  # tasks with their replies, by which a repeat is known


class Trace:
    """What a node leaves on disk, so that after a crash it need not wait to be found dead."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.node_id: int | None = None
        self.secret = 1 + secrets.randbits(256)  # its key, in a federation that gives out none
        if path is not None:
            with suppress(OSError, ValueError, TypeError):
                self.node_id, self.secret = json.loads(path.read_bytes())

    def keep(self, node_id: int | None) -> None:
        self.node_id = node_id
        if self._path is not None:
            with suppress(OSError):  # on a full disk, a restart only takes longer
                write_bytes(self._path, json.dumps([node_id, self.secret]).encode(), private=True)


class Node:
    def __init__(self, folder: Path, socket: Path, trace: Trace, port: int | None) -> None:
        self._folder, self._bundle = folder, read_site_bundle(folder)
        self._socket, self._trace, self._port = socket, trace, port
        if self._bundle.insecure:
            self._key = ec.derive_private_key(trace.secret, ec.SECP384R1())
        else:
            certificates.check(folder / "ca.crt")
            self._key = certificates.read_site_key(folder / "site.key")
        self._started = time.monotonic()
        self._problem, self._told, self._repeats = "", "", 0
        self._unsent: dict[str, tuple[float, Packet]] = {}  # by task: when it was made, and what
        self._routine: deque[tuple[str, str]] = deque(maxlen=ROUTINE_KEPT)

    def run(self) -> None:
        """Until interrupted. Most obstacles pass by themselves, so it explains and tries again."""
        while True:
            try:
                with Fleet(self._folder, self._bundle, self._key) as fleet:
                    self._connection(fleet)
            except Disconnected as problem:
                self._tell(str(problem))
            time.sleep(RETRY_SECONDS * (1 if self._repeats < SLOW_AFTER else 3))

    def _tell(self, problem: str) -> None:
        self._repeats = 1 + self._repeats * (problem == self._problem)
        self._problem = problem
        if self._repeats == TELL_AFTER and problem != self._told:
            self._told = problem
            log.error("%s Trying again until it works.", problem)

    def _connection(self, fleet: Fleet) -> None:
        # Going offline also tells the server to send again whatever task was under way.
        if self._trace.node_id is not None:
            if fleet.leave(self._trace.node_id):
                time.sleep(AWAY_SECONDS)
            self._trace.keep(None)
        self._trace.keep(node_id := fleet.join())
        log.info("Connected to %s as %s.", self._bundle.address, self._bundle.site)
        self._problem, self._told, self._repeats = "", "", 0
        try:
            with _beating(fleet), _listening(self._port):
                self._serve(fleet)
        except Disconnected:
            log.warning("The connection ended; connecting again.")
            raise
        except (KeyboardInterrupt, InputError):
            with suppress(Disconnected):
                fleet.leave(node_id, LEAVE_SECONDS)
                self._trace.keep(None)
            raise

    def _serve(self, fleet: Fleet) -> None:
        shortest, longest = POLL_SECONDS
        busy_at = time.monotonic()
        while True:
            with suppress(RunEnded):
                if (task := fleet.receive()) is not None and self._answer(fleet, task):
                    busy_at = time.monotonic()
            time.sleep(min(max(POLL_SHARE * (time.monotonic() - busy_at), shortest), longest))

    def _answer(self, fleet: Fleet, task: Task) -> bool:
        """Return whether more is likely to follow, which it is not after a glance with no news.

        Sums that did not arrive are kept for the same task's return, which saves their work.
        """
        now = time.monotonic()
        self._unsent = {k: kept for k, kept in self._unsent.items() if now - kept[0] < KEEP_SECONDS}
        if task.content_id in self._unsent:
            reply = self._unsent[task.content_id][1]
        else:
            starting = self._started + WORKER_START_SECONDS - now
            reply = ask_worker(self._socket, task.message, starting)
            if reply.arrays:
                self._unsent[task.content_id] = time.monotonic(), reply
        if fleet.send(inlined(reply.to_record()), task):
            self._unsent.pop(task.content_id, None)
        if reply.kind != "status":
            return True
        is_news = (task.content_id, reply.header) not in self._routine
        self._routine.append((task.content_id, reply.header))
        return is_news


def keep_node(folder: Path, socket: Path, port: int | None, trace: Path | None = None) -> None:
    trace = trace or socket.with_name(f"{socket.name}.node")
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(trace.with_name(f"{trace.name}.lock"), "taken"))
        except (InputError, OSError):  # the id in it is that of a node which still runs
            trace = None
        Node(folder, socket.absolute(), Trace(trace), port).run()


@contextmanager
def _beating(fleet: Fleet) -> Iterator[None]:
    over = threading.Event()

    def beat() -> None:
        while not over.wait(HEARTBEAT_SECONDS / 2):
            # The polling meets the same fault, and acts on it. A closed channel is a ValueError.
            with suppress(Disconnected, ValueError):
                fleet.beat()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        over.set()


class _Health(socketserver.TCPServer):
    allow_reuse_address = True


@contextmanager
def _listening(port: int | None) -> Iterator[None]:
    """Accept connections and say nothing, which tells a health check that the node is online."""
    with ExitStack() as stack:
        if port is not None:
            try:
                health = _Health(("127.0.0.1", port), socketserver.BaseRequestHandler)
            except (OSError, OverflowError) as error:
                raise InputError(f"--port {port} is of no use ({error}). Give another.") from None
            stack.enter_context(health)
            threading.Thread(target=health.serve_forever, daemon=True).start()
            stack.callback(health.shutdown)
        yield
