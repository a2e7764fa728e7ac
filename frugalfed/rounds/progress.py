"""How far a run has come, and the checkpoint that holds it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from frugalfed.core.arrays import NamedArrays
from frugalfed.nn.description import Description
from frugalfed.protocol import messages
from frugalfed.protocol.weights import Weights
from frugalfed.results.checkpoint import Checkpoint
from frugalfed.results.cycle import Cycle
from frugalfed.rounds.pins import Pins

MODEL, METHOD = "model/", "strategy/"
STORED_AS_THEY_ARE = ("digest", "sites", "done", "seconds", "consensus", "accepted", "pinned")


@dataclass(frozen=True)
class Progress:
    digest: str | None  # of the model and the classes, where the checkpoint has one
    sites: list[str]  # those of this cycle
    done: int = 0  # rounds, over all cycles
    seconds: float = 0
    weights: Weights | None = None
    method_state: NamedArrays = field(default_factory=dict)
    description: Description = field(default_factory=Description)  # of the last cycle's model
    cycles: tuple[Cycle, ...] = ()  # those that have ended
    consensus: float | None = None  # the mean of the sites' surveys, for a query that takes one
    # Per site, the version of its state that the server has accepted, and that in the checkpoint.
    accepted: Mapping[str, int] = field(default_factory=dict)
    checkpointed: Mapping[str, int] = field(default_factory=dict)
    pinned: Mapping[str, int] = field(default_factory=dict)  # per site, the last cycle it pinned

    # A resumed run finds these out again.
    cycle: int = 1
    attempt: int = 0  # how often a cycle has been started again
    cycle_pins: Pins | None = None

    @property
    def model(self) -> Weights:
        assert self.weights is not None, "no cycle has begun"
        return self.weights

    @property
    def pins(self) -> Pins:
        assert self.cycle_pins is not None, "this cycle has not been pinned"
        return self.cycle_pins

    def reminding(
        self, task: messages.Request | messages.Pin, sites: Iterable[str]
    ) -> dict[str, messages.Task]:
        """Tell each site what it last pinned, so that one restored from a backup notices."""
        lasts = {None, *self.pinned.values()}
        tasks = {last: task.model_copy(update={"pinned": last}) for last in lasts}
        return {site: tasks[self.pinned.get(site)] for site in sites}

    def to_checkpoint(self) -> Checkpoint:
        state = {name: getattr(self, name) for name in STORED_AS_THEY_ARE}
        state["cycles"] = [cycle.model_dump() for cycle in self.cycles]
        state["description"] = self.description.model_dump()
        arrays = {METHOD + name: array for name, array in self.method_state.items()}
        return Checkpoint(state, self.model.named(MODEL) | arrays)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "Progress":
        state = checkpoint.state
        method_state = {
            name.removeprefix(METHOD): array
            for name, array in checkpoint.arrays.items()
            if name.startswith(METHOD)
        }
        return cls(
            **{name: state[name] for name in STORED_AS_THEY_ARE},
            weights=Weights.from_named(checkpoint.arrays, MODEL),
            method_state=method_state,
            description=Description.model_validate(state["description"]),
            cycles=tuple(Cycle.model_validate(cycle) for cycle in state["cycles"]),
            checkpointed=state["accepted"],
            cycle=len(state["cycles"]) + 1,
        )
