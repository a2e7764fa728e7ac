"""One task for each of some sites, and the checks that their replies must pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from flwr.app import ArrayRecord

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import FrugalfedError
from frugalfed.protocol import fixed_point, messages, sums
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.transport import Rejected, Resend, header_of


class StartAgain(FrugalfedError):
    """A site of a secure run has erased a patient, and with them its saved replies."""


@dataclass(frozen=True)
class Answer:
    """A reply that has passed every check."""

    header: messages.Reply
    sums: NamedArrays  # under secure sums, the masked words
    packet: Packet


@dataclass
class Exchange:
    tasks: Mapping[str, messages.Task]  # by site, in order of name
    kind: type[messages.Reply]
    arrays: ArrayRecord | None = None
    # Whether that site could have sent this, given what it holds.
    possible: Callable[[str, Answer], bool] | None = None
    # What a site may say that it needs, by name.
    on_offer: Mapping[str, Callable[[], ArrayRecord]] = field(default_factory=dict)

    @cached_property
    def packets(self) -> dict[str, Packet]:
        return {site: Packet.of(task, self.arrays) for site, task in self.tasks.items()}

    def read(self, site: str, sent: Packet, reply: Packet) -> Answer:
        header = header_of(reply, self.kind, messages.Needs)
        if isinstance(header, messages.Needs):
            if header.what == "restart":
                raise StartAgain(f"{site} has erased images, so the cycle must start again.")
            if header.what not in self.on_offer or sent.has(header.what):
                raise Rejected(f"It asks for the {header.what}, which it has or cannot need.")
            raise Resend(sent.adding(self.on_offer[header.what]()))
        task, arrays = self.tasks[site], {}
        masked = isinstance(task, messages.SumTask) and task.run.settings.secure
        try:
            if isinstance(task, messages.SumTask):
                arrays = reply.sums(fixed_point.words(task.terms) if masked else task.terms)
                if not masked:
                    sums.check(task.terms, arrays)
        except sums.Unfit as problem:
            raise Rejected(f"In its reply, {problem}.") from None
        except (KeyError, ValueError, TypeError):
            raise Rejected("Its reply has no readable sums.") from None
        answer = Answer(header, arrays, reply)
        if not masked and self.possible is not None and not self.possible(site, answer):
            raise Rejected("Its reply has impossible counts.")
        return answer
