"""The ServerApp of a deployed run: it goes on with the run folder that `submit` made."""

import os
import threading
import time
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from frugalfed.aggregate.masked import roster_of
from frugalfed.core.errors import InputError
from frugalfed.data.dataset import load_dataset
from frugalfed.nn.device import pick_device
from frugalfed.protocol import messages
from frugalfed.protocol.transport import introduction
from frugalfed.results.absences import Absences
from frugalfed.results.run_folder import RunFolder
from frugalfed.rounds.federation import Federation
from frugalfed.server.attempt import Attempts
from frugalfed.server.connect import build_network, classes_of
from frugalfed.server.directory import Directory
from frugalfed.server.loop import Loop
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
        run = messages.RunSpec(id=folder.id, settings=settings.for_sites())
        directory = Directory(grid, attempts := Attempts(grid), settings, run, note)
        quorum = Quorum(attempts, directory, settings, Absences(folder))
        # The order of classes is settled once, whichever sites are there after a restart.
        classes = folder.summary().classes or _meet(quorum, run, folder)
        run = run.model_copy(update={"roster": folder.roster()})
        # A GPU that the run names is the sites'. The server may have none.
        device = pick_device("cpu" if settings.device == "cpu" else "auto")
        network, start = build_network(settings, classes, device=device)
        folder.update_summary(classes=network.blueprint.classes)
        federation = Federation.of(quorum, run, network, start, note)
        test = None
        if not settings.sites:
            dataset = load_dataset(settings.dataset, settings.seed)
            test = dataset.test.relabelled(dataset.classes, federation.run.classes)
        Loop(federation, folder, test).run()


def _meet(quorum: Quorum, run: messages.RunSpec, folder: RunFolder) -> tuple[str, ...]:
    hello = messages.Packet.of(messages.Hello(run=run))
    sites = dict(quorum.deliver(dict.fromkeys(quorum.members(), hello), introduction))
    if not sites:
        raise InputError(
            "The federation has none of this run's sites. Add them, or change sites=[...]."
        )
    for name, site in sites.items():
        if site.is_real != bool(folder.settings.sites):
            fix = (
                "Name the sites in sites=[...]"
                if site.is_real
                else "Add sites=[] and partition.sites"
            )
            raise InputError(f"{name} is a {'real' if site.is_real else 'virtual'} site. {fix}.")
        if site.site != name:
            folder.append_log(f"Warning: {name}, known by its key, calls itself {site.site!r}.")
    folder.keep_roster(roster_of(sites))
    return classes_of(sites, folder.append_log)
