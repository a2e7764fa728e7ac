"""Delivering tasks to sites by name, and bringing their replies back in the same order."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from frugalfed.core.errors import FrugalfedError, InputError, WaitingForApproval
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Failure, Packet

T = TypeVar("T")
R = TypeVar("R", bound=messages.Reply)
Read = Callable[[str, Packet, Packet], T]  # (site, task, reply); it may raise Rejected or Resend

POLL_SECONDS = 0.05  # Flower's own wait polls every 3 s
LATE, NOT_CONNECTED = "It did not answer by the deadline.", "It is not connected."
_FLOWER_ERRORS = {3: LATE, 4: LATE, 5: NOT_CONNECTED, 8: "Its ClientApp died."}
_MESSAGE_TYPES = {"train": MessageType.TRAIN, "evaluate": MessageType.EVALUATE}


class Rejected(Exception):
    """Why a reply cannot be used."""

    def __init__(self, reason: str, bad_input: bool = False, late: bool = False) -> None:
        super().__init__(reason)
        self.late = late  # its task missed the deadline
        self._bad_input = bad_input

    def naming(self, site: str) -> FrugalfedError:
        return (InputError if self._bad_input else FrugalfedError)(f"{site}: {self}")


class AwaitsApproval(Rejected):
    def naming(self, site: str) -> FrugalfedError:
        return WaitingForApproval(f"{site}: {self}")


class MeetAgain(FrugalfedError):
    """The run's roster is out of date. It goes on from its checkpoint under a new one."""

    def __init__(self) -> None:
        super().__init__("A site has left, joined or lost its masking key.")


class Resend(Exception):
    """The site needs this task in place of the one that it had."""

    def __init__(self, task: Packet) -> None:
        self.task = task


class Transport(ABC):
    """Owns deadlines, the quorum and retries."""

    members_change = False

    @abstractmethod
    def members(self) -> list[str]:
        """The run's sites as of now, in order of name."""

    def connected(self) -> list[str]:
        """Those of the members that could take a task now."""
        return self.members()

    @abstractmethod
    def deliver(
        self, tasks: Mapping[str, Packet], read: Read[T], have: int = 0
    ) -> Iterator[tuple[str, T]]:
        """Each site that answers with what it said, in the tasks' order, as soon as that is known.

        `have` sites answered the same task before, and count towards a quorum.
        """

    def poll(self, tasks: Mapping[str, Packet], read: Read[T]) -> Iterator[tuple[str, T]]:
        """As `deliver`, but it need not wait for a site that is away or has failed."""
        return self.deliver(tasks, read)

    def pause(self, seconds: float, until: Callable[[], bool] = bool) -> None:
        """Wait for people. It may end sooner, if `until` holds or a site has news."""
        time.sleep(seconds)


class GridTransport(Transport):
    """For the engines, and under Flower's own `start`: every site must answer, at the first try."""

    def __init__(self, grid: Grid, nodes: Mapping[str, int]) -> None:
        self.grid, self.nodes = grid, dict(nodes)

    def members(self) -> list[str]:
        return list(self.nodes)

    def deliver(
        self, tasks: Mapping[str, Packet], read: Read[T], have: int = 0
    ) -> Iterator[tuple[str, T]]:
        """A reply is pulled only when it is wanted, so memory does not grow with the sites."""
        unapproved = []
        for (site, task), sent_id in zip(tasks.items(), self._push(tasks), strict=True):
            try:
                yield site, self._settle(site, task, self._pull(sent_id), read)
            except WaitingForApproval as error:  # the others should get to see the run too
                unapproved.append(str(error))
        if unapproved:
            raise WaitingForApproval("\n".join(unapproved))

    def addressed(self, tasks: Mapping[str, Packet]) -> list[Message]:
        return [address(task, self.nodes[site]) for site, task in tasks.items()]

    def received(
        self, tasks: Mapping[str, Packet], replies: Iterable[Message], read: Read[T]
    ) -> Iterator[tuple[str, T]]:
        """As `deliver`, where Flower has sent the tasks, and has their replies in any order."""
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        for stray in by_node.keys() - self.nodes.values():  # the SuperLink, for a dead node
            raise FrugalfedError(f"A site: {_reason(by_node[stray])}")
        for site, task in tasks.items():
            if self.nodes[site] in by_node:
                yield site, self._settle(site, task, by_node[self.nodes[site]], read)

    def _settle(self, site: str, task: Packet, reply: Message, read: Read[T]) -> T:
        packet = packet_of(reply)
        while (collect := collecting(packet)) is not None:
            (sent_id,) = self._push({site: collect})
            packet = packet_of(self._pull(sent_id))
        try:
            return read(site, task, packet)
        except Resend as again:
            (sent_id,) = self._push({site: again.task})
            return self._settle(site, again.task, self._pull(sent_id), read)
        except Rejected as reason:
            raise reason.naming(site) from None

    def _push(self, tasks: Mapping[str, Packet]) -> list[str]:
        return list(self.grid.push_messages(self.addressed(tasks))) if tasks else []

    def _pull(self, sent_id: str) -> Message:
        while not (replies := list(self.grid.pull_messages([sent_id]))):
            time.sleep(POLL_SECONDS)
        return replies[0]


def address(task: Packet, node: int, ttl: float | None = None) -> Message:
    kind = _MESSAGE_TYPES.get(task.kind, MessageType.QUERY)
    return Message(task.to_record(), node, kind, ttl=ttl)


def packet_of(reply: Message) -> Packet:
    """Flower's own errors become a site's failure."""
    try:
        return Packet.from_record(reply.content)
    except (KeyError, ValueError):  # an error has no content
        reason = _reason(reply)
        return Packet.of(Failure(reason=reason, late=reason == LATE))


def collecting(reply: Packet) -> Packet | None:
    """What to send next, if that reply says only that the site is still working."""
    try:
        working = messages.Working.model_validate_json(reply.header)
    except ValueError:
        return None
    return Packet.of(messages.Collect(ticket=working.ticket))


def _reason(reply: Message) -> str:
    if not reply.has_error():
        return "Its reply is malformed."
    return _FLOWER_ERRORS.get(reply.error.code, f"It failed: {reply.error.reason}")


def header_of(reply: Packet, *kinds: type[R]) -> R:
    try:
        header = reply.parse()
    except ValueError:
        raise Rejected("Its reply is malformed, or has a negative count or a NaN.") from None
    if isinstance(header, Failure):
        rejected = AwaitsApproval if header.unapproved else Rejected
        raise rejected(header.reason, header.bad_input, header.late)
    if not isinstance(header, kinds):
        raise Rejected(f"Its reply is of the wrong kind, {header.kind}.")
    return header


def introduction(site: str, task: Packet, reply: Packet) -> messages.Introduction:
    """The `Read` of a `Hello`."""
    return header_of(reply, messages.Introduction)
