"""`-m`: checks every job, then has Hydra's launcher run those that are not finished."""

import hashlib
import json
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from frugalfed import api, config
from frugalfed.cli.tables import Jobs
from frugalfed.core.errors import FrugalfedError, InputError, WaitingForLabels
from frugalfed.core.settings import Settings
from frugalfed.report.figures import percent
from frugalfed.report.terminal import console, show_rows
from frugalfed.results.run_folder import RunFolder


def job_folder(settings: Settings) -> Path:
    """Named by what decides the result, so that a sweep started again finds its runs."""
    deciding = json.dumps(settings.deciding(), sort_keys=True)
    digest = hashlib.sha256(deciding.encode()).hexdigest()[:10]
    return Path(settings.run_dir or "runs", f"{settings.name}-{digest}").absolute()


def job_names(jobs: Sequence[Sequence[str]]) -> list[str]:
    shared = set.intersection(*map(set, jobs))
    return [" ".join(w for w in job if w not in shared) or "the only job" for job in jobs]


def sweep(jobs: Jobs) -> int:
    names, folders, pending = job_names(jobs.overrides), [], {}
    for name, job in zip(names, jobs.overrides, strict=True):
        try:
            settings = config.compose_job(job)
            folders.append(job_folder(settings))
            if _status(folders[-1]) != "finished":
                api.checked(settings)
                pending[folders[-1]] = settings
        except InputError as error:
            raise InputError(f"In {name}: {error}") from None
    jobs.write_plan(folders)
    if pending:
        own = [word for word in jobs.overrides[0] if word.lstrip("+~").startswith("hydra")]
        _launch(list(pending.values()), own, folders[0].parent)
    rows = [["Job", "Status", "Labels", "Accuracy", "Run folder"]]
    for name, path in zip(names, folders, strict=True):
        summary = RunFolder(path).summary() if _status(path) == "finished" else None
        figures = [str(summary.labels), percent(summary.accuracy)] if summary else ["-", "-"]
        rows.append([name, _status(path) or "failed", *figures, str(path)])
    show_rows(rows)
    console().print(
        f"To compare: frugalfed report {shlex.quote(str(folders[0].parent))} --out all.html"
    )
    unfinished = {_status(path) for path in folders} - {"finished"}
    return WaitingForLabels.exit_status if unfinished == {"waiting"} else int(bool(unfinished))


def _status(path: Path) -> str | None:
    return RunFolder(path).summary().status if (path / "config.yaml").exists() else None


def _launch(jobs: list[Settings], hydra_overrides: Sequence[str], parent: Path) -> None:
    """Hydra sweeps over the jobs' numbers, since a table's jobs are no product of values."""

    def run_numbered(values: DictConfig) -> None:
        run_job(jobs[values.job])

    # `hydra.main` is the public way to launchers, and it reads nothing but the command line.
    own_files = config.quoted(f"run_dir={parent / '.hydra'}", sweep=False).partition("=")[2]
    words = [f"hydra.sweep.dir={own_files}", *hydra_overrides, f"+job=range({len(jobs)})"]
    with config.own_hydra(), patch.object(sys, "argv", ["frugalfed", "--multirun", *words]):
        hydra.main(f"pkg://{config.CONFIG_MODULE}", config.CONFIG_NAME, "1.3")(run_numbered)()


def run_job(settings: Settings) -> None:
    """Start or resume one job. A failure is shown, and does not stop the others."""
    path = job_folder(settings)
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
