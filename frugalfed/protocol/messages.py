"""Everything that crosses the network, and its one conversion to and from Flower's records.

A message is a JSON header and, for some kinds, arrays: weights on the way out, and sums back.
"""

import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any, Literal

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, RecordDict
from pydantic import Field, NonNegativeInt, TypeAdapter

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.settings import Params, SiteSettings
from frugalfed.data.cases import PLAIN, Form
from frugalfed.protocol.inline import arrays_of, part
from frugalfed.protocol.npy import joined, packed, view
from frugalfed.protocol.roster import Member, Roster
from frugalfed.protocol.sums import Schema, from_wire, in_wire_order
from frugalfed.protocol.weights import Weights

VERSION = version("frugalfed")
PROTOCOL = 3  # raise it when the meaning of a message changes. Sites and server need the same
ENCODER, GIVEN, SUMS = "encoder/", "given/", "sums"

Approval = Literal["not asked", "awaited", "given"]
Stage = Literal["idle", "computing", "labelling", "done"]


class RunSpec(Params):
    """What a site needs to know of a run. Every task has it, so a site may restart at any time."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]  # sites name a folder after it
    version: str = VERSION
    protocol: int = PROTOCOL
    settings: SiteSettings
    classes: tuple[str, ...] = ()  # empty until the sites have introduced themselves
    form: Form = PLAIN  # likewise unknown until then
    digest: str = ""  # of the tensor layout, the classes and the preprocessing
    encoder: Annotated[str, Field(pattern=r"^([0-9a-f]{32})?$")] = ""  # its hash, if frozen
    roster: Roster = ()  # of a run that is masked, or deployed to real sites

    def hash(self) -> str:
        """It outlasts an upgrade that adds settings."""
        values = self.model_dump(mode="json", exclude={"version"}, exclude_defaults=True)
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


class Task(Params):
    run: RunSpec


class SumTask(Task):
    """Its reply carries these terms, and no other array unless the task asks for models."""

    cycle: int
    terms: Schema
    # Both only rise within a run and a kind of task, so that no mask is used twice.
    attempt: int = 0  # how often a cycle has been started again
    step: int = 0


class Hello(Task):
    kind: Literal["hello"] = "hello"
    applying: bool = False  # the run has its roster and its encoder, and asks to be approved


class Prepare(Task):
    """Make sure of the run's encoder, before there is work for it."""

    kind: Literal["prepare"] = "prepare"


class Request(Task):
    """Choose images to label, given the last model. Sent again, it asks how far people are."""

    kind: Literal["request"] = "request"
    cycle: int
    consensus: float | None = None  # the mean of the sites' surveys
    pinned: int | None = (
        None  # the last cycle that this site pinned, of which it must have a record
    )


class Count(SumTask):
    """In a private run, count the patients before any label is asked for."""

    kind: Literal["count"] = "count"


class Pin(SumTask):
    """Fix the images and labels that this cycle trains on, and count them."""

    kind: Literal["pin"] = "pin"
    pinned: int | None = None  # as in a `Request`


class Train(SumTask):
    kind: Literal["train"] = "train"
    round: int
    objective: str
    options: dict[str, Any]
    epochs: int
    lr_scale: float
    needs: Literal["labels", "images"] | None = None  # a site that has none replies with zeros
    models: NonNegativeInt = 0  # to train and send whole, for a method that needs each site's own
    step: int  # the version of the state that this round leaves at the site
    accepted: int | None  # the version to start from
    checkpointed: int | None  # the version that a resumed run would start from


class Save(Task):
    """Put state that is only in memory on disk, ahead of a checkpoint."""

    kind: Literal["save"] = "save"
    accepted: int
    checkpointed: int | None


class Evaluate(SumTask):
    """If its terms have `gain`, the last cycle's model comes as a second copy.

    So it does for `changed`. With `since_first`, the first cycle's comes as a third.
    If they have `over_alone`, the site trains a model of its own, from any weights that are given.
    """

    kind: Literal["evaluate"] = "evaluate"


class Publish(Task):
    """Keep this model, which the cycle has ended with."""

    kind: Literal["publish"] = "publish"
    cycle: int
    description: str = "{}"  # the JSON of an `nn.description.Description`


class Finish(Task):
    """The run is over, and its state and open requests at the site are no longer needed."""

    kind: Literal["finish"] = "finish"


class Glance(Task):
    """How does the site stand? A deployed one answers at once, even during another task."""

    kind: Literal["glance"] = "glance"
    cycle: int | None = None


class Collect(Params):
    """Follows a `Working`, and gets the reply to that task, or another `Working`."""

    kind: Literal["collect"] = "collect"
    ticket: str


class Reply(Params):
    pass


class Introduction(Reply):
    kind: Literal["introduction"] = "introduction"
    site: str
    version: str = VERSION
    is_real: bool
    member: Member | None = None  # its entry in the roster, if the run is secure
    # A deployed site gives these only to a run that it has approved.
    classes: tuple[str, ...] = ()
    form: Form = PLAIN
    device: str = ""
    problems: NonNegativeInt = 0  # how many `site check` finds


class Requested(Reply):
    kind: Literal["requested"] = "requested"
    count: NonNegativeInt
    owed: NonNegativeInt  # of those, how many are still open
    labelled: NonNegativeInt
    survey: float | None = None  # if set, nothing is requested until the consensus comes

    @property
    def stage(self) -> Stage:
        return "labelling" if self.owed else "done"


class SiteStatus(Reply):
    kind: Literal["status"] = "status"
    version: str = VERSION
    approval: Approval = "not asked"
    stage: Stage = "idle"
    # A private run gets neither.
    labels: Requested | None = None
    features: tuple[NonNegativeInt, NonNegativeInt] | None = None  # cases: those done, and all


class Working(Reply):
    """The task has not ended, and is within its deadline, which any progress starts anew."""

    kind: Literal["working"] = "working"
    ticket: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class Sizes(Reply):
    """A site's numbers of images, which the server knows of each site."""

    kind: Literal["sizes"] = "sizes"
    labelled: NonNegativeInt
    unlabelled: NonNegativeInt
    held_out: NonNegativeInt
    weak: NonNegativeInt = 0  # of the unlabelled, those with a weak label


class Holdings(Params):
    """One site's own counts, as a method that needs each site's model is given them."""

    label_counts: list[NonNegativeInt]
    labelled: NonNegativeInt  # cases; with findings, the counts do not add up to it
    unlabelled: NonNegativeInt
    held_out: NonNegativeInt
    corrections: tuple[NonNegativeInt, NonNegativeInt] | None = None


class Summed(Reply):
    kind: Literal["summed"] = "summed"
    kept_state: bool = False


class Trained(Reply):
    """Comes with a site's own models, where the task asked for them."""

    kind: Literal["trained"] = "trained"
    digest: str
    labelled: NonNegativeInt
    pseudo_labelled: NonNegativeInt
    class_counts: list[NonNegativeInt]  # of both kinds of label
    unlabelled: NonNegativeInt = 0  # images trained on without a fixed label
    steps: NonNegativeInt
    loss_sum: float
    kept_state: bool
    models: NonNegativeInt = 1

    @property
    def images(self) -> int:
        return self.labelled + self.pseudo_labelled + self.unlabelled


class Needs(Reply):
    """Send the task again, with this. So a large thing goes only to a site that lacks it."""

    kind: Literal["needs"] = "needs"
    # "restart" is of the cycle, as a new attempt. "roster" is one with the site's present keys.
    what: Literal["encoder", "model", "restart", "roster"]


class Done(Reply):
    kind: Literal["done"] = "done"


class Failure(Reply):
    kind: Literal["failure"] = "failure"
    reason: str
    bad_input: bool = False
    unapproved: bool = False
    late: bool = False  # the task missed its deadline


Header = (
    Hello | Prepare | Request | Count | Pin | Train | Save | Evaluate | Publish | Finish
    | Glance | Collect | SiteStatus | Working
    | Introduction | Requested | Sizes | Summed | Trained | Needs | Done | Failure
)  # fmt: skip
_HEADERS: TypeAdapter[Header] = TypeAdapter(Annotated[Header, Field(discriminator="kind")])


@dataclass(frozen=True)
class Packet:
    """A header as JSON, and arrays still in Flower's serialised form."""

    header: str
    arrays: ArrayRecord | None = None

    @classmethod
    def of(cls, header: Task | Collect | Reply, arrays: ArrayRecord | None = None) -> "Packet":
        return cls(header.model_dump_json(), arrays)

    @classmethod
    def from_record(cls, record: RecordDict) -> "Packet":
        header = str(part(record, "header", ConfigRecord)["json"])
        return cls(header, arrays_of(record))

    def to_record(self) -> RecordDict:
        record = RecordDict({"header": ConfigRecord({"json": self.header})})
        if self.arrays is not None:
            record["weights"] = self.arrays
        return record

    def parse(self) -> Header:
        return _HEADERS.validate_json(self.header)

    @property
    def kind(self) -> str:
        return str(json.loads(self.header)["kind"])

    @property
    def run_id(self) -> str | None:
        """Of a task, also if it is of another protocol."""
        found: str | None = json.loads(self.header).get("run", {}).get("id")
        return found

    def is_same(self, other: "Packet") -> bool:
        own, others = ({k: a.data for k, a in (p.arrays or {}).items()} for p in (self, other))
        return self.header == other.header and own == others

    def has(self, what: Literal["encoder", "model"]) -> bool:
        return f"{ENCODER if what == 'encoder' else ''}floats" in (self.arrays or ())

    def adding(self, arrays: ArrayRecord) -> "Packet":
        return Packet(self.header, ArrayRecord(dict(self.arrays or {}) | dict(arrays)))

    def weights(self, copy: int = 0) -> Weights:
        return from_arrays(self._carried(), copy)

    def encoder(self) -> Weights:
        return _unpacked(self._carried(), ENCODER)

    def given(self) -> NamedArrays:
        """What the method sends beside the model."""
        named = self._carried().items()
        return {name.removeprefix(GIVEN): view(a) for name, a in named if name.startswith(GIVEN)}

    def sums(self, schema: Schema) -> NamedArrays:
        return from_wire(schema, view(self._carried()[SUMS]).data.cast("B"))

    def _carried(self) -> ArrayRecord:
        if self.arrays is None:
            raise ValueError("The message should carry arrays, and has none.")
        return self.arrays


def to_arrays(*models: Weights) -> ArrayRecord:
    named = (each.named(_prefix(copy)).items() for copy, each in enumerate(models))
    return ArrayRecord({name: packed(array) for items in named for name, array in items})


def from_arrays(arrays: ArrayRecord, copy: int = 0) -> Weights:
    return _unpacked(arrays, _prefix(copy))


def record_of(arrays: NamedArrays, prefix: str = "") -> ArrayRecord:
    return ArrayRecord({prefix + name: packed(array) for name, array in arrays.items()})


def sums_record(schema: Schema, arrays: NamedArrays) -> ArrayRecord:
    parts = [arrays[name].ravel() for name in in_wire_order(schema)]
    return ArrayRecord({SUMS: joined(np.dtype("u1"), (sum(p.nbytes for p in parts),), parts)})


def _unpacked(arrays: ArrayRecord, prefix: str) -> Weights:
    return Weights(view(arrays[f"{prefix}floats"]), view(arrays[f"{prefix}integers"]))


def _prefix(copy: int) -> str:
    return f"copy{copy}/" if copy else ""
