"""The server's view of a run's sites: who they are, what they hold, and how to ask them."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from flwr.app import ArrayRecord, Message, MessageType
from flwr.serverapp import Grid

from frugalfed.core import messages
from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.core.messages import Packet, Run
from frugalfed.core.network import Network
from frugalfed.core.seeds import draw_seed, stream
from frugalfed.core.settings import Settings
from frugalfed.core.weights import Weights

POLL_SECONDS = 0.05  # Flower's own wait polls every 3 s
LABEL_POLL_SECONDS = 10
R = TypeVar("R", bound=messages.Reply)
_MESSAGE_TYPES = {messages.Train: MessageType.TRAIN, messages.Evaluate: MessageType.EVALUATE}


def address(task: messages.Task, node: int, arrays: ArrayRecord | None = None) -> Message:
    kind = _MESSAGE_TYPES.get(type(task), MessageType.QUERY)
    return Message(Packet.of(task, arrays).to_record(), node, kind)


def exchange(grid: Grid, tasks: Iterable[Message]) -> Iterator[Message]:
    """Send the tasks, then pull each reply only when it is wanted, in the tasks' order."""
    sent = list(tasks)
    for task, task_id in zip(sent, list(grid.push_messages(sent)) if sent else [], strict=True):
        while not (replies := list(grid.pull_messages([task_id]))):
            time.sleep(POLL_SECONDS)
        # The SuperLink answers in its own name for a node that has died.
        replies[0].metadata.__dict__["_src_node_id"] = task.metadata.dst_node_id
        yield replies[0]


def read_reply(reply: Message, kind: type[R], sender: str) -> R:
    """The reply's header, or an error that names the sender and its reason."""
    if reply.has_error():
        raise FrugalfedError(f"{sender} did not answer: {reply.error.reason}")
    header = Packet.from_record(reply.content).parse()
    if isinstance(header, messages.Failure):
        error = InputError if header.bad_input else FrugalfedError
        raise error(f"{sender}: {header.reason}")
    if not isinstance(header, kind):
        raise FrugalfedError(f"{sender} answered with a message of the wrong kind, {header.kind}.")
    return header


def wait_for_all(cycle: int, owed: Mapping[str, int], may_go_on: bool) -> bool:
    """Decides whether to wait on for labels, and passes the time. This one waits for every one."""
    if owed:
        time.sleep(LABEL_POLL_SECONDS)
    return bool(owed)


@dataclass
class Federation:
    grid: Grid
    run: Run
    nodes: dict[str, int]  # site name -> Flower's node id, in the order of the names
    network: Network
    start_from: Weights | None = None
    note: Callable[[str], None] = print
    keep_waiting: Callable[[int, Mapping[str, int], bool], bool] = wait_for_all
    seconds_waited: float = 0
    cycle: int = 1
    step: int = 0  # rounds begun, over all cycles
    # Per site, the version of its state that the server has accepted, and that in the checkpoint.
    accepted: dict[str, int] = field(default_factory=dict)
    checkpointed: dict[str, int] = field(default_factory=dict)
    _pinned: tuple[int, dict[str, messages.Holdings]] | None = None

    def __post_init__(self) -> None:
        self._names = {node: name for name, node in self.nodes.items()}

    @property
    def settings(self) -> Settings:
        return self.run.settings

    def initial_arrays(self) -> ArrayRecord:
        """The weights that this cycle starts from, if it does not go on from the last."""
        seed = draw_seed(stream(self.settings.seed, "model", self.cycle))
        return messages.to_arrays(self.start_from or self.network.fresh(seed).weights())

    def sender(self, reply: Message) -> str:
        return self._names.get(reply.metadata.src_node_id, "A site")

    def read(self, reply: Message, kind: type[R]) -> R:
        return read_reply(reply, kind, self.sender(reply))

    def ask_all(
        self, task: messages.Task, kind: type[R], arrays: ArrayRecord | None = None
    ) -> dict[str, R]:
        replies = exchange(self.grid, (address(task, node, arrays) for node in self.nodes.values()))
        return {self.sender(reply): self.read(reply, kind) for reply in replies}

    def request_labels(self, model: ArrayRecord | None) -> None:
        """Open this cycle's requests, and return when the run may go on."""
        task = messages.Request(run=self.run, cycle=self.cycle)
        replies = self.ask_all(task, messages.Requested, model)
        started = time.monotonic()
        while True:
            owed = {site: reply.owed for site, reply in replies.items() if reply.owed}
            labelled = any(reply.labelled for reply in replies.values())
            if not self.keep_waiting(self.cycle, owed, labelled):
                break
            replies = self.ask_all(task, messages.Requested)
        self.seconds_waited += time.monotonic() - started
        if not labelled:
            raise InputError(
                "Every request ended without a label. Import some labels, then resume."
            )

    def holdings(self) -> dict[str, messages.Holdings]:
        """What each site trains on in this cycle. The first call of a cycle pins it."""
        if self._pinned is None or self._pinned[0] != self.cycle:
            found = self.ask_all(messages.Pin(run=self.run, cycle=self.cycle), messages.Holdings)
            self._check_labels(found.values())
            self._pinned = self.cycle, found
        return self._pinned[1]

    def save_site_state(self) -> None:
        """Have sites put on disk any accepted state that the checkpoint does not yet cover."""
        tasks = (
            address(
                messages.Save(
                    run=self.run, accepted=step, checkpointed=self.checkpointed.get(site)
                ),
                self.nodes[site],
            )
            for site, step in self.accepted.items()
            if self.checkpointed.get(site) != step
        )
        for reply in exchange(self.grid, tasks):
            self.read(reply, messages.Done)

    def _check_labels(self, holdings: Iterable[messages.Holdings]) -> None:
        counts = np.sum([site.label_counts for site in holdings], axis=0)
        if not counts.any():
            raise InputError("No site has a label. Label some images, or add query=logo to ask.")
        missing = [name for name, count in zip(self.run.classes, counts, strict=True) if not count]
        if missing:
            self.note(
                f"Warning: in cycle {self.cycle} no site has a label for these classes, "
                f"so the model cannot learn them: {', '.join(missing)}."
            )
