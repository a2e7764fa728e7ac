"""The ServerApp of a deployed run: it goes on with the run folder that `submit` made."""

from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from frugalfed.core.dataset import load_dataset
from frugalfed.core.device import pick_device
from frugalfed.core.run_folder import RunFolder
from frugalfed.server.connect import connect
from frugalfed.server.loop import Loop, recorded

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    folder = RunFolder(Path(str(context.run_config["run-dir"])))
    settings = folder.settings
    with recorded(folder):
        dataset = None if settings.sites else load_dataset(settings.dataset, settings.seed)
        federation = connect(
            grid, settings, run_id=folder.id, device=pick_device("auto"), note=folder.append_log
        )
        classes = federation.run.classes
        test = dataset.test.relabelled(dataset.classes, classes) if dataset else None
        Loop(federation, folder, test).run()
