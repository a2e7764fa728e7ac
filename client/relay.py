"""Carries packets between a SuperNode's ClientApp and the resident worker, on a Unix socket.

A packet is a JSON frame, then a frame of bytes per array. Nothing is pickled.
"""

import json
import logging
from collections.abc import Callable
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path

from filelock import FileLock, Timeout
from flwr.app import Array, ArrayRecord

from frugalfed.core.errors import InputError
from frugalfed.core.messages import Failure, Packet

log = logging.getLogger(__name__)


def ask(socket: str, packet: Packet) -> Packet:
    try:
        with Client(socket, "AF_UNIX") as connection:
            _send(connection, packet)
            return _receive(connection)
    except (OSError, EOFError):
        return Packet.of(
            Failure(reason="Its worker is not running. Start `frugalfed site worker`.")
        )


def serve(socket: Path, answer: Callable[[Packet], Packet]) -> None:
    """Answer one packet at a time until the process is stopped."""
    socket.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(f"{socket}.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"A worker already serves {socket}. Stop it, or use another path."
        ) from None
    with lock:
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
            log.info("Listening on %s", socket)
            while True:
                with listener.accept() as connection:
                    try:
                        _send(connection, answer(_receive(connection)))
                    except (OSError, EOFError, ValueError, TypeError):
                        log.warning("A connection ended early, or did not carry a task.")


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
