"""What holds for all published weights: they say what inputs they expect, and load whole."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frugalfed.core.errors import InputError

CLASSIFIERS = ("head", "fc", "classifier")


@dataclass(frozen=True)
class Inputs:
    """The images that some weights were trained on. Mean and std are of pixels scaled to 0..1."""

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of_timm(cls, record: Mapping[str, Any]) -> "Inputs":
        return cls(record["input_size"][-1], tuple(record["mean"]), tuple(record["std"]))


IMAGENET = Inputs(224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@contextmanager
def reading(name: str, file: Path | None) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the hub, safetensors and torch each raise their own
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        page = name if "/" in name else f"timm/{name}"
        fix = (
            "Check that model.architecture is the model that they belong to."
            if file
            else f"Check the name, or fetch the files at huggingface.co/{page} "
            "and set model.pretrained to their model.safetensors."
        )
        raise InputError(
            f"The weights of {name} could not be read from {file or 'the hub'} ({reason}). {fix}"
        ) from None


def require_whole(
    name: str,
    file: Path | None,
    missing: Iterable[str],
    unused: Iterable[str],
    optional: Iterable[str] = (),
) -> None:
    """Refuse weights that leave a tensor random, or have more, outside the `optional` modules."""
    prefixes = tuple(f"{part}." for part in (*CLASSIFIERS, *optional))
    faults = [
        f"{len(names)} tensors {fault}, such as {names[0]}"
        for fault, keys in (("are missing or of another shape", missing), ("have no place", unused))
        if (names := sorted(key for key in keys if not f"{key}.".startswith(prefixes)))
    ]
    if faults:
        raise InputError(
            f"The weights from {file or 'the hub'} do not fit {name}: {'; '.join(faults)}. "
            "Set model.architecture to the model that they belong to."
        )
