"""The ServerApp of a deployed run: it goes on with the run folder that `submit` made."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from frugalfed.data.dataset import load_dataset
from frugalfed.nn.build import build_model, encoder_of
from frugalfed.nn.device import pick_device
from frugalfed.protocol import messages
from frugalfed.results import orders
from frugalfed.results.run_folder import RunFolder
from frugalfed.rounds.federation import Federation
from frugalfed.server import further
from frugalfed.server.attempt import Attempts
from frugalfed.server.connect import agreement_of
from frugalfed.server.directory import Directory
from frugalfed.server.loop import Loop
from frugalfed.server.meeting import Meeting
from frugalfed.server.quorum import Quorum
from frugalfed.server.record import recorded
from frugalfed.server.reporter import Reporter, WriteReport


def server_app(write_report: WriteReport) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
        run_deployed(grid, RunFolder(Path(str(context.run_config["run-dir"]))), write_report)

    return app


def _end_with(parent: int) -> None:
    """Flower's own watch only raises a signal, which a thread that waits on an upload to a dead
    SuperLink never handles. This process would then hold the run's folder for ever."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def run_deployed(grid: Grid, folder: RunFolder, write_report: WriteReport) -> None:
    attempts = Attempts(grid)
    with recorded(folder, retried=True), Reporter(folder, write_report) as reporter:

        def while_held() -> None:
            reporter.refresh()
            orders.obey(folder)

        while True:
            further.take_order(folder)
            with suppress(orders.ToldToGoFurther):
                return _go_on(grid, attempts, folder, while_held)


def _go_on(
    grid: Grid, attempts: Attempts, folder: RunFolder, while_held: Callable[[], None]
) -> None:
    """From the checkpoint to the end, under the settings that the folder has now."""
    settings, note = folder.settings, folder.append_log
    run = messages.RunSpec(id=folder.scoring_id or folder.id, settings=settings.for_sites())
    quorum = Quorum(attempts, Directory(grid, attempts, settings, run, note), folder, while_held)
    # The order of classes is settled once, whichever sites are there after a restart.
    classes, form = folder.summary().classes, folder.summary().form
    if not classes:
        encoder = partial(encoder_of, settings, kept=folder.models)
        sites = Meeting(quorum, folder).first(run, encoder)
        classes, form = agreement_of(sites, note)
    run = run.model_copy(update={"roster": folder.roster()})
    # A GPU that the run names is the sites'. The server may have none.
    device = pick_device("cpu" if settings.device == "cpu" else "auto")
    model = build_model(settings, classes, device=device, kept=folder.models, form=form)
    model.keep_start(folder.models)
    folder.update_summary(classes=model.network.blueprint.classes, form=form)
    federation = Federation.of(quorum, run, model, note)
    test = None
    if not settings.sites:
        dataset = load_dataset(settings.dataset, settings.seed)
        test = dataset.test.relabelled(dataset.classes, federation.run.classes)
    Loop(federation, folder, test).run()
