"""`engine=ray`: Flower's simulation runtime, for several GPUs or a Ray cluster."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from flwr.serverapp import Grid

from frugalfed.client.app import client_app
from frugalfed.core.files import cache_folder
from frugalfed.core.settings import Settings
from frugalfed.flower.ray_runtime import lent_grid
from frugalfed.nn.device import pick_device
from frugalfed.simulation.local_engine import worker_count
from frugalfed.simulation.sites import SimulatedSites

log = logging.getLogger(__name__)


def quiet_ray_environment(cluster: bool = False) -> dict[str, str]:
    """Variables under which Ray contacts no host that the user did not name.

    Even with usage reports off, Ray asks the clouds' metadata addresses where it runs, unless
    its home folder has a cluster config. So it gets a home of ours that has one.
    """
    home = cache_folder() / "ray-home"
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(cache_folder().parent),
        "FLWR_HOME": os.environ.get("FLWR_HOME", str(Path.home() / ".flwr")),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Off, on any system, this keeps Ray on loopback; it then probes no route.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1" if cluster else "0",
        "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",
    }


@contextmanager
def _quietly(cluster: bool) -> Iterator[None]:
    flower_log, environment = logging.getLogger("flwr"), dict(os.environ)
    os.environ.update(quiet_ray_environment(cluster))
    disabled, flower_log.disabled = flower_log.disabled, True  # its errors reach us as replies
    try:
        yield
    finally:
        flower_log.disabled = disabled
        os.environ.clear()
        os.environ.update(environment)


@contextmanager
def ray_grid(sites: SimulatedSites, count: int, settings: Settings) -> Iterator[Grid]:
    engine = settings.engine
    if not engine.gpus_per_site and pick_device(settings.device).type != "cpu":
        log.warning("Warning: Ray hides GPUs from the sites. Add engine.gpus_per_site=1, or 0.5.")
    init: dict[str, Any] = {"address": engine.address or "local", "log_to_driver": False}
    if engine.address is None:
        init["num_cpus"] = worker_count(settings, count) * settings.threads
    backend = {
        "init_args": init,
        "client_resources": {"num_cpus": settings.threads, "num_gpus": engine.gpus_per_site},
    }
    app = client_app(replace(sites, roaming=True))
    with _quietly(cluster=engine.address is not None), lent_grid(app, count, backend) as grid:
        yield grid
