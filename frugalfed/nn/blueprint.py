"""What it takes to rebuild a model, and the file that stores one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from frugalfed.core import formats
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.core.settings import Method, Params, Preprocessing, Settings
from frugalfed.nn.decision import Decision

MODEL_FILE = "model.safetensors"
# On the tensors and the JSON. Format 2 adds a decision, which a reader of format 1 would overlook.
STEPS: formats.Steps = {2: lambda stored: stored | {"decision": "{}"}}
MODEL_FORMAT = formats.newest(STEPS)


class Blueprint(Params):
    model: Method
    classes: tuple[str, ...]
    preprocessing: Preprocessing

    @classmethod
    def of(cls, settings: Settings, classes: tuple[str, ...]) -> "Blueprint":
        model = Method(name=settings.model.name, **settings.model.options)
        return cls(model=model, classes=classes, preprocessing=settings.dataset.preprocessing)


def read_tensors(path: Path) -> tuple[NamedArrays, dict[str, str]]:
    """A safetensors file's arrays and metadata."""
    with safe_open(path, "np") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata() or {}


@dataclass(frozen=True)
class SavedModel:
    blueprint: Blueprint
    tensors: NamedArrays
    decision: Decision = field(default_factory=Decision)

    def write(self, path: Path) -> None:
        metadata = {
            # The key `format` is taken: other libraries expect a framework's name there.
            "format": "pt",
            "frugalfed_format": "1",  # the oldest that holds it
            "blueprint": self.blueprint.model_dump_json(),
        }
        if self.decision != Decision():
            metadata["frugalfed_format"] = str(MODEL_FORMAT)
            metadata["decision"] = self.decision.model_dump_json()
        write_bytes(path, save(self.tensors, metadata))

    @classmethod
    def read(cls, path: Path) -> "SavedModel":
        """Read a model file, or the one in a run folder."""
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
            decision = Decision.model_validate_json(stored["decision"])
            return cls(blueprint, stored["tensors"], decision)
        except (SafetensorError, KeyError, ValidationError):
            raise InputError(
                f"{path} is damaged, or is no frugalfed model. Copy it again."
            ) from None
