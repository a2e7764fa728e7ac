"""A site's one connection to a SuperLink's Fleet API.

Flower's own connection manager is not used, since it sets no deadlines and swallows errors.
Nothing here asks for a run's app, so no code of the server's ever reaches a site.
"""

import itertools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import grpc
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message, RecordDict
from flwr.app.message import remove_content_from_message
from flwr.client.grpc_rere_client.node_auth_client_interceptor import NodeAuthClientInterceptor
from flwr.common.serde import message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.fleet_pb2_grpc import FleetStub
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable import inflatable_object as objects
from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
from flwr.supercore.inflatable import inflatable_utils as transfers
from flwr.supercore.primitives.asymmetric import public_key_to_bytes

from frugalfed.protocol.membership import SiteBundle

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 10  # the least that Flower takes. After twice this, it calls a node offline
CALL_SECONDS, LEAVE_SECONDS = 15, 3
TRANSFER_SECONDS = 170  # for each part of up to 5 MB. Flower drops an upload that rests for 180
RETRY_SECONDS, TELL_AFTER = 0.5, 8  # tries of one call
_PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_OPTIONS = [
    ("grpc.max_receive_message_length", 2**26),
    ("grpc.use_local_subchannel_pool", 1),  # or a new connection would replay the last failure
    ("grpc.max_reconnect_backoff_ms", 2000),
]
_CLOCK = "Set this machine's clock, for example with `timedatectl set-ntp true`."
_NO_GRPC = (
    "{address} answers, but not in gRPC. Either it is a SuperLink of Flower 1.40 or later, and "
    "frugalfed needs 1.39, or a web server has that port."
)
# What gRPC says, and what that means. The first that fits is taken.
_CAUSES = (
    ("invalid node id", "The server has restarted."),
    (
        "invalid timestamp",
        f"The clocks differ: the server takes at most 5 seconds fast or 5 minutes slow. {_CLOCK}",
    ),
    ("not yet valid", f"The server's certificate seems to come from the future. {_CLOCK}"),
    (
        "has expired",
        "The server's certificate has expired. If this machine's date is right, ask the operator "
        "to run `frugalfed federation renew`.",
    ),
    (
        "certificate_verify_failed",
        "The server's certificate is not signed by this bundle's ca.crt. The bundle is another "
        "federation's, or a proxy inspects TLS and must exempt {address}.",
    ),
    (
        "verification",
        "The server's certificate is not for {address}. Restore `host` in bundle.yaml.",
    ),
    ("alpn", _NO_GRPC),
    ("http1.x", _NO_GRPC),
    ("failed parsing http/2", _NO_GRPC),
    (
        "",
        "Cannot reach {address}. Check that the server runs, and that this machine may open "
        "outgoing connections to that port; behind an HTTP proxy, set https_proxy. ({detail})",
    ),
)


class Disconnected(Exception):
    """This connection is of no more use. The text says why, for the site's administrator."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.detail = detail.lower()


class RunEnded(Exception):
    """Nobody waits for the task in hand any more."""


@dataclass(frozen=True)
class Task:
    message: Message
    content_id: str  # a hash, which is the same if the task is sent again


class Fleet:
    def __init__(self, folder: Path, bundle: SiteBundle, key: ec.EllipticCurvePrivateKey) -> None:
        self._bundle, self._public = bundle, public_key_to_bytes(key.public_key())
        if bundle.insecure:
            self._channel = grpc.insecure_channel(bundle.address, _OPTIONS)
        else:
            trust = grpc.ssl_channel_credentials((folder / "ca.crt").read_bytes())
            self._channel = grpc.secure_channel(bundle.address, trust, _OPTIONS)
        signer = NodeAuthClientInterceptor(key, key.public_key())
        self._stub = FleetStub(grpc.intercept_channel(self._channel, signer))
        self._node = Node()
        self._repeated = False  # a call, for the task in hand

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def join(self) -> int:
        """Go online, and return this node's id."""
        try:
            if self._bundle.insecure:
                register = fleet.RegisterNodeFleetRequest(public_key=self._public)
                self._succeeds("RegisterNode", register, "already in use")
            hello = fleet.ActivateNodeRequest(
                public_key=self._public, heartbeat_interval=HEARTBEAT_SECONDS
            )
            self._node = Node(node_id=self._call("ActivateNode", hello).node_id)
        except Disconnected as error:
            if "failed to activate" in error.detail:
                raise Disconnected(self._refusal()) from None
            raise
        return self._node.node_id

    def leave(self, node_id: int, seconds: float = CALL_SECONDS) -> bool:
        """Take that id of this key offline, and return whether it was online."""
        request = fleet.DeactivateNodeRequest(node_id=node_id)
        return self._succeeds(
            "DeactivateNode", request, "failed to deactivate", "invalid node id", seconds=seconds
        )

    def beat(self) -> None:
        request = SendNodeHeartbeatRequest(node=self._node, heartbeat_interval=HEARTBEAT_SECONDS)
        self._call("SendNodeHeartbeat", request)

    def receive(self) -> Task | None:
        # Never repeated: a task is handed out once, so the server must learn that it may be lost.
        found = self._call("PullMessages", fleet.PullMessagesRequest(node=self._node))
        if not found.messages_list:
            return None
        tree, run = found.message_object_trees[0], found.messages_list[0].metadata.run_id
        pull, confirm = (partial(self._insist, f) for f in ("PullObject", "ConfirmMessageReceived"))
        try:
            message = transfers.pull_and_inflate_object_from_tree(
                tree,
                calls.make_pull_object_fn_protobuf(pull, self._node, run),
                calls.make_confirm_message_received_fn_protobuf(confirm, self._node, run),
                return_type=Message,
                # A task is announced before it is uploaded, and Flower would sleep 1, 2, 4... s.
                initial_backoff=0.01,
                backoff_cap=0.1,
                max_tries_per_object=None,
            )
        except transfers.ObjectPullError:
            raise RunEnded from None
        message.metadata.__dict__["_message_id"] = tree.object_id
        return Task(message, ",".join(child.object_id for child in tree.children))

    def send(self, content: RecordDict, task: Task) -> bool:
        """Reply, and return whether the server still wanted that."""
        reply, self._repeated = Message(content, reply_to=task.message), False
        with objects.no_object_id_recompute():
            reply.metadata.__dict__["_message_id"] = reply.object_id
            request = fleet.PushMessagesRequest(
                node=self._node,
                messages_list=[message_to_proto(remove_content_from_message(reply))],
                message_object_trees=[objects.get_object_tree(reply)],
            )
            wanted = self._insist("PushMessages", request)
            if not wanted.objects_to_push and self._repeated:
                raise Disconnected("The connection broke while a reply was on its way.")
            stored: list[bool] = []

            def push(object_id: str, data: bytes) -> None:
                part = PushObjectRequest(
                    node=self._node,
                    run_id=reply.metadata.run_id,
                    session_id=wanted.session_id,
                    object_id=object_id,
                    object_content=data,
                )
                stored.append(self._insist("PushObject", part).stored)

            parts = objects.get_all_nested_objects(reply)
            transfers.push_objects(parts, push, object_ids_to_push=set(wanted.objects_to_push))
        return bool(stored) and all(stored)

    def _refusal(self) -> str:
        # Flower gives one answer for both causes. But it looks up the key before it checks the
        # rest of a request, so a request that cannot succeed tells them apart and changes nothing.
        try:
            self._call("ActivateNode", fleet.ActivateNodeRequest(public_key=self._public))
        except Disconnected as error:
            if "failed to activate" in error.detail:
                return (
                    f"The server does not know the key of {self._bundle.site}: it was revoked, or "
                    "never added. Ask the operator for a new bundle."
                )
            if "heartbeat" not in error.detail:
                raise
        return (
            f"The server still has {self._bundle.site} as connected. After a crash that passes "
            "within a minute; otherwise another machine is using this bundle."
        )

    def _succeeds(
        self, name: str, request: Any, *unless: str, seconds: float = CALL_SECONDS
    ) -> bool:
        try:
            self._call(name, request, seconds)
        except Disconnected as error:
            if not any(sign in error.detail for sign in unless):
                raise
            return False
        return True

    def _insist(self, name: str, request: Any) -> Any:
        """Make a call that does no harm twice, and outlast a short cut of the link."""
        give_up_at = time.monotonic() + TRANSFER_SECONDS
        tries = itertools.count(1)
        while True:
            try:
                return self._call(name, request, TRANSFER_SECONDS)
            except Disconnected as error:
                cause = error.__cause__
                passing = isinstance(cause, grpc.RpcError) and cause.code() in _PASSING
                if not passing or time.monotonic() > give_up_at:
                    raise
                if next(tries) == TELL_AFTER:
                    log.warning("A transfer is held up. %s", error)
            self._repeated = True
            time.sleep(RETRY_SECONDS)

    def _call(self, name: str, request: Any, seconds: float = CALL_SECONDS) -> Any:
        method: Callable[..., Any] = getattr(self._stub, name)
        try:
            return method(request, timeout=seconds)
        except grpc.RpcError as error:
            detail = str(error.details())
            if "run status" in detail:
                raise RunEnded from None
            cause = next(cause for sign, cause in _CAUSES if sign in detail.lower())
            reason = cause.format(address=self._bundle.address, detail=detail.rpartition(": ")[2])
            raise Disconnected(reason, detail) from error
