"""Breaks a federation again and again, and checks that it ends with an unbroken run's model.

    python tests/support/faults.py --faults 20 --seed 1 [--secure | --private]

The server and three sites run the services of their Compose files, in namespaces of their own.
It needs root and bubblewrap.
"""

import argparse
import json
import math
import os
import random
import signal
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import chdir
from pathlib import Path

from containers import SERVER, Containers
from federations import NAMES, RUN, STAND_IN, approve_waiting, make_sites, on_one_machine
from flower_processes import find_process
from kit import rounds_done, summary_of, wait_until
from releases import unpack
from safetensors import safe_open
from sites import answer_requests, check, cli, history

from frugalfed.results.absences import absent_from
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
    if lab.longest_cut is None:  # until the server has noticed
        wait_until(lambda: lab.names[index] in absent_from(RunFolder(Path(RUN_DIR))))
    else:
        time.sleep(rng.uniform(5, lab.longest_cut))
    lab.ip(HOST, f"link set to{index} up")


def reboot_server(lab, rng):
    """It stays off until every site has said so. In a long outage, it does not even refuse."""
    nodes = [f"{name}-node" for name in lab.names]
    told = {node: lab.log(node).count("Cannot reach") for node in nodes}
    lab.power_off(HOST)
    if lab.longest_cut is not None:
        lab.ip(HOST, *(f"link set to{index} down" for index in range(len(nodes))))
        time.sleep(rng.uniform(5, lab.longest_cut))
        lab.ip(HOST, *(f"link set to{index} up" for index in range(len(nodes))))
    wait_until(lambda: all(lab.log(node).count("Cannot reach") > told[node] for node in nodes))


FAULTS = (kill_site, kill_server_app, kill_superlink, cut_link, reboot_server)


class Lab(Containers):
    def __init__(self, folder, names, images=None, longest_cut=90):
        super().__init__(folder, images)
        self.names, self.longest_cut = names, longest_cut
        self.approvals = 0
        self.answers = Counter()

    def define(self):
        cli("federation", "init", "fed", "--host", SERVER, "--sites", ",".join(self.names))
        self.add_bundle("host", "fed/server")
        for index, name in enumerate(self.names):
            folders = {"SITE": str(self.folder / name), "IMAGES": f"{self.folder / name}-images"}
            self.add_bundle(name, f"fed/sites/{name}", **folders)
            self.wire(HOST, f"{name}-node", index)

    def start_all(self):
        self.up()
        for name in self.commands:
            wait_until(lambda name=name: self.healthy(name), pause=0.5)  # a look starts Python

    def submit(self, overrides):
        """As `docker compose exec server frugalfed submit ...` would."""
        self.start(
            "submit",
            *self.sandboxes[HOST],
            "frugalfed",
            "submit",
            "superlink=.",
            "run_dir=runs/broken",
            *overrides,
        )
        wait_until(Path(RUN_DIR, "summary.json").exists)

    def pass_until(self, condition):
        """Meanwhile containers restart and people label."""

        def step():
            self.up()
            summary = summary_of(RUN_DIR)
            assert summary["status"] != "failed", summary["error"]
            for name, absence in absent_from(RunFolder(Path(RUN_DIR))).items():
                if "site approve" in absence["reason"]:
                    self.approvals += "To approve" in approve_waiting(name)
            for name in (summary["waiting"] or {"owed": ()})["owed"]:
                self.answers[name] += len(answer_requests(name))
            time.sleep(0.05)
            return condition()

        wait_until(step, PATIENCE_SECONDS)


def has_ended():
    return summary_of(RUN_DIR)["status"] == "finished"


def finished_rounds():
    """The lines of the metrics that the checkpoint covers. Each holds its round's time, so a round
    that was done again would differ."""
    if not (checkpoint := Path(RUN_DIR, "checkpoint/server.safetensors")).exists():
        return []
    with safe_open(checkpoint, "numpy") as file:
        kept = int(file.metadata()["metrics_bytes"])
    return Path(RUN_DIR, "metrics.jsonl").read_bytes()[:kept].splitlines()


def run(folder, count, seed, names=NAMES, cycles=2, longest_cut=90, secure=False, private=False):
    rng = random.Random(seed)
    faults = list(FAULTS * count)[:count]
    rng.shuffle(faults)
    rounds = math.ceil((2.5 * count + 3) / cycles)  # the run must outlast the faults
    overrides = [*RUN, f"cycles={cycles}", f"rounds={rounds}", f"secure={secure}"]
    if private:
        overrides = ["experiment=medical", *STAND_IN, f"cycles={cycles}", f"rounds={rounds}"]
    make_sites(names)
    with Lab(folder, names, longest_cut=longest_cut) as lab:
        expected = None if private else on_one_machine(*overrides, names=names)
        lab.define()
        if private:
            with chdir("fed/server"):
                unpack("0.2.0", only=["encoder"])
        for name in names:
            cli("site", "enrol", name, "--bundle", f"fed/sites/{name}")
        lab.start_all()
        lab.submit(overrides)
        broken, finished = RunFolder(Path(RUN_DIR)), []
        for number, fault in enumerate(faults, 1):
            lab.pass_until(lambda done=finished: len(finished_rounds()) > len(done))
            pause = rng.uniform(0, 0.5)  # into the next exchange, or the wait for labels
            if cycles * rounds - rounds_done(RUN_DIR) > 2 * (count - number + 1):
                time.sleep(pause)
            # A round can end while the last fault is still taking the server down.
            lab.pass_until(lambda: broken.is_running() or has_ended())
            assert not has_ended(), "the run ended before the faults did"
            before, finished = finished, finished_rounds()
            assert finished[: len(before)] == before, "a finished round was lost"
            text = f"{time.strftime('%X')} {number}. {fault.__name__} after round {len(finished)}"
            print(text, flush=True)
            fault(lab, rng)
        lab.pass_until(has_ended)
        for name in (f"{name}-{service}" for name in names for service in ("node", "worker")):
            assert "Traceback" not in lab.log(name), name
    assert lab.approvals == len(names), "a site was asked to approve the run again"
    assert finished_rounds()[: len(finished)] == finished, "a finished round was lost"
    for name in names:
        assert check(name)["labelled"] == len(history(name)) == lab.answers[name]
        if private:
            check_spent_once(name)
        else:
            assert check(name)["labelled"] == check(f"{name}-copy")["labelled"]
    digest = summary_of(RUN_DIR)["model_sha256"]
    assert private or digest == expected["model_sha256"]
    return digest


def check_spent_once(site):
    """By the site's own log: one run's budget, and one noised reply for each step of it."""
    assert "spent epsilon 8.00" in cli("site", "audit", site)
    replies = defaultdict(set)
    for line in map(json.loads, Path(site, "sent.jsonl").read_text().splitlines()):
        if line["arrays"]:
            step = line["asked"], line["cycle"], line.get("round")
            replies[step].add(line["arrays"]["sums"]["sha256"])
    assert {len(hashes) for hashes in replies.values()} == {1}, "a step was released twice"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--secure", action="store_true", help="with secure sums")
    parser.add_argument("--private", action="store_true", help="experiment=medical, as deployed")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the services end too
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        kind = {"secure": options.secure, "private": options.private}
        digest = run(Path(scratch), options.faults, options.seed, **kind)
    also = "no budget was spent twice" if options.private else "the model is the unbroken run's"
    print(f"No label and no round was lost, and {also}: {digest}")
