"""The Python API, which the commands call too: starting and resuming one run."""

import shlex
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from frugalfed.aggregate.choice import protection_of
from frugalfed.client.query.pool import Query
from frugalfed.config import settings_for, split_overrides
from frugalfed.core.errors import FrugalfedError, InputError, WaitingForLabels
from frugalfed.core.registry import CUSTOM
from frugalfed.core.settings import Settings
from frugalfed.data.dataset import Dataset
from frugalfed.deploy.submit import check_superlink, submit
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.network import ModelFactory, Network
from frugalfed.report.terminal import following
from frugalfed.results.cycle import Cycle
from frugalfed.results.run_folder import RunFolder, check_unused, find_model
from frugalfed.server import further
from frugalfed.simulation.run import NO_CUSTOM, Custom, Simulation
from frugalfed.strategies.method import rounds_per_cycle


@dataclass(frozen=True)
class Result:
    """A finished run. The figures are those of its last model."""

    run_dir: Path
    accuracy: float | None
    balanced_accuracy: float | None
    auc: float | None
    labels: int
    seconds: float
    model_sha256: str | None
    classes: tuple[str, ...] = field(repr=False)
    cycles: tuple[Cycle, ...] = field(repr=False)
    metrics: list[dict[str, Any]] = field(repr=False)
    _model: ModelFactory | None = field(repr=False)

    def load_model(self) -> nn.Module:
        """The trained module, on the CPU and in eval mode. It takes normalised images."""
        return Network.restored(SavedModel.read(self.run_dir), factory=self._model).module


def simulate(
    *overrides: str,
    model: ModelFactory | None = None,
    dataset: Dataset | None = None,
    query: Query | None = None,
    progress: bool = True,
) -> Result:
    """Run a simulation, as `frugalfed simulate` would with the same overrides.

    `model(channels, size, classes)` returns a new module that ends in a linear layer.
    `query(pool, budget, rng)` returns `budget` distinct positions in the pool.
    Bad input raises `InputError`, and any other explained failure `FrugalfedError`.
    """
    custom = _custom(model, dataset, query)
    words = split_overrides(overrides)
    if dataset is not None:
        _, channels, *sides = dataset.train.images.shape
        words = [f"dataset.size={max(sides)}", f"dataset.channels={channels}", *words]
    words += [f"{part}={CUSTOM}" for part, given in vars(custom).items() if given is not None]
    return _result(start(settings_for(words), custom, progress), custom)


def resume(
    run_dir: str | Path,
    *,
    cycles: int | None = None,
    model: ModelFactory | None = None,
    dataset: Dataset | None = None,
    query: Query | None = None,
    progress: bool = True,
) -> Result:
    """Go on with a stopped run, given the same custom parts; a finished one is only read.

    With `cycles`, a run goes on to that many in all, whether or not it has finished.
    """
    folder, custom = RunFolder(Path(run_dir)), _custom(model, dataset, query)
    for part, given in vars(custom).items():
        if given is not None and getattr(folder.settings, part).name != CUSTOM:
            raise InputError(f"{run_dir} was not started with a {part} from Python. Leave it out.")
    if cycles is None:
        go_on(folder, custom, progress)
    else:
        go_further(folder, cycles, custom, progress)
    return _result(folder, custom)


def checked(settings: Settings, custom: Custom = NO_CUSTOM, kept: Path | None = None) -> Simulation:
    if settings.superlink is not None:
        if custom != NO_CUSTOM:
            raise InputError("Parts from Python cannot be deployed. Install them at every site.")
        check_superlink(settings)
    return Simulation(settings, custom, kept)


def start(settings: Settings, custom: Custom = NO_CUSTOM, progress: bool = True) -> RunFolder:
    if settings.run_dir is not None:
        check_unused(Path(settings.run_dir))
    simulation = checked(settings, custom)
    folder = RunFolder.create(settings)
    _drive(folder, simulation, progress)
    return folder


def go_on(folder: RunFolder, custom: Custom = NO_CUSTOM, progress: bool = True) -> None:
    if folder.summary().status != "finished":
        folder.check_sites()
        _drive(folder, checked(folder.settings, custom, folder.models), progress)
    elif not folder.report_file.exists():
        write_report(folder)


def go_further(
    folder: RunFolder, cycles: int, custom: Custom = NO_CUSTOM, progress: bool = True
) -> None:
    if not isinstance(cycles, int):
        raise InputError("cycles must be a whole number: the run's total.")
    folder.check_sites()
    simulation = checked(further.settings_for(folder, cycles), custom, folder.models)
    with further.ordered(folder, cycles):
        _drive(folder, simulation, progress)


def score_again(folder: RunFolder, custom: Custom = NO_CUSTOM) -> None:
    """Score a finished run's last model on the held-out labels that the sites have now."""
    folder.check_sites()
    folder.ask_to_score_again()
    try:
        go_on(folder, custom)
    except FrugalfedError as error:
        if not isinstance(error, WaitingForLabels) and not folder.is_running():
            folder.end_scoring()
        raise


def _drive(folder: RunFolder, simulation: Simulation, progress: bool) -> None:
    settings = folder.settings
    try:
        with following(folder, rounds_per_cycle(settings)) if progress else nullcontext():
            folder.append_log(protection_of(settings))
            if settings.superlink is None:
                simulation.run(folder)
            else:
                submit(folder, settings.superlink)
    except BaseException as error:
        if isinstance(error, WaitingForLabels) and folder.summary().cycles:
            write_report(folder)
            error.add_note(f"The results so far: {folder.report_file}")
            error.add_note(f"The model so far: {find_model(folder.path)}")
        if not isinstance(error, InputError):
            error.add_note(f"To go on: frugalfed resume {shlex.quote(str(folder.path))}")
        raise
    folder.read_config()  # another process may have given the run more cycles
    if settings.superlink is None or not folder.report_file.exists():  # else the server wrote it
        write_report(folder)


def write_report(folder: RunFolder) -> None:
    from frugalfed.report import one_run  # slow to import, so a run does not wait for it

    one_run.write_report(folder)


def _custom(model: ModelFactory | None, dataset: Dataset | None, query: Query | None) -> Custom:
    if isinstance(model, nn.Module) or not (model is None or callable(model)):
        raise InputError(
            "model must build a new module each time, since every cycle starts afresh. "
            "Give a function or class that takes (channels, size, classes)."
        )
    if not (dataset is None or isinstance(dataset, Dataset)):
        raise InputError("dataset must come from frugalfed.Dataset.from_arrays(images, labels).")
    if not (query is None or callable(query)):
        raise InputError(
            "query must be a function of (pool, budget, rng). A name goes in overrides."
        )
    return Custom(model, dataset, query)


def _result(folder: RunFolder, custom: Custom) -> Result:
    summary = folder.summary()
    return Result(
        folder.path,
        summary.accuracy,
        summary.balanced_accuracy,
        summary.auc,
        summary.labels,
        summary.seconds,
        summary.model_sha256,
        summary.classes,
        summary.cycles,
        folder.metrics(),
        custom.model,
    )
