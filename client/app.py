"""The thin ClientApp.

A stock SuperNode starts a new process for every message, so this imports no torch and holds no
data: it hands each message to the site's resident worker, as `frugalfed site node` does.
"""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from frugalfed.client import relay
from frugalfed.protocol.messages import Failure, Packet

SOCKET_KEY = "worker"
RETURN_SECONDS = 2  # for a reply to reach the server before its task expires
SUPERNODE_PATIENCE_SECONDS = 60  # since each further message costs it some seconds


def client_app(answer: Callable[[Packet, Context], Packet]) -> ClientApp:
    """For simulation, where the worker is in the ClientApp's own process."""
    return _app(lambda message, context: answer(Packet.from_record(message.content), context))


def _app(answer: Callable[[Message, Context], Packet]) -> ClientApp:
    def handle(message: Message, context: Context) -> Message:
        return Message(answer(message, context).to_record(), reply_to=message)

    built = ClientApp()
    for register in (built.query, built.train, built.evaluate):
        register()(handle)
    return built


def ask_worker(
    socket: Path, message: Message, starting: float = 0, patience: float = relay.PATIENCE_SECONDS
) -> Packet:
    """`starting` is for how many more seconds a worker that is not there may still be starting."""
    seconds = message.metadata.created_at + message.metadata.ttl - time.time() - RETURN_SECONDS
    try:
        task = Packet.from_record(message.content)
    except (KeyError, ValueError):
        reason = "It answers tasks of frugalfed only, and runs no app that a server sends."
        return Packet.of(Failure(reason=reason, bad_input=True))
    return relay.ask(socket, task, seconds, starting, patience)


def _for_supernode(message: Message, context: Context) -> Packet:
    if SOCKET_KEY not in context.node_config:
        reason = f"Its SuperNode names no worker. Add --node-config '{SOCKET_KEY}=\"SOCKET\"'."
        return Packet.of(Failure(reason=reason, bad_input=True))
    try:
        socket = Path(str(context.node_config[SOCKET_KEY]))
        return ask_worker(socket, message, patience=SUPERNODE_PATIENCE_SECONDS)
    except Exception as error:  # Flower would send its text, paths and all, to the server
        logging.getLogger(__name__).exception("A task could not be handed to the worker.")
        return Packet.of(Failure(reason=f"Its ClientApp raised {type(error).__name__}."))


app = _app(_for_supernode)
