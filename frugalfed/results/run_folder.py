"""The run folder: its files, their format, and its one writer."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import save

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.files import PARTIAL_SUFFIX, is_locked, locked, write_bytes, write_json
from frugalfed.core.settings import Params, Settings, validated
from frugalfed.nn.blueprint import MODEL_FILE, read_tensors
from frugalfed.results.evaluation import Evaluation

FORMAT = 1
PACKAGES = ("frugalfed", "flwr", "torch", "torchvision", "numpy", "scikit-learn", "pillow")


class Cycle(Params):
    """How a cycle ended."""

    labels: int  # the hold-outs included
    label_counts: dict[str, list[int]]  # trained on, per site and class
    accuracy: float | None
    balanced_accuracy: float | None
    auc: float | None
    evaluation: Evaluation
    per_site: dict[str, Evaluation]  # where sites score their own hold-outs
    withheld: int  # held-out images that sites kept out of their figures, as too few
    evaluated_on: list[str]
    model_sha256: str
    # Per real site: its new labels that the model before had a guess for, and the wrong guesses.
    corrections: dict[str, tuple[int, int]] = Field(default_factory=dict)


class Waiting(Params):
    cycle: int
    since: datetime
    owed: dict[str, int]  # open requests per site


class Summary(Params):
    """`summary.json`. The figures are those of the last model, never of the best round."""

    format: int = FORMAT
    status: Literal["new", "running", "waiting", "stopped", "failed", "finished"] = "new"
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    auc: float | None = None
    labels: int = 0
    seconds: float = 0
    model_sha256: str | None = None
    error: str | None = None
    exit_status: int | None = None
    waiting: Waiting | None = None
    classes: tuple[str, ...] = ()
    cycles: tuple[Cycle, ...] = ()


@dataclass(frozen=True)
class Checkpoint:
    state: dict[str, Any]
    arrays: NamedArrays


class RunFolder:
    def __init__(self, path: Path) -> None:
        """Open a folder that exists."""
        self.path = path.absolute()
        self.model_file = self.path / MODEL_FILE
        self.metrics_file = self.path / "metrics.jsonl"
        self.log_file = self.path / "run.log"
        self.report_file = self.path / "report.html"
        self._summary_file = self.path / "summary.json"
        self._checkpoint_file = self.path / "checkpoint" / "server.safetensors"
        config_file = self.path / "config.yaml"
        if not config_file.is_file():
            raise InputError(f"{path} has no config.yaml. Name the folder that the run printed.")
        try:
            config = yaml.safe_load(config_file.read_bytes())
            if config.pop("format") > FORMAT:
                raise InputError(f"{path} comes from a newer frugalfed. Upgrade to open it.")
            self.id: str = config.pop("run_id")
            self.versions: dict[str, str] = config.pop("versions")
        except (yaml.YAMLError, AttributeError, KeyError, TypeError):
            raise InputError(f"{config_file} is damaged, or is not a run's. Restore it.") from None
        self.settings = validated(Settings, config)

    @classmethod
    def create(cls, settings: Settings) -> "RunFolder":
        path = _claim(settings)
        config = {
            "format": FORMAT,
            "run_id": uuid.uuid4().hex,
            **settings.model_dump(mode="json"),
            "versions": installed_versions(),
        }
        with _locked(path):
            check_unused(path)  # again, now that no other run can take it
            write_bytes(path / "config.yaml", yaml.safe_dump(config, sort_keys=False).encode())
        return cls(path)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the folder's one writer."""
        with _locked(self.path):
            for leftover in self.path.rglob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink(missing_ok=True)
            yield

    def is_running(self) -> bool:
        return is_locked(self.path / ".lock")

    def summary(self) -> Summary:
        if not self._summary_file.exists():
            return Summary()
        try:
            return Summary.model_validate_json(self._summary_file.read_bytes())
        except ValidationError:
            raise InputError(f"{self._summary_file} is damaged. Delete it, then resume.") from None

    def update_summary(self, **changes: Any) -> None:
        summary = self.summary().model_copy(update=changes)
        write_json(self._summary_file, summary.model_dump(mode="json"))

    def go_on_file(self, cycle: int) -> Path:
        """If it exists, that cycle waits no longer for labels. Any process may write it."""
        return self.path / "checkpoint" / f"go-on-{cycle}"

    def metrics(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in Tail(self.metrics_file).lines()]

    def append_metrics(self, line: dict[str, Any]) -> None:
        with self.metrics_file.open("a") as file:
            file.write(json.dumps(line) + "\n")

    def append_log(self, text: str) -> None:
        with self.log_file.open("a", encoding="utf-8") as file:
            file.write(text + "\n")

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        with self.metrics_file.open("ab") as file:
            os.fsync(file.fileno())
            metadata = {"state": json.dumps(checkpoint.state), "metrics_bytes": str(file.tell())}
        write_bytes(self._checkpoint_file, save(checkpoint.arrays, metadata))

    def rewind(self) -> Checkpoint | None:
        """Return the last checkpoint, and drop the metrics of rounds that came after it."""
        checkpoint, kept = None, 0
        if self._checkpoint_file.exists():
            try:
                arrays, metadata = read_tensors(self._checkpoint_file)
            except SafetensorError:
                raise InputError(
                    f"{self._checkpoint_file} is damaged. Restore it, or delete it to start again "
                    "from round 1 with the same labels."
                ) from None
            checkpoint = Checkpoint(json.loads(metadata["state"]), arrays)
            kept = int(metadata["metrics_bytes"])
        with self.metrics_file.open("ab") as file:
            file.truncate(min(kept, file.tell()))
        return checkpoint


class Tail:
    """Reads the whole lines that another process has added to a file since the last call."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def lines(self) -> list[str]:
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            # A resumed run cuts its metrics back to the checkpoint.
            self._offset = file.seek(min(self._offset, file.seek(0, os.SEEK_END)))
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        return whole.decode().split("\n") if newline else []


def installed_versions() -> dict[str, str]:
    return {package: version(package) for package in PACKAGES}


def check_unused(path: Path) -> None:
    if path.is_file() or (path.is_dir() and any(p.name != ".lock" for p in path.iterdir())):
        raise InputError(
            f"{path} exists, and a run never overwrites anything. "
            "Choose another run_dir, or go on with that run by `frugalfed resume`."
        )


def _claim(settings: Settings) -> Path:
    if settings.run_dir is not None:
        path = Path(settings.run_dir)
        check_unused(path)
        path.mkdir(parents=True, exist_ok=True)
        return path
    Path("runs").mkdir(exist_ok=True)
    attempts = count(1)
    while True:
        suffix = f"-{attempt}" if (attempt := next(attempts)) > 1 else ""
        path = Path("runs", f"{date.today()}-{settings.name}{suffix}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        return path


def _locked(path: Path) -> AbstractContextManager[None]:
    return locked(path / ".lock", f"Another process is running {path}. Wait for it, or stop it.")
