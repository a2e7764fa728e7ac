"""The server's view of a run's sites: who they are, what they hold, and how to ask them."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from flwr.app import ArrayRecord, Message, MessageType
from flwr.serverapp import Grid

from frugalfed.core.errors import InputError
from frugalfed.core.seeds import draw_seed, stream
from frugalfed.core.settings import Settings
from frugalfed.nn.frozen import Frozen
from frugalfed.nn.network import Network
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet, Run
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.replies import R, Rejected, check_contents, header_of

POLL_SECONDS = 0.05  # Flower's own wait polls every 3 s
LABEL_POLL_SECONDS = 10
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
        yield as_from(task, replies[0])


def as_from(task: Message, reply: Message) -> Message:
    """A reply is from whoever was asked, even where the SuperLink answers for a dead node."""
    reply.metadata.__dict__["_src_node_id"] = task.metadata.dst_node_id
    return reply


def read_reply(reply: Message, kind: type[R], sender: str) -> R:
    """The reply's header, or an error that names the sender and its reason."""
    try:
        return header_of(reply, kind)
    except Rejected as error:
        raise error.naming(sender) from None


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
    # A deployment gives these two: its way to send, which may leave sites out, and its roster.
    courier: Callable[[Iterable[Message]], Iterable[Message]] | None = None
    roster: Callable[[], dict[str, int]] | None = None
    keep_waiting: Callable[[int, Mapping[str, int], bool], bool] = wait_for_all
    seconds_waited: float = 0
    consensus: float | None = None  # the mean of the sites' surveys, for a query that takes one
    cycle: int = 1
    step: int = 0  # rounds begun, over all cycles
    # Per site, the version of its state that the server has accepted, and that in the checkpoint.
    accepted: dict[str, int] = field(default_factory=dict)
    checkpointed: dict[str, int] = field(default_factory=dict)
    _pinned: dict[str, messages.Holdings] = field(default_factory=dict)
    _pin_tried: int | None = None  # the step

    def __post_init__(self) -> None:
        self.set_members(self.nodes)

    def set_members(self, nodes: dict[str, int]) -> None:
        self.nodes, self._names = nodes, {node: name for name, node in nodes.items()}

    def begin_cycle(self, cycle: int) -> None:
        self.cycle, self.accepted, self._pinned = cycle, {}, {}
        if self.roster is not None:
            self.set_members(self.roster())

    def send(self, tasks: Iterable[Message]) -> Iterable[Message]:
        """The replies, in the tasks' order."""
        return self.courier(tasks) if self.courier else exchange(self.grid, tasks)

    @property
    def settings(self) -> Settings:
        return self.run.settings

    def initial_arrays(self) -> ArrayRecord:
        """The weights that this cycle starts from, if it does not go on from the last."""
        seed = draw_seed(stream(self.settings.seed, "model", self.cycle))
        return messages.to_arrays(self.start_from or self.network.fresh(seed).weights())

    def sender(self, reply: Message) -> str:
        return self._names.get(reply.metadata.src_node_id, "A site")

    def recipient(self, task: Message) -> str:
        return self._names[task.metadata.dst_node_id]

    def verify(self, reply: Message, kind: type[R]) -> R:
        """The reply's header; `Rejected` unless it is something that the site could have sent."""
        header = header_of(reply, kind)
        check_contents(header, reply, self.network, self._pinned.get(self.sender(reply)))
        return header

    def read(self, reply: Message, kind: type[R]) -> R:
        try:
            return self.verify(reply, kind)
        except Rejected as error:
            raise error.naming(self.sender(reply)) from None

    def ask(
        self,
        task: messages.Task,
        kind: type[R],
        arrays: ArrayRecord | None = None,
        sites: Iterable[str] | None = None,
    ) -> dict[str, R]:
        if isinstance(self.network, Frozen) and (arrays or isinstance(task, messages.Pin)):
            # With each task that may be a site's first since it joined, or lost its copy.
            arrays = messages.with_backbone(arrays, self.network.backbone())
        nodes = (self.nodes[site] for site in (self.nodes if sites is None else sites))
        replies = self.send(address(task, node, arrays) for node in nodes)
        return {self.sender(reply): self.read(reply, kind) for reply in replies}

    def request_labels(self, model: ArrayRecord | None) -> None:
        """Open this cycle's requests, and return when the run may go on."""
        replies = self._request(model)
        started = time.monotonic()
        while True:
            owed = {site: reply.owed for site, reply in replies.items() if reply.owed}
            labelled = any(reply.labelled for reply in replies.values())
            if not self.keep_waiting(self.cycle, owed, labelled):
                break
            # A site that missed the request still needs the model.
            missed = len(replies) < len(self.nodes)
            replies |= self._request(model if missed else None)
        self.seconds_waited += time.monotonic() - started
        if not labelled:
            raise InputError(
                "Every request ended without a label. Import some labels, then resume."
            )

    def _request(self, model: ArrayRecord | None) -> dict[str, messages.Requested]:
        task = messages.Request(run=self.run, cycle=self.cycle, consensus=self.consensus)
        replies = self.ask(task, messages.Requested, model)
        surveys = [reply.survey for reply in replies.values() if reply.survey is not None]
        if self.consensus is not None or not surveys:
            return replies
        self.consensus = sum(surveys) / len(surveys)
        return self._request(model)

    def holdings(self) -> dict[str, messages.Holdings]:
        """What each site trains on in this cycle. One that has not said is asked once a round."""
        missing = [site for site in self.nodes if site not in self._pinned]
        if missing and self._pin_tried != self.step:
            first, self._pin_tried = not self._pinned, self.step
            task = messages.Pin(run=self.run, cycle=self.cycle)
            found = self.ask(task, messages.Holdings, sites=missing)
            self._pinned = dict(sorted((self._pinned | found).items()))
            if first:
                self._check_labels(found.values())
        return self._pinned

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
        for reply in self.send(tasks):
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
