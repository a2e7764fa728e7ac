"""A child process that runs the ClientApp for some of the simulated sites.

It is a plain subprocess, not `multiprocessing`'s, which would run the user's script again.
"""

import logging
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection

import cloudpickle
from flwr.app import Context, Message, RecordDict

from frugalfed.client.app import client_app
from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.flower.grid import SERVER_NODE
from frugalfed.nn import device
from frugalfed.simulation.sites import SITE_KEY, SimulatedSites

FIRST_NODE = SERVER_NODE + 1


def responder(sites: SimulatedSites) -> Callable[[Message], Message]:
    app = client_app(sites)

    def respond(message: Message) -> Message:
        node = message.metadata.dst_node_id
        context = Context(1, node, {SITE_KEY: node - FIRST_NODE}, RecordDict(), {})
        return app(message, context)

    return respond


class SiteProcess:
    """Takes one message at a time. It ends when its parent does, since its socket then closes."""

    def __init__(self, sites: SimulatedSites, threads: int) -> None:
        self._greeting: bytes | None = _packed(sites)
        ours, theirs = socket.socketpair()
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(path or "." for path in sys.path),
            "OMP_NUM_THREADS": str(threads),
            "TTY_COMPATIBLE": "0",  # lines of progress, since several bars would share one line
        }
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=environment,
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the parent, which then ends this one
            )
        self.connection = Connection(ours.detach())

    def send(self, message: Message) -> None:
        try:
            if self._greeting is not None:
                self.connection.send_bytes(self._greeting)
                self._greeting = None
            self.connection.send(message)
        except OSError:
            raise self._died() from None

    def receive(self) -> Message:
        try:
            reply: Message = self.connection.recv()
        except (EOFError, OSError):
            raise self._died() from None
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.connection.close()

    def _died(self) -> FrugalfedError:
        return FrugalfedError(
            f"A worker process ended with status {self._process.wait()}. "
            "If memory ran out, lower engine.workers."
        )


def _packed(sites: SimulatedSites) -> bytes:
    try:
        return bytes(cloudpickle.dumps(sites))
    except Exception as error:
        raise InputError(
            f"The model or query cannot be sent to another process ({error}). Add engine.workers=1."
        ) from None


def _serve(connection: Connection) -> None:
    try:
        respond = responder(connection.recv())
        while True:
            connection.send(respond(connection.recv()))
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    device.log.setLevel(logging.ERROR)  # the parent has said why a GPU was passed over
    _serve(Connection(int(sys.argv[1])))
