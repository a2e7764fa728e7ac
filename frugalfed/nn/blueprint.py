"""What it takes to rebuild a model, and the file that stores one."""

from dataclasses import dataclass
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

MODEL_FILE = "model.safetensors"
STEPS: formats.Steps = {}  # on the tensors and the blueprint's JSON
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

    def write(self, path: Path) -> None:
        metadata = {
            # The key `format` is taken: other libraries expect a framework's name there.
            "format": "pt",
            "frugalfed_format": str(MODEL_FORMAT),
            "blueprint": self.blueprint.model_dump_json(),
        }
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
            stored: dict[str, Any] = {"tensors": tensors, "blueprint": metadata["blueprint"]}
            stored = formats.migrated(stored, int(metadata["frugalfed_format"]), STEPS, path)
            return cls(Blueprint.model_validate_json(stored["blueprint"]), stored["tensors"])
        except (SafetensorError, KeyError, ValidationError):
            raise InputError(
                f"{path} is damaged, or is no frugalfed model. Copy it again."
            ) from None
