"""What the grids of our two simulation engines share."""

import time
from collections.abc import Iterable

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.run import Run as FlowerRun
from flwr.supercore.task_identity import TaskIdentity

from frugalfed.protocol.transport import POLL_SECONDS

SERVER_NODE = 1


def act_as_server() -> None:
    """Flower stamps each new message with the process's identity, and fails without one."""
    TaskIdentity.run_id = TaskIdentity.task_id = 1
    TaskIdentity.node_id = SERVER_NODE


def set_message_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id


class SimpleGrid(Grid):
    """A `Grid` from `get_node_ids`, `push_messages` and `pull_messages` alone."""

    _run = FlowerRun.create_empty(run_id=1)

    def set_run(self, run: FlowerRun) -> None:
        self._run = run

    @property
    def run(self) -> FlowerRun:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        waiting, started = list(self.push_messages(messages)), time.monotonic()
        replies: dict[str, Message] = {}
        while timeout is None or time.monotonic() - started < timeout:
            for reply in self.pull_messages(waiting):
                replies[reply.metadata.reply_to_message_id] = reply
            if not (waiting := [sent for sent in waiting if sent not in replies]):
                break
            time.sleep(POLL_SECONDS)
        return list(replies.values())
