"""The ServerApp takes replies in two steps: first that they have begun, then the rest.

Flower's own `pull_messages` returns only when every reply that has been announced is whole. So it
sleeps for a second or more on one that is still being uploaded, and for minutes on one whose
site has died, while the others wait.
"""

from collections.abc import Callable, Collection
from functools import partial

from flwr.app import Message
from flwr.common.serde import message_from_proto
from flwr.proto.message_pb2 import ConfirmMessageReceivedRequest, ObjectTree
from flwr.proto.runtime_pb2 import PullAppMessagesRequest
from flwr.serverapp import Grid
from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
from flwr.supercore.inflatable import inflatable_utils as transfers
from flwr.superlink.grid.http_grid import HttpGrid

from frugalfed.protocol.messages import Failure, Packet
from frugalfed.protocol.transport import NOT_CONNECTED, packet_of


def announced(grid: Grid, sent_ids: Collection[str]) -> dict[str, Callable[[], Packet]]:
    """For each of those tasks whose reply has begun to arrive, a call that waits for the rest."""
    if not isinstance(grid, HttpGrid):
        replies = ((key, reply) for key in sent_ids for reply in grid.pull_messages([key]))
        return {key: partial(packet_of, reply) for key, reply in replies}
    found = grid._runtime_client.PullMessages(PullAppMessagesRequest(message_ids=sent_ids))
    fetches: dict[str, Callable[[], Packet]] = {}
    for head, tree in zip(found.messages_list, found.message_object_trees, strict=True):
        sent_id = head.metadata.reply_to_message_id
        if head.HasField("error"):
            _release(grid, sent_id)  # its node may never have taken the task
            _release(grid, tree.object_id)
            fetches[sent_id] = partial(packet_of, message_from_proto(head))
        else:
            fetches[sent_id] = partial(_fetch, grid, tree)
    return fetches


def _fetch(grid: HttpGrid, tree: ObjectTree) -> Packet:
    pull = calls.make_pull_object_fn_protobuf(
        grid._runtime_client.PullObject, grid.node, grid.run.run_id
    )
    try:
        reply = transfers.pull_and_inflate_object_from_tree(
            tree,
            pull,
            partial(_release, grid),
            return_type=Message,
            initial_backoff=0.01,
            backoff_cap=0.25,
            max_tries_per_object=None,
        )
        return packet_of(reply)
    except transfers.ObjectPullError:  # the upload was given up
        return Packet.of(Failure(reason=NOT_CONNECTED))
    except (KeyError, TypeError, ValueError):
        return Packet.of(Failure(reason="Its reply is malformed."))


def _release(grid: HttpGrid, message_id: str) -> None:
    """Or the SuperLink would keep that message's weights in memory until the run ends."""
    grid._runtime_client.ConfirmMessageReceived(
        ConfirmMessageReceivedRequest(
            node=grid.node, run_id=grid.run.run_id, message_object_id=message_id
        )
    )
