"""A deployed `resnet18` round outside its training, against an empty exchange. Two sites."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
from harness import ratios, spread

from frugalfed.deploy.child import environment

HERE = Path(__file__).parent
ROUNDS = 5  # the first is not timed
# One step on two images, whose time counts against us.
RUN = f"""experiment=throughput model=resnet18 dataset.size=32 dataset.channels=3 rounds={ROUNDS}
    dataset.train_images=4 dataset.validation_images=2 partition.sites=2 superlink=test"""


def main(repeats: int) -> None:
    sys.path.append(str(HERE.parent / "tests/support"))
    from flower_processes import Processes
    from kit import COMMAND, rounds_done, wait_until

    empty, peer, ours = [], [], []
    with tempfile.TemporaryDirectory() as folder, Processes(folder) as processes:
        fleet, home = processes.superlink()
        for index in range(2):
            processes.supernode(index, fleet, processes.virtual_worker(index))
        for repeat in range(repeats):
            run, out, ends = Path(folder, f"run{repeat}"), Path(folder, f"{repeat}.json"), []
            command = [*COMMAND, "submit", *RUN.split(), f"run_dir={run}"]
            submit = processes.start("submit", *command, FLWR_HOME=str(home))
            while len(ends) < ROUNDS:
                wait_until(lambda run=run, ends=ends: rounds_done(run) > len(ends))
                ends.append(time.perf_counter())
            assert submit.wait() == 0
            config = f"rounds={ROUNDS} out='{out}'"
            command = ["flwr", "run", HERE / "exchange_app", "--run-config", config]
            subprocess.run(
                command, env=environment(FLWR_HOME=str(home)), stdout=subprocess.DEVNULL, check=True
            )
            wait_until(out.exists, 900)
            for times, each in zip(
                (ours, empty, peer), (ends, *json.loads(out.read_text())), strict=True
            ):
                times.append(fmean(np.diff(each)))
    print(f"deployed: {ratios(ours, empty)} times an empty exchange; peer {ratios(peer, empty)}")
    print(f"  seconds: {spread(ours)}, peer {spread(peer)}, empty {spread(empty)}")
