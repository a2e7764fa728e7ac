"""Carries packets between a site's node and its resident worker, on a Unix socket.

A packet is a JSON frame, then a frame of bytes per array. Nothing is pickled.
"""

import json
import logging
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from queue import Empty, SimpleQueue

from flwr.app import Array, ArrayRecord

from frugalfed.client.jobs import OVERDUE, Jobs
from frugalfed.core.errors import InputError
from frugalfed.core.files import locked
from frugalfed.protocol.messages import Failure, Packet

log = logging.getLogger(__name__)

FAIR_SECONDS = 5  # a task that came with less time than this says nothing about the worker
PATIENCE_SECONDS = 2.0  # for so long, the node takes no other message


def hung_mark(socket: Path) -> Path:
    """A file that asks the worker's supervisor to restart it."""
    return socket.with_name(f"{socket.name}.hung")


def ask(
    socket: Path,
    packet: Packet,
    seconds: float,
    starting: float = 0,
    patience: float = PATIENCE_SECONDS,
) -> Packet:
    """A task that takes longer than `patience` goes on, and its reply is `Working`."""
    replies: SimpleQueue[Packet] = SimpleQueue()

    def call() -> None:
        try:
            with _connect(socket, min(starting, seconds - FAIR_SECONDS)) as connection:
                connection.send_bytes(json.dumps([seconds, patience]).encode())
                _send(connection, packet)
                replies.put(_receive(connection))
        except (OSError, EOFError):
            reason = "Its worker is not running. `frugalfed site start` keeps it running."
            replies.put(Packet.of(Failure(reason=reason)))

    # In a thread, since even connecting and sending block on a frozen worker.
    threading.Thread(target=call, daemon=True).start()
    try:
        return replies.get(timeout=max(0, seconds))
    except Empty:
        if seconds >= FAIR_SECONDS:
            hung_mark(socket).touch()
        return Packet.of(OVERDUE)


def _connect(socket: Path, patience: float) -> Connection:
    give_up_at = time.monotonic() + patience
    while True:
        try:
            return Client(str(socket), "AF_UNIX")
        except (FileNotFoundError, ConnectionRefusedError):
            if time.monotonic() >= give_up_at:
                raise
        time.sleep(0.05)


def serve(
    socket: Path, answer: Callable[[Packet], Packet], work_ahead: Callable[[], bool] = bool
) -> None:
    """Do one task at a time until the process is stopped. Glances are answered meanwhile."""
    socket.parent.mkdir(parents=True, exist_ok=True)
    taken = f"A worker already serves {socket}. Stop it, or use another path."
    with locked(socket.with_name(f"{socket.name}.lock"), taken):
        if socket.is_socket():  # left by a worker that was killed
            socket.unlink()
        try:
            listener = Listener(str(socket), "AF_UNIX")
        except OSError as error:
            raise InputError(
                f"Cannot listen on {socket} ({error}). Use a short, unused path."
            ) from None
        with listener:
            socket.chmod(0o600)
            jobs = Jobs(answer, on_overdue=hung_mark(socket).touch)
            threading.Thread(target=_listen, args=(listener, jobs), daemon=True).start()
            log.info("The worker is ready.")
            jobs.work(work_ahead)


def _listen(listener: Listener, jobs: Jobs) -> None:
    while True:
        try:
            connection = listener.accept()
        except OSError:  # closed, as the process ends
            return
        with connection:
            try:
                seconds, patience = json.loads(connection.recv_bytes())
                _send(connection, jobs.take(_receive(connection), seconds, patience))
            except Exception as error:  # whatever a message holds, the next one is heard
                log.warning("A task was not answered: %r", error)


def _send(connection: Connection, packet: Packet) -> None:
    arrays = dict(packet.arrays or {})
    shapes = [[name, array.dtype, array.shape, array.stype] for name, array in arrays.items()]
    connection.send_bytes(json.dumps([packet.header, shapes]).encode())
    for array in arrays.values():
        connection.send_bytes(array.data)


def _receive(connection: Connection) -> Packet:
    header, shapes = json.loads(connection.recv_bytes())
    arrays = {
        name: Array(dtype, tuple(shape), stype, connection.recv_bytes())
        for name, dtype, shape, stype in shapes
    }
    return Packet(header, ArrayRecord(arrays) if arrays else None)
