"""Everything that crosses the network, and its one conversion to and from Flower's records.

A message is a JSON header and, for some kinds, the model's weights.
"""

import io
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any, Literal

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, TypeAdapter

from frugalfed.core.settings import Params, Settings
from frugalfed.protocol.weights import Weights
from frugalfed.results.metrics import Tally

VERSION = version("frugalfed")
BACKBONE = "backbone/"


class Run(Params):
    """What a site needs to know of a run. Every task has it, so a site may restart at any time."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]  # sites name a folder after it
    version: str = VERSION
    settings: Settings
    classes: tuple[str, ...] = ()  # empty until the sites have introduced themselves
    digest: str = ""  # of the tensor layout, the classes and the preprocessing
    backbone: Annotated[str, Field(pattern=r"^([0-9a-f]{32})?$")] = ""  # its hash, if frozen


class Plan(Params):
    """What one site does in one round."""

    objective: str
    options: dict[str, Any]
    epochs: int
    lr_scale: float
    copies: int = 1  # how many models to train, each from the received weights


class Task(Params):
    run: Run


class Hello(Task):
    kind: Literal["hello"] = "hello"


class Request(Task):
    """Choose images to label, given the last model. Sent again, it asks how far people are."""

    kind: Literal["request"] = "request"
    cycle: int
    consensus: float | None = None  # the mean of the sites' surveys


class Pin(Task):
    """Fix the images and labels that this cycle trains on."""

    kind: Literal["pin"] = "pin"
    cycle: int


class Train(Task):
    kind: Literal["train"] = "train"
    cycle: int
    round: int
    plan: Plan
    step: int  # the version of the state that this round leaves at the site
    accepted: int | None  # the version to start from
    checkpointed: int | None  # the version that a resumed run would start from


class Save(Task):
    """Put state that is only in memory on disk, ahead of a checkpoint."""

    kind: Literal["save"] = "save"
    accepted: int
    checkpointed: int | None


class Evaluate(Task):
    kind: Literal["evaluate"] = "evaluate"
    cycle: int


class Finish(Task):
    """The run is over: here is its model, and its state at the site is no longer needed."""

    kind: Literal["finish"] = "finish"


class Reply(Params):
    pass


class Introduction(Reply):
    kind: Literal["introduction"] = "introduction"
    site: str
    classes: tuple[str, ...]
    device: str
    is_real: bool
    problems: NonNegativeInt  # how many `site check` finds


class Requested(Reply):
    kind: Literal["requested"] = "requested"
    count: NonNegativeInt
    owed: NonNegativeInt  # of those, how many are still open
    labelled: NonNegativeInt
    survey: float | None = None  # if set, nothing is requested until the consensus comes


class Holdings(Reply):
    kind: Literal["holdings"] = "holdings"
    label_counts: list[NonNegativeInt]
    unlabelled: NonNegativeInt
    held_out: NonNegativeInt
    # Of this cycle's answers: how many the last model had a guess for, and how many it had wrong.
    corrections: tuple[NonNegativeInt, NonNegativeInt] | None = None


class Trained(Reply):
    kind: Literal["trained"] = "trained"
    digest: str
    labelled: NonNegativeInt
    pseudo_labelled: NonNegativeInt
    class_counts: list[NonNegativeInt]  # of both kinds of label
    unlabelled: NonNegativeInt = 0  # images trained on without a fixed label
    statistics: list[float] = Field(default_factory=list)  # a method's own, per class
    audit: tuple[NonNegativeInt, NonNegativeInt] | None = None  # virtual sites: guesses, and right
    steps: NonNegativeInt
    loss_sum: float
    kept_state: bool

    @property
    def images(self) -> int:
        return self.labelled + self.pseudo_labelled + self.unlabelled


class Evaluated(Reply):
    kind: Literal["evaluated"] = "evaluated"
    tally: Tally


class Done(Reply):
    kind: Literal["done"] = "done"


class Failure(Reply):
    kind: Literal["failure"] = "failure"
    reason: str
    bad_input: bool = False


Header = (
    Hello | Request | Pin | Train | Save | Evaluate | Finish
    | Introduction | Requested | Holdings | Trained | Evaluated | Done | Failure
)  # fmt: skip
_HEADERS: TypeAdapter[Header] = TypeAdapter(Annotated[Header, Field(discriminator="kind")])


@dataclass(frozen=True)
class Packet:
    """A header as JSON, and weights still in Flower's serialised form."""

    header: str
    arrays: ArrayRecord | None = None

    @classmethod
    def of(cls, header: Task | Reply, arrays: ArrayRecord | None = None) -> "Packet":
        return cls(header.model_dump_json(), arrays)

    @classmethod
    def from_record(cls, record: RecordDict) -> "Packet":
        header = str(record.config_records["header"]["json"])
        return cls(header, record.array_records.get("weights"))

    def to_record(self) -> RecordDict:
        record = RecordDict({"header": ConfigRecord({"json": self.header})})
        if self.arrays is not None:
            record["weights"] = self.arrays
        return record

    def parse(self) -> Header:
        return _HEADERS.validate_json(self.header)

    def weights(self) -> Weights:
        return from_arrays(self._carried())

    def models(self) -> list[Weights]:
        arrays = self._carried()
        return [from_arrays(arrays, copy) for copy in range(max(1, len(arrays) // 2))]

    def backbone(self) -> Weights | None:
        if self.arrays is None or f"{BACKBONE}floats" not in self.arrays:
            return None
        return _unpacked(self.arrays, BACKBONE)

    def _carried(self) -> ArrayRecord:
        if self.arrays is None:
            raise ValueError("The message should carry weights, and has none.")
        return self.arrays


def to_arrays(*models: Weights) -> ArrayRecord:
    named = (each.named(_prefix(copy)).items() for copy, each in enumerate(models))
    return ArrayRecord({name: _packed(array) for items in named for name, array in items})


def from_arrays(arrays: ArrayRecord, copy: int = 0) -> Weights:
    return _unpacked(arrays, _prefix(copy))


def with_backbone(arrays: ArrayRecord | None, backbone: Weights) -> ArrayRecord:
    packed = {name: _packed(array) for name, array in backbone.named(BACKBONE).items()}
    return ArrayRecord(dict(arrays or {}) | packed)


def _unpacked(arrays: ArrayRecord, prefix: str) -> Weights:
    return Weights(_view(arrays[f"{prefix}floats"]), _view(arrays[f"{prefix}integers"]))


def _prefix(copy: int) -> str:
    return f"copy{copy}/" if copy else ""


def _packed(flat: NDArray[Any]) -> Array:
    """What `Array(flat)` gives, with one copy in place of three."""
    header = io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(flat))
    data = b"".join([header.getvalue(), np.ascontiguousarray(flat).data])
    return Array(str(flat.dtype), flat.shape, "numpy.ndarray", data)


def _view(array: Array) -> NDArray[Any]:
    """What `array.numpy()` gives, read-only and with no copy."""
    header_bytes = 10 + int.from_bytes(array.data[8:10], "little")  # in version 1 of the format
    return np.frombuffer(array.data, array.dtype, offset=header_bytes).reshape(array.shape)
