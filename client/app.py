"""The thin ClientApp.

A SuperNode starts a new process for every message, so this imports no torch and holds no data:
it hands each message to the site's resident worker.
"""

from collections.abc import Callable

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from frugalfed.client import relay
from frugalfed.core.messages import Failure, Packet

SOCKET_KEY = "worker"


def client_app(answer: Callable[[Packet, Context], Packet]) -> ClientApp:
    def handle(message: Message, context: Context) -> Message:
        reply = answer(Packet.from_record(message.content), context)
        return Message(reply.to_record(), reply_to=message)

    built = ClientApp()
    for register in (built.query, built.train, built.evaluate):
        register()(handle)
    return built


def ask_worker(packet: Packet, context: Context) -> Packet:
    if SOCKET_KEY not in context.node_config:
        fix = f"Start its SuperNode with --node-config '{SOCKET_KEY}=\"SOCKET\"'."
        return Packet.of(Failure(reason=f"It names no worker. {fix}", bad_input=True))
    return relay.ask(str(context.node_config[SOCKET_KEY]), packet)


app = client_app(ask_worker)
