"""How far a run has come: all that its checkpoint holds."""

from dataclasses import dataclass, field

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol.weights import Weights
from frugalfed.results.run_folder import Checkpoint, Cycle

MODEL, METHOD = "model/", "strategy/"


@dataclass
class Progress:
    digest: str  # of the model and the classes
    sites: list[str]  # those of this cycle
    done: int = 0  # rounds, over all cycles
    seconds: float = 0
    weights: Weights | None = None
    method_state: NamedArrays = field(default_factory=dict)
    cycles: list[Cycle] = field(default_factory=list)  # those that have ended
    consensus: float | None = None  # the mean of the sites' surveys, for a query that takes one
    # Per site, the version of its state that the server has accepted, and that in the checkpoint.
    accepted: dict[str, int] = field(default_factory=dict)
    checkpointed: dict[str, int] = field(default_factory=dict)
    pinned: dict[str, int] = field(default_factory=dict)  # per site, the last cycle that it pinned

    def to_checkpoint(self) -> Checkpoint:
        assert self.weights is not None  # a round has ended
        plain = ("digest", "sites", "done", "seconds", "consensus", "accepted", "pinned")
        state = {name: getattr(self, name) for name in plain}
        state["cycles"] = [cycle.model_dump() for cycle in self.cycles]
        arrays = {METHOD + name: array for name, array in self.method_state.items()}
        return Checkpoint(state, self.weights.named(MODEL) | arrays)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "Progress":
        state, arrays = dict(checkpoint.state), checkpoint.arrays
        if "pinned" not in state:  # a checkpoint of 0.1.0
            cycles = enumerate(state["cycles"], 1)
            ended = {site: number for number, cycle in cycles for site in cycle["label_counts"]}
            state["pinned"] = ended or dict.fromkeys(state["sites"], 1)
        return cls(
            weights=Weights.from_named(arrays, MODEL),
            method_state={
                n.removeprefix(METHOD): a for n, a in arrays.items() if n.startswith(METHOD)
            },
            cycles=[Cycle.model_validate(cycle) for cycle in state.pop("cycles")],
            checkpointed=dict(state["accepted"]),
            **state,
        )
