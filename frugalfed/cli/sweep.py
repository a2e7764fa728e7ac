"""`-m`: checks every job, then has Hydra's launcher run those that are not finished."""

import hashlib
import json
import shlex
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra import initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from pydantic import BaseModel

from frugalfed import api, config
from frugalfed.cli.tables import Jobs
from frugalfed.core.errors import FrugalfedError, InputError, WaitingForLabels
from frugalfed.core.registry import MODELS, QUERIES
from frugalfed.core.settings import Settings
from frugalfed.report.terminal import console, show_rows
from frugalfed.results.evaluation import score_text
from frugalfed.results.run_folder import RunFolder
from frugalfed.strategies.method import method_of


def job_digest(settings: Settings) -> str:
    """A hash of what decides the result. A method's option at its default is left out."""
    values = settings.deciding()
    options = {"strategy": method_of(settings).options_from(settings)}
    for registry in (QUERIES, MODELS):
        if (chosen := getattr(settings, registry.kind)).name in registry.names():
            options[registry.kind] = registry.build(chosen.name, chosen.options)
    for group, built in options.items():
        if isinstance(built, BaseModel):
            rest = {k: v for k, v in values[group].items() if k not in type(built).model_fields}
            values[group] = rest | built.model_dump(mode="json", exclude_defaults=True)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:10]


def job_folder(settings: Settings, digests: dict[Path, str | None]) -> Path:
    """The job's run from an earlier sweep, however that named it, or else a new folder.

    `digests` remembers the folders that have been read.
    """
    wanted, parent = job_digest(settings), Path(settings.run_dir or "runs").absolute()
    for path in sorted(parent.glob(f"{settings.name}-{'[0-9a-f]' * 10}")):
        if path not in digests:
            digests[path] = None
            with suppress(InputError):  # no run, or one of a method that is not installed
                digests[path] = job_digest(RunFolder(path).settings)
        if digests[path] == wanted:
            return path
    return parent / f"{settings.name}-{wanted}"


def job_names(jobs: Sequence[Sequence[str]]) -> list[str]:
    shared = set.intersection(*map(set, jobs))
    return [" ".join(w for w in job if w not in shared) or "the only job" for job in jobs]


def sweep(jobs: Jobs) -> int:
    names, folders, pending = job_names(jobs.overrides), [], {}
    digests: dict[Path, str | None] = {}
    for name, job in zip(names, jobs.overrides, strict=True):
        try:
            settings = config.compose_job(job)
            folders.append(job_folder(settings, digests))
            if _status(folders[-1]) != "finished":
                api.checked(settings)
                pending[folders[-1]] = settings
        except InputError as error:
            raise InputError(f"In {name}: {error}") from None
    jobs.write_plan(folders)
    if pending:
        own = [word for word in jobs.overrides[0] if word.lstrip("+~").startswith("hydra")]
        _launch(list(pending.items()), own, folders[0].parent)
    rows = [["Job", "Status", "Labels", "Score", "Run folder"]]
    for name, path in zip(names, folders, strict=True):
        summary = RunFolder(path).summary() if _status(path) == "finished" else None
        figures = ["-", "-"]
        if summary is not None:
            figures = [str(summary.labels), score_text(summary.accuracy, summary.auc) or "-"]
        rows.append([name, _status(path) or "failed", *figures, str(path)])
    show_rows(rows)
    console().print(
        f"To compare: frugalfed report {shlex.quote(str(folders[0].parent))} --out all.html"
    )
    unfinished = {_status(path) for path in folders} - {"finished"}
    return WaitingForLabels.exit_status if unfinished == {"waiting"} else int(bool(unfinished))


def _status(path: Path) -> str | None:
    return RunFolder(path).summary().status if (path / "config.yaml").exists() else None


def _launch(
    jobs: list[tuple[Path, Settings]], hydra_overrides: Sequence[str], parent: Path
) -> None:
    """Hydra sweeps over the jobs' numbers, since a table's jobs are no product of values."""

    def run_numbered(values: DictConfig) -> None:
        run_job(*jobs[values.job])

    own_files = config.quoted(f"run_dir={parent / '.hydra'}", sweep=False).partition("=")[2]
    words = [f"hydra.sweep.dir={own_files}", *hydra_overrides, f"+job=range({len(jobs)})"]
    # `hydra.main` does the same, but its parser of the command line fails on Python 3.14.
    with config.own_hydra(), initialize_config_module(config.CONFIG_MODULE, version_base="1.3"):
        runner = GlobalHydra.instance().hydra
        assert runner is not None
        runner.multirun(config.CONFIG_NAME, run_numbered, words)


def run_job(path: Path, settings: Settings) -> None:
    """Start or resume one job. A failure is shown, and does not stop the others."""
    hydra_config = HydraConfig.get()
    alone = hydra_config.runtime.choices["hydra/launcher"] == "basic"
    # Jobs that run side by side already fill the cores.
    engine = settings.engine.model_copy(
        update={"workers": settings.engine.workers or (None if alone else 1)}
    )
    console(stderr=True).print(f"Job {hydra_config.job.num + 1}: {path}")
    try:
        if _status(path) is None:
            placed = settings.model_copy(update={"run_dir": str(path), "engine": engine})
            api.start(placed, progress=alone)
        else:
            api.go_on(RunFolder(path), progress=alone)
    except (FrugalfedError, OSError) as error:
        console(stderr=True).print(f"{path}: {error}")
    except Exception:
        traceback.print_exc()
