"""The file from which a run resumes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import save

from frugalfed.core import formats
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.nn.blueprint import read_tensors


def _to_2(state: dict[str, Any]) -> dict[str, Any]:
    """Format 2 says which cycle each site has pinned last, and hashes the model in another way."""
    cycles = enumerate(state["cycles"], 1)
    ended = {site: number for number, cycle in cycles for site in cycle["label_counts"]}
    return (
        {"pinned": ended or dict.fromkeys(state["sites"], 1)}
        | state
        | {"digest": None, "description": {}}
    )


STEPS: formats.Steps = {2: _to_2}  # a file with no number is of format 1


@dataclass(frozen=True)
class Checkpoint:
    state: dict[str, Any]
    arrays: NamedArrays

    def write(self, file: Path, metrics_bytes: int) -> None:
        """`metrics_bytes` is the length of the run's metrics, up to this point."""
        metadata = {
            "frugalfed_format": str(formats.newest(STEPS)),
            "state": json.dumps(self.state),
            "metrics_bytes": str(metrics_bytes),
        }
        write_bytes(file, save(self.arrays, metadata))

    @classmethod
    def read(cls, file: Path) -> tuple["Checkpoint", int]:
        """The checkpoint, and the length of the run's metrics when it was written."""
        try:
            arrays, metadata = read_tensors(file)
        except SafetensorError:
            raise InputError(
                f"{file} is damaged. Restore it, or delete it to start again "
                "from round 1 with the same labels."
            ) from None
        written = int(metadata.get("frugalfed_format", 1))
        state = formats.migrated(json.loads(metadata["state"]), written, STEPS, file)
        if written == 1 and "strategy/buckets" in arrays:
            # Format 1 had another private method. Today's starts afresh in the rounds that remain.
            arrays = {name: a for name, a in arrays.items() if not name.startswith("strategy/")}
        return cls(state, arrays), int(metadata["metrics_bytes"])
