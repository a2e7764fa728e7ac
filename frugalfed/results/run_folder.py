"""The run folder: its files, their format, and its one writer."""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import date, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import TypeAdapter, ValidationError

from frugalfed.core import formats
from frugalfed.core.errors import InputError
from frugalfed.core.files import PARTIAL_SUFFIX, is_locked, locked, write_bytes, write_json
from frugalfed.core.settings import Params, Settings
from frugalfed.core.yaml_file import read_yaml
from frugalfed.data.cases import PLAIN, Form
from frugalfed.nn.blueprint import MODEL_FILE, SavedModel
from frugalfed.protocol.privacy import Promise
from frugalfed.protocol.roster import Roster
from frugalfed.results.checkpoint import Checkpoint
from frugalfed.results.cycle import Cycle
from frugalfed.results.evaluation import HEADLINE
from frugalfed.results.run_formats import FORMAT, STEPS
from frugalfed.results.tail import Tail

CONFIG_FILE = "config.yaml"
PACKAGES = ("frugalfed", "flwr", "torch", "torchvision", "numpy", "scikit-learn", "pillow")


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
    privacy: Promise | None = None  # with any further cycles, the combined epsilon
    classes: tuple[str, ...] = ()
    form: Form = PLAIN
    cycles: tuple[Cycle, ...] = ()


class RunFolder:
    def __init__(self, path: Path) -> None:
        """Open a folder that exists."""
        self.path = path.absolute()
        self.model_file = self.path / MODEL_FILE
        self.models = self.path / "models"
        self.metrics_file = self.path / "metrics.jsonl"
        self.log_file = self.path / "run.log"
        self.report_file = self.path / "report.html"
        # If it exists, the run ends at its last whole cycle. Any process may write it.
        self.finish_file = self.path / "checkpoint" / "finish"
        self._scoring_file = self.path / "checkpoint" / "scoring"
        self._summary_file = self.path / "summary.json"
        self.checkpoint_file = self.path / "checkpoint" / "server.safetensors"
        self._cycle_start_file = self.path / "checkpoint" / "cycle-start.safetensors"
        # If it exists, the run had finished, and its checkpoint is not yet one to go on from.
        self.reopened_file = self.path / "checkpoint" / "reopened"
        if not (path / CONFIG_FILE).is_file():
            raise InputError(f"{path} has no {CONFIG_FILE}. Name the folder that the run printed.")
        self.read_config()

    def read_config(self) -> None:
        file = read_yaml(config_file := self.path / CONFIG_FILE)
        try:
            config = formats.migrated(file.values, file.values.pop("format"), STEPS, self.path)
            self.id: str = config.pop("run_id")
            self.versions: dict[str, str] = config.pop("versions")
        except (AttributeError, KeyError, TypeError):
            raise InputError(f"{config_file} is damaged, or is not a run's. Restore it.") from None
        self.settings = file.validated(Settings, config)

    @classmethod
    def create(cls, settings: Settings) -> "RunFolder":
        path = _claim(settings)
        with _locked(path):
            check_unused(path)  # again, now that no other run can take it
            _keep_private(path)
            _write_config(path, uuid.uuid4().hex, settings, installed_versions())
        return cls(path)

    def keep_settings(self, settings: Settings) -> None:
        _write_config(self.path, self.id, settings, self.versions)
        self.settings = settings

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the folder's one writer."""
        with _locked(self.path):
            _keep_private(self.path)
            for leftover in self.path.rglob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink(missing_ok=True)
            yield

    def check_sites(self) -> None:
        """Before a pilot is resumed. Making such a site anew would lose its labels."""
        for site in self.settings.sites if self.settings.superlink is None else ():
            if not Path(site, "site.yaml").is_file():
                raise InputError(
                    f"The run's site folder is no longer at {site}. If its disk is not mounted, "
                    "mount it. If it has moved, give its new path under `sites` in "
                    f"{self.path / CONFIG_FILE}."
                )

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
        changes |= {"privacy": Promise.of(self.settings)}
        summary = self.summary().model_copy(update=changes)
        write_json(self._summary_file, summary.model_dump(mode="json"))

    def summarise(self, cycles: Sequence[Cycle], classes: Sequence[str], seconds: float) -> None:
        if self.settings.superlink is None:  # a deployed run replaces it as it goes
            self.report_file.unlink(missing_ok=True)  # it tells of an earlier cycle
        headline = cycles[-1].model_dump(include={*HEADLINE, "labels", "model_sha256"})
        self.update_summary(
            **headline, classes=tuple(classes), cycles=tuple(cycles), seconds=round(seconds, 2)
        )

    def cycle_model(self, cycle: int) -> Path:
        return self.models / f"cycle-{cycle}.safetensors"

    def cycle_models(self) -> dict[int, Path]:
        """Those that are kept. A finished run of format 1 has only its last."""
        files = {cycle: self.cycle_model(cycle) for cycle in range(1, self.settings.cycles + 1)}
        kept = {cycle: file for cycle, file in files.items() if file.exists()}
        return kept or ({self.settings.cycles: self.model_file} if self.model_file.exists() else {})

    def keep_last_model(self, cycle: int) -> None:
        SavedModel.read(self.cycle_model(cycle)).write(self.model_file)

    def ask_to_finish(self) -> None:
        summary = self.summary()
        # Format 1 kept no cycle's model, but while a run waits, its checkpoint is the last one's.
        if not (self.cycle_models() or (summary.cycles and summary.waiting)):
            raise InputError(
                f"{self.path} has no whole cycle's model to end with. Resume it to the end of "
                "this cycle; --no-wait goes on with the labels that have come."
            )
        write_bytes(self.finish_file, b"")

    @property
    def scoring_id(self) -> str | None:
        """While a finished run is scored again: the id under which sites know that work.

        To them it is a run of its own, with its own approval, masks and snapshot of the labels.
        """
        return self._scoring_file.read_text() if self._scoring_file.exists() else None

    def ask_to_score_again(self) -> None:
        if self.settings.is_private:
            raise InputError(
                "A private run cannot be scored again: that would spend more of its patients' "
                "budget. Each site can score the model for itself with `frugalfed evaluate`."
            )
        if not self.settings.sites:
            raise InputError(f"{self.path} was scored on a test set, which gets no new labels.")
        if self.scoring_id is not None:
            return
        if self.summary().status != "finished":
            raise InputError(
                f"{self.path} has not finished, and its next cycle will use the new held-out "
                "labels. Leave out --score."
            )
        write_bytes(self._scoring_file, uuid.uuid4().hex.encode())
        self.update_summary(status="stopped")

    def end_scoring(self) -> None:
        """Be a finished run again, whether or not the new scores have come."""
        self.update_summary(status="finished", error=None, exit_status=None)
        self._scoring_file.unlink(missing_ok=True)

    def roster(self) -> Roster:
        """Empty, unless the run is masked or deployed, and has met its sites."""
        if not (file := self.path / "roster.json").exists():
            return ()
        try:
            return TypeAdapter(Roster).validate_json(file.read_bytes())
        except ValidationError:
            raise InputError(f"{file} is damaged. Restore it, or start a new run.") from None

    def keep_roster(self, roster: Roster) -> None:
        """Under new masking keys a site answers a step again, and that is a new attempt."""
        kept = self.roster()
        if [member.keys for member in kept] == [member.keys for member in roster]:
            return
        if kept and self.settings.secure:
            self.begin_attempt()
        write_json(self.path / "roster.json", [member.model_dump() for member in roster])

    def fixed_file(self, cycle: int) -> Path:
        """If it exists, that cycle has its labels, and no site may join it."""
        return self.path / "checkpoint" / f"fixed-{cycle}"

    def attempt(self) -> int:
        """How often a cycle of this secure run has been started again."""
        return len(list(self.path.glob("checkpoint/attempt-*")))

    def mark_cycle_start(self) -> None:
        """Keep the checkpoint as it is now, for `return_to_cycle_start`."""
        if self.checkpoint_file.exists():
            write_bytes(self._cycle_start_file, self.checkpoint_file.read_bytes())

    def return_to_cycle_start(self) -> None:
        if self._cycle_start_file.exists():
            write_bytes(self.checkpoint_file, self._cycle_start_file.read_bytes())
        else:
            self.checkpoint_file.unlink(missing_ok=True)
        self.begin_attempt()

    def begin_attempt(self) -> None:
        write_bytes(self.path / "checkpoint" / f"attempt-{self.attempt() + 1}", b"")

    def go_on_file(self, cycle: int) -> Path:
        """If it exists, that cycle waits no longer for labels. Any process may write it."""
        return self.path / "checkpoint" / f"go-on-{cycle}"

    def metrics(self) -> list[dict[str, Any]]:
        rounds = []
        for number, line in enumerate(Tail(self.metrics_file).lines(), 1):
            try:
                rounds.append(json.loads(line))
            except json.JSONDecodeError:
                raise InputError(
                    f"{self.metrics_file}, line {number}, is damaged. Delete that line: "
                    "only the report's curves use it."
                ) from None
        return rounds

    def append_metrics(self, line: dict[str, Any]) -> None:
        with self.metrics_file.open("a") as file:
            file.write(json.dumps(line) + "\n")

    def append_log(self, text: str) -> None:
        with self.log_file.open("a", encoding="utf-8") as file:
            file.write(text + "\n")

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        with self.metrics_file.open("ab") as file:
            os.fsync(file.fileno())
            metrics_bytes = file.tell()
        checkpoint.write(self.checkpoint_file, metrics_bytes)

    def keep_only(self, checkpoint: Checkpoint) -> None:
        """Write a finished run's last checkpoint, and drop any other."""
        self.write_checkpoint(checkpoint)
        self._cycle_start_file.unlink(missing_ok=True)

    def reopen(self, ended: int) -> None:
        """Drop what a finished run has left of a cycle that was cut short."""
        for file in (self.fixed_file(ended + 1), self.go_on_file(ended + 1)):
            file.unlink(missing_ok=True)
        kept = (json.dumps(line) + "\n" for line in self.metrics() if line["cycle"] <= ended)
        write_bytes(self.metrics_file, "".join(kept).encode())
        self.write_checkpoint(Checkpoint.read(self.checkpoint_file)[0])
        write_bytes(self.reopened_file, b"")

    def rewind(self) -> Checkpoint | None:
        """Return the last checkpoint, and drop the metrics and models that came after it."""
        checkpoint, kept = None, 0
        if self.checkpoint_file.exists():
            checkpoint, kept = Checkpoint.read(self.checkpoint_file)
        with self.metrics_file.open("a+b") as file:
            file.seek(0)
            whole = file.truncate(file.read(kept).rfind(b"\n") + 1)
        if whole < kept:
            self.append_log("Warning: metrics.jsonl was cut short, so some rounds' lines are lost.")
        ended = len(checkpoint.state.get("cycles", ())) if checkpoint else 0
        for cycle in range(ended + 1, self.settings.cycles + 1):
            self.cycle_model(cycle).unlink(missing_ok=True)
        return checkpoint


def find_model(path: Path, cycle: int | None = None) -> Path:
    """A model's file: `path` itself, or that run's latest, or that of one of its cycles."""
    if not path.is_dir() or (cycle is None and (path / MODEL_FILE).exists()):
        if cycle is not None and path.is_file():
            raise InputError(f"{path} is one model. Leave out --cycle, or name its run's folder.")
        return path
    if not (kept := RunFolder(path).cycle_models()):
        raise InputError(f"{path} has no model yet. `frugalfed resume` goes on to a cycle's end.")
    if cycle is not None and cycle not in kept:
        numbers = ", ".join(map(str, kept))
        raise InputError(f"{path} has no model of cycle {cycle}. Choose from: {numbers}.")
    return kept[cycle or max(kept)]


def installed_versions() -> dict[str, str]:
    return {package: version(package) for package in PACKAGES}


def check_unused(path: Path) -> None:
    if path.is_file() or (path.is_dir() and any(p.name != ".lock" for p in path.iterdir())):
        raise InputError(
            f"{path} exists, and a run never overwrites anything. "
            "Choose another run_dir, or go on with that run by `frugalfed resume`."
        )


def _write_config(path: Path, run_id: str, settings: Settings, versions: dict[str, str]) -> None:
    config = {"format": FORMAT, "run_id": run_id, **settings.model_dump(mode="json")}
    text = yaml.safe_dump(config | {"versions": versions}, sort_keys=False)
    write_bytes(path / CONFIG_FILE, text.encode())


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


def _keep_private(path: Path) -> None:
    """Its checkpoint and models can tell of patients, so only its owner may look inside."""
    with suppress(PermissionError):  # another user's folder, which they have chosen to share
        path.chmod(0o700)


def _locked(path: Path) -> AbstractContextManager[None]:
    return locked(path / ".lock", f"Another process is running {path}. Wait for it, or stop it.")
