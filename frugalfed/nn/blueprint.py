"""What it takes to rebuild a model, and the file that stores one."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from frugalfed.core import formats
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.core.settings import Method, Params, Preprocessing, SiteSettings
from frugalfed.data.cases import PLAIN, Form
from frugalfed.nn.description import Description, Guarantee, Origin
from frugalfed.nn.familiar import Familiar
from frugalfed.nn.tensor_names import with_published_names, with_short_names
from frugalfed.protocol.weights import sha256_of
from frugalfed.targets.decision import Decision

MODEL_FILE = "model.safetensors"
ENCODERS = "encoders"  # a folder, beside the files that hold only a head


class Blueprint(Params):
    model: Method
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    target: str = "one_class"  # the kind of label, in `targets.target.TARGETS`
    parts: tuple[str, ...] = ()  # as in a `Form`
    cases: str | None = None  # likewise

    @classmethod
    def of(
        cls, settings: SiteSettings, classes: tuple[str, ...], form: Form = PLAIN
    ) -> "Blueprint":
        model = Method(name=settings.model.name, **settings.model.options)
        return cls(
            model=model,
            classes=classes,
            preprocessing=settings.dataset.preprocessing,
            target="findings" if form.findings else "one_class",
            parts=form.parts,
            cases=form.cases,
        )

    @property
    def form(self) -> Form:
        return Form(findings=self.target == "findings", parts=self.parts, cases=self.cases)

    @property
    def model_type(self) -> str | None:
        """What transformers calls this encoder, if it is one of that library's."""
        config = self.model.options.get("config") if self.model.name == "encoder" else None
        return config.get("model_type") if config else None

    @property
    def has_two_trunks(self) -> bool:
        return self.model.name == "encoder" and "beside" in self.model.options

    def sha256_of(self, tensors: NamedArrays) -> str:
        """The hash of tensors that are named as a model file has them."""
        return sha256_of(with_short_names(tensors, self.model_type))

    def encoder_name(self, tensors: NamedArrays) -> str:
        """A hash of all that decides an image's features. The classes play no part in it."""
        inputs = {"size", "channels", "mean", "std"}  # the decoder comes before the encoder
        facts = self.model_dump_json(include={"model": True, "preprocessing": inputs})
        digest = hashlib.sha256(facts.encode())
        digest.update(self.sha256_of(tensors).encode())
        return digest.hexdigest()[:32]


class Frozen(Params):
    """Which of a frozen model's tensors are its head, and the name of the others."""

    encoder: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    head: tuple[str, ...]
    fitted: bool = True  # false for the head that a run starts with, unless a frozen run made it


def _format_3(stored: dict[str, Any]) -> dict[str, Any]:
    """Publish the tensors' names, name the decoder, and part the answers from the calibration."""
    old = Decision.model_validate_json(stored["decision"])
    decision = Decision()
    if old.calibration is not None:
        decision = decision.calibrated(old.calibration, mix=None, decide=True)
    if old.point is not None:
        decision = decision.with_point(old.point)
    values = json.loads(stored["blueprint"])
    values["preprocessing"] |= {"decoder": 2, "window": "auto", "frames": 16}
    blueprint = Blueprint.model_validate(values | {"cases": "file"})
    return stored | {
        "blueprint": blueprint.model_dump_json(),
        "tensors": with_published_names(stored["tensors"], blueprint.model_type),
        "description": Description(decision=decision).model_dump_json(),
    }


# On the tensors and the JSON. Format 2 adds a decision.
STEPS: formats.Steps = {2: lambda stored: stored | {"decision": "{}"}, 3: _format_3}
MODEL_FORMAT = formats.newest(STEPS)


def read_tensors(path: Path) -> tuple[NamedArrays, dict[str, str]]:
    """A safetensors file's arrays and metadata."""
    with safe_open(path, "np") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata() or {}


def encoder_file(models: Path, name: str) -> Path:
    return models / ENCODERS / f"{name}.safetensors"


def read_encoder(models: Path, name: str, blueprint: Blueprint) -> NamedArrays | None:
    """The tensors of an encoder that is kept in that folder, or None if it is gone or damaged."""
    try:
        tensors = load_file(encoder_file(models, name))
    except (OSError, SafetensorError):
        return None
    return tensors if blueprint.encoder_name(tensors) == name else None


def write_encoder(models: Path, name: str, tensors: NamedArrays) -> None:
    write_bytes(encoder_file(models, name), save(tensors))


@dataclass(frozen=True)
class SavedModel:
    """A whole model, with the parts of a `Description`."""

    blueprint: Blueprint
    tensors: NamedArrays
    decision: Decision = field(default_factory=Decision)
    familiar: Familiar | None = None
    guarantee: Guarantee | None = None
    origin: Origin | None = None
    frozen: Frozen | None = None
    source: str | None = None  # of pretrained weights from the hub: OWNER/NAME@REVISION

    @cached_property
    def sha256(self) -> str:
        """A run's `model_sha256`."""
        return self.blueprint.sha256_of(self.tensors)

    @property
    def name(self) -> str:
        """What predictions and exports call the model."""
        return self.name_with(self.decision)

    def name_with(self, decision: Decision) -> str:
        """The start of `sha256`, and of a hash of the decision, which calibrating changes."""
        digest = hashlib.sha256(decision.model_dump_json(exclude_defaults=True).encode())
        return f"{self.sha256[:12]}-{digest.hexdigest()[:6]}"

    @property
    def description(self) -> Description:
        return Description(**{part: getattr(self, part) for part in Description.model_fields})

    def write(self, path: Path) -> None:
        """Write one whole file."""
        write_bytes(path, save(self.tensors, self._metadata()))

    def keep(self, path: Path) -> None:
        """Write one of a folder of models. A frozen model's encoder is written there only once."""
        if self.frozen is None:
            self.write(path)
            return
        encoder = dict(self.tensors)
        head = {name: encoder.pop(name) for name in self.frozen.head}
        if not encoder_file(path.parent, self.frozen.encoder).exists():
            write_encoder(path.parent, self.frozen.encoder, encoder)
        write_bytes(path, save(head, self._metadata() | {"holds": "head"}))

    def _metadata(self) -> dict[str, str]:
        return {
            # The key `format` is taken: other libraries expect a framework's name there.
            "format": "pt",
            "frugalfed_format": str(MODEL_FORMAT),
            "blueprint": self.blueprint.model_dump_json(),
            "description": self.description.model_dump_json(),
            "frozen": self.frozen.model_dump_json() if self.frozen else "",
            "source": self.source or "",
        }

    @classmethod
    def read(cls, path: Path, with_encoder: bool = True) -> "SavedModel":
        """Read a model file, or the one in a run folder. `with_encoder` fills in a lone head."""
        path = path / MODEL_FILE if path.is_dir() else path
        if not path.is_file():
            raise InputError(
                f"{path} does not exist. Name a finished run, or a file in a run's models/."
            )
        try:
            tensors, metadata = read_tensors(path)
            stored: dict[str, Any] = {**metadata, "tensors": tensors}
            stored = formats.migrated(stored, int(metadata["frugalfed_format"]), STEPS, path)
            blueprint = Blueprint.model_validate_json(stored["blueprint"])
            description = Description.model_validate_json(stored["description"])
            frozen = Frozen(**json.loads(stored["frozen"])) if stored.get("frozen") else None
        except (SafetensorError, KeyError, ValueError):
            raise InputError(
                f"{path} is damaged, or is no frugalfed model. Copy it again."
            ) from None
        tensors = stored["tensors"]
        if with_encoder and frozen is not None and stored.get("holds") == "head":
            tensors |= _encoder_beside(path, frozen.encoder, blueprint)
        source = stored.get("source") or None
        return cls(blueprint, tensors, **dict(description), frozen=frozen, source=source)


def _encoder_beside(path: Path, name: str, blueprint: Blueprint) -> NamedArrays:
    models = path.resolve().parent  # a link to the file may lie elsewhere
    if (tensors := read_encoder(models, name, blueprint)) is None:
        raise InputError(
            f"{path} holds only a model's head, and its encoder {encoder_file(models, name)} is "
            "missing or damaged. Restore that file. To move a model, write one whole file where "
            "it was made: frugalfed export MODEL --format safetensors --out FILE"
        )
    return tensors
