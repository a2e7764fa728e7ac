"""One task for each of some sites, and the checks that their replies must pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from flwr.app import ArrayRecord

from frugalfed.aggregate.plain import Aggregator
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import FrugalfedError
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.sums import Unfit
from frugalfed.protocol.transport import MeetAgain, Rejected, Resend, header_of


class StartAgain(FrugalfedError):
    """A site of a secure run has erased a patient, and with them its saved replies."""


@dataclass(frozen=True)
class Checked:
    """A site's reply that has passed every check."""

    header: messages.Reply
    sums: NamedArrays  # as the aggregator has read them: under secure sums, the masked words
    packet: Packet


# Whether that site could have sent that reply, given what it holds.
Possible = Callable[[str, Checked], bool]


@dataclass
class Exchange:
    aggregator: Aggregator
    tasks: Mapping[str, messages.Task]  # by site, in order of name
    kind: type[messages.Reply]
    arrays: ArrayRecord | None = None
    possible: Possible | None = None
    # What a site may say that it needs, by name.
    on_offer: Mapping[str, Callable[[], ArrayRecord]] = field(default_factory=dict)

    @cached_property
    def packets(self) -> dict[str, Packet]:
        return {site: Packet.of(task, self.arrays) for site, task in self.tasks.items()}

    def read(self, site: str, sent: Packet, reply: Packet) -> Checked:
        header = header_of(reply, self.kind, messages.Needs)
        if isinstance(header, messages.Needs):
            raise Resend(self._with_what_it_needs(site, sent, header))
        checked = Checked(header, self._sums_of(self.tasks[site], reply), reply)
        can_tell = self.aggregator.shows_each_site and self.aggregator.is_exact
        if can_tell and self.possible is not None and not self.possible(site, checked):
            raise Rejected("Its reply has impossible counts.")
        return checked

    def _with_what_it_needs(self, site: str, sent: Packet, needs: messages.Needs) -> Packet:
        if needs.what == "restart":
            raise StartAgain(f"{site} has erased images, so the cycle must start again.")
        if needs.what == "roster":
            raise MeetAgain
        if needs.what not in self.on_offer or sent.has(needs.what):
            raise Rejected(f"It asks for the {needs.what}, which it has or cannot need.")
        return sent.adding(self.on_offer[needs.what]())

    def _sums_of(self, task: messages.Task, reply: Packet) -> NamedArrays:
        if not isinstance(task, messages.SumTask):
            return {}
        try:
            return self.aggregator.read(task.terms, reply)
        except Unfit as problem:
            raise Rejected(f"In its reply, {problem}.") from None
        except (KeyError, ValueError, TypeError):
            raise Rejected("Its reply has no readable sums.") from None
