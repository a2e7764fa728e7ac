"""Breaks a federation again and again, and checks that it ends with an unbroken run's model.

    python tests/support/faults.py --faults 20 --seed 1    # as root; needs bubblewrap and iproute2

The server and three sites run the services of their Compose files, in namespaces of their own.
"""

import argparse
import math
import os
import random
import signal
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from containers import SERVER, Containers
from federations import NAMES, RUN, make_sites, on_one_machine
from flower_processes import find_process
from kit import rounds_done, summary_of, wait_until
from sites import answer_requests, check, cli, history

from frugalfed.results.run_folder import RunFolder

HOST, RUN_DIR = "host-server", "fed/server/runs/broken"
PATIENCE_SECONDS = 400  # for the run to get over one fault


def kill_site(lab, rng):
    name = rng.choice(lab.names)
    for service in ("node", "worker"):
        lab.power_off(f"{name}-{service}")


def kill_server_app(lab, rng):
    os.kill(find_process(lab.running[HOST].pid, "flwr-serverapp"), signal.SIGKILL)


def kill_superlink(lab, rng):
    os.kill(find_process(lab.running[HOST].pid, "flower-superlink"), signal.SIGKILL)


def cut_link(lab, rng):
    index = rng.randrange(len(lab.names))
    lab.ip(HOST, f"link set to{index} down")
    time.sleep(rng.uniform(5, lab.longest_cut))
    lab.ip(HOST, f"link set to{index} up")


def reboot_server(lab, rng):
    lab.power_off(HOST)


FAULTS = (kill_site, kill_server_app, kill_superlink, cut_link, reboot_server)


class Lab(Containers):
    def __init__(self, folder, names, longest_cut):
        super().__init__(folder)
        self.names, self.longest_cut = names, longest_cut

    def set_up(self):
        cli("federation", "init", "fed", "--host", SERVER, "--sites", ",".join(self.names))
        self.add_bundle("host", "fed/server")
        for index, name in enumerate(self.names):
            folders = {"SITE": str(self.folder / name), "IMAGES": f"{self.folder / name}-images"}
            self.add_bundle(name, f"fed/sites/{name}", **folders)
            self.wire(HOST, f"{name}-node", index)
        self.up()
        for name in self.commands:
            wait_until(lambda name=name: self.healthy(name))

    def submit(self, overrides):
        """As `docker compose exec server frugalfed submit ...` would."""
        sandbox = self.commands[HOST][: self.commands[HOST].index("federation")]
        self.start("submit", *sandbox, "submit", "superlink=.", "run_dir=runs/broken", *overrides)
        wait_until(Path(RUN_DIR, "summary.json").exists)

    def pass_until(self, condition):
        """Meanwhile containers restart and people label."""

        def step():
            self.up()
            summary = summary_of(RUN_DIR)
            assert summary["status"] != "failed", summary["error"]
            for name in (summary["waiting"] or {"owed": ()})["owed"]:
                answer_requests(name)
            time.sleep(0.3)
            return condition()

        wait_until(step, PATIENCE_SECONDS)


def run(folder, count, seed, names=NAMES, cycles=2, longest_cut=90):
    rng = random.Random(seed)
    faults = list(FAULTS * count)[:count]
    rng.shuffle(faults)
    # A round or two end between faults, and the run must outlast them all.
    overrides = [*RUN, f"cycles={cycles}", f"rounds={math.ceil(count * 1.2 / cycles)}"]
    make_sites(names)
    with Lab(folder, names, longest_cut) as lab:
        expected = on_one_machine(*overrides, names=names)
        lab.set_up()
        lab.submit(overrides)
        broken, finished = RunFolder(Path(RUN_DIR)), []
        for number, fault in enumerate(faults, 1):
            lab.pass_until(lambda done=finished: rounds_done(RUN_DIR) > len(done))
            time.sleep(rng.uniform(1, 5))  # into the next exchange, or the wait for labels
            assert broken.is_running(), "the run ended before the faults did"
            assert broken.metrics()[: len(finished)] == finished, "a finished round was lost"
            finished = broken.metrics()
            print(f"{time.strftime('%X')} {number}. {fault.__name__} after round {len(finished)}")
            fault(lab, rng)
        lab.pass_until(lambda: summary_of(RUN_DIR)["status"] == "finished")
    # Each line holds its round's time, so a round that was done again would differ.
    assert broken.metrics()[: len(finished)] == finished, "a finished round was lost"
    for name in names:
        assert check(name)["labelled"] == len(history(name)) == check(f"{name}-copy")["labelled"]
    assert summary_of(RUN_DIR)["model_sha256"] == expected["model_sha256"]
    return expected["model_sha256"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        digest = run(Path(scratch), options.faults, options.seed)
    print(f"No label and no round was lost, and the model is the unbroken run's: {digest}")
