"""What stays the same throughout a run: its sites, its model, and how replies are added up."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from flwr.app import ArrayRecord

from frugalfed.aggregate.choice import aggregator_for
from frugalfed.aggregate.plain import Aggregator
from frugalfed.core.seeds import draw_seed, stream
from frugalfed.nn.model import Model
from frugalfed.protocol import messages
from frugalfed.protocol.messages import RunSpec
from frugalfed.protocol.transport import Transport
from frugalfed.protocol.weights import Weights
from frugalfed.rounds.exchange import Checked, Exchange, Possible
from frugalfed.strategies.method import Setup, check_serves


@dataclass(frozen=True, kw_only=True)
class Federation(Setup):
    """It is a `Setup`, so that a method can be made from what `frugalfed.connect` returns."""

    run: RunSpec
    transport: Transport
    aggregator: Aggregator
    model: Model
    note: Callable[[str], None]

    @classmethod
    def of(
        cls,
        transport: Transport,
        run: RunSpec,
        model: Model,
        note: Callable[[str], None] = print,
    ) -> "Federation":
        """Complete `run` with the model that the sites must agree on."""
        network = model.network
        blueprint = network.blueprint
        check_serves(run.settings, blueprint.form)
        agreed = {"classes": blueprint.classes, "form": blueprint.form, "digest": network.digest}
        if model.encoder is not None:
            agreed["encoder"] = model.encoder.name
        aggregator = aggregator_for(run.settings, run.roster)
        sites = len(aggregator.members(transport))
        aggregator.check(sites)
        return cls(
            run.settings,
            network,
            aggregator.noise(sites),
            model.encoder,
            model.inherited,
            run=run.model_copy(update=agreed),
            transport=transport,
            aggregator=aggregator,
            model=model,
            note=note,
        )

    @property
    def setup(self) -> Setup:
        """All that a method is given."""
        return Setup(self.settings, self.network, self.noise, self.encoder, self.inherited)

    @property
    def start_from(self) -> Weights | None:
        return self.model.start

    def members(self) -> list[str]:
        return self.aggregator.members(self.transport)

    def first_weights(self, cycle: int, last: Weights | None = None) -> Weights:
        """What that cycle starts from, given the model of the one before."""
        if last is not None and not self.settings.restart:
            return last
        seed = draw_seed(stream(self.settings.seed, "model", cycle))
        return self.start_from or self.network.fresh(seed).weights()

    def initial_arrays(self) -> ArrayRecord:
        """The first cycle's weights, for Flower's `start`."""
        return messages.to_arrays(self.first_weights(1))

    def exchange(
        self,
        tasks: Mapping[str, messages.Task],
        kind: type[messages.Reply],
        arrays: ArrayRecord | None = None,
        possible: Possible | None = None,
    ) -> Exchange:
        on_offer = {}
        if (encoder := self.encoder) is not None:
            on_offer["encoder"] = lambda: messages.record_of(
                encoder.weights().named(messages.ENCODER)
            )
        return Exchange(self.aggregator, tasks, kind, arrays, possible, on_offer)

    def replies(self, exchange: Exchange, have: int = 0) -> Iterator[tuple[str, Checked]]:
        """Send the tasks. `have` sites answered the same before, and count towards a quorum."""
        return self.transport.deliver(exchange.packets, exchange.read, have)

    def tell(self, sites: Iterable[str], task: messages.Task, model: Weights | None = None) -> None:
        """Have those sites do a task that they only confirm."""
        arrays = None if model is None else messages.to_arrays(model)
        list(self.replies(self.exchange(dict.fromkeys(sites, task), messages.Done, arrays)))
