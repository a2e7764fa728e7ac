"""The ServerApp of a deployed run: it goes on with the run folder that `submit` made."""

import os
import threading
import time
from functools import partial
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from frugalfed.data.dataset import load_dataset
from frugalfed.nn.build import build_model, encoder_of
from frugalfed.nn.device import pick_device
from frugalfed.protocol import messages
from frugalfed.results.absences import Absences
from frugalfed.results.run_folder import RunFolder
from frugalfed.rounds.federation import Federation
from frugalfed.server.attempt import Attempts
from frugalfed.server.connect import agreement_of
from frugalfed.server.directory import Directory
from frugalfed.server.loop import Loop
from frugalfed.server.meeting import Meeting
from frugalfed.server.quorum import Quorum
from frugalfed.server.record import recorded

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    run_deployed(grid, RunFolder(Path(str(context.run_config["run-dir"]))))


def _end_with(parent: int) -> None:
    """Flower's own watch only raises a signal, which a thread that waits on an upload to a dead
    SuperLink never handles. This process would then hold the run's folder for ever."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def run_deployed(grid: Grid, folder: RunFolder) -> None:
    settings, note = folder.settings, folder.append_log
    with recorded(folder, retried=True):
        run = messages.RunSpec(id=folder.scoring_id or folder.id, settings=settings.for_sites())
        directory = Directory(grid, attempts := Attempts(grid), settings, run, note)
        quorum = Quorum(attempts, directory, settings, Absences(folder))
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
