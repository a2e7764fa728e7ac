"""Checks that a site's reply is whole and possible, before anything is done with it."""

from typing import TypeVar

from flwr.app import Message

from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.nn.network import Network
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet

R = TypeVar("R", bound=messages.Reply)

REPLY_TO: dict[type, type[messages.Reply]] = {
    messages.Hello: messages.Introduction,
    messages.Request: messages.Requested,
    messages.Pin: messages.Holdings,
    messages.Train: messages.Trained,
    messages.Evaluate: messages.Evaluated,
    messages.Save: messages.Done,
    messages.Finish: messages.Done,
}
_FLOWER_ERRORS = {
    3: "It did not answer by the deadline.",
    4: "It did not answer by the deadline.",
    5: "It is not connected.",
    8: "Its ClientApp died.",
}


class Rejected(Exception):
    """Why a reply cannot be used."""

    def __init__(self, reason: str, bad_input: bool = False) -> None:
        super().__init__(reason)
        self._bad_input = bad_input

    def naming(self, site: str) -> FrugalfedError:
        return (InputError if self._bad_input else FrugalfedError)(f"{site}: {self}")


def header_of(reply: Message, kind: type[R]) -> R:
    if reply.has_error():
        raise Rejected(_FLOWER_ERRORS.get(reply.error.code, f"It failed: {reply.error.reason}"))
    try:
        header = Packet.from_record(reply.content).parse()
    except (KeyError, ValueError):
        raise Rejected("Its reply is malformed, or has a negative count or a NaN.") from None
    if isinstance(header, messages.Failure):
        raise Rejected(header.reason, header.bad_input)
    if not isinstance(header, kind):
        raise Rejected(f"Its reply is of the wrong kind, {header.kind}.")
    return header


def check_contents(
    header: messages.Reply, reply: Message, network: Network, held: messages.Holdings | None
) -> None:
    """`held` is what the site said it has in this cycle."""
    classes = len(network.blueprint.classes)
    if isinstance(header, messages.Holdings):
        guessed, wrong = header.corrections or (0, 0)
        possible = len(header.label_counts) == classes and wrong <= guessed
    elif isinstance(header, messages.Trained) and held is not None:
        _check_weights(header, reply, network)
        possible = (
            len(header.class_counts) == classes
            and sum(header.class_counts) == header.labelled + header.pseudo_labelled
            and header.labelled <= sum(held.label_counts)
            and header.pseudo_labelled + header.unlabelled <= held.unlabelled
            and len(header.statistics) in (0, classes, classes**2)
        )
    elif isinstance(header, messages.Evaluated) and held is not None:
        possible = header.tally.is_possible(classes) and header.tally.images <= held.held_out
    else:
        return
    if not possible:
        raise Rejected("Its reply has impossible counts.")


def _check_weights(header: messages.Trained, reply: Message, network: Network) -> None:
    if header.digest != network.digest:
        raise Rejected("It trained another model than the one that it was sent.")
    try:
        models = Packet.from_record(reply.content).models()
    except (KeyError, ValueError, TypeError, EOFError):
        raise Rejected("Its update has no readable weights.") from None
    if not all(map(network.layout.fits, models)):
        raise Rejected("Its update has the wrong shape.")
    if not all(each.is_finite() for each in models):
        raise Rejected("Its update has NaN or infinite weights.")
