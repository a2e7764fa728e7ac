"""The two apps behind `flwr run .`, for Flower's own simulation runtime.

The run config has `overrides`, and `runs`: the folder in which the run's own is made.
"""

import os
import time
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from frugalfed.api import write_report
from frugalfed.client import app
from frugalfed.config import configure
from frugalfed.core.errors import InputError
from frugalfed.protocol.messages import Packet
from frugalfed.report import terminal
from frugalfed.results.run_folder import RunFolder
from frugalfed.simulation.ray_engine import quiet_ray_environment
from frugalfed.simulation.run import Simulation
from frugalfed.simulation.sites import SimulatedSites
from frugalfed.strategies.method import rounds_per_cycle

# Flower imports the ClientApp just before it starts Ray, and offers no other hook.
os.environ.update(quiet_ray_environment())

server_app = ServerApp()


def _run_dir(context: Context) -> Path:
    return Path(str(context.run_config["runs"]), f"flwr-{context.run_id}").absolute()


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    sites = _settled_node_count(grid)
    settings = configure(
        f"partition.sites={sites}",
        str(context.run_config["overrides"]),
        f"run_dir={_run_dir(context)}",
    )
    if settings.partition.sites != sites:
        raise InputError(
            f"Flower simulates {sites} sites. "
            f'Add --federation-config "num-supernodes={settings.partition.sites}".'
        )
    simulation = Simulation(settings)
    folder = RunFolder.create(settings)
    with terminal.following(folder, rounds_per_cycle(settings)):
        simulation.run(folder, grid)
    write_report(folder)
    terminal.show_result(folder)


def _settled_node_count(grid: Grid) -> int:
    """The runtime registers its nodes while the ServerApp is already starting."""
    before = 0
    while (count := len(list(grid.get_node_ids()))) != before or not count:
        before = count
        time.sleep(0.5)
    return count


def _answer(packet: Packet, context: Context) -> Packet:
    run_dir = _run_dir(context)
    return SimulatedSites(run_dir, write_through=True, token=str(run_dir))(packet, context)


client_app = app.client_app(_answer)
