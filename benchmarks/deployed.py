"""Deployed rounds at two sites with TLS: our nodes against stock SuperNodes, within one run.
Then secure sums against plain ones, at three sites.

Each site trains one step on a few images, and that time counts against us.
"""

import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from harness import ratios, spread

import frugalfed
from frugalfed.deploy.server_state import ServerState
from frugalfed.results.run_folder import RunFolder

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from flower_processes import Lab, descendants, find_process, power_off
from kit import COMMAND, rounds_done, wait_until
from sites import make_site

NAMES = ("east", "west")
RUN = "device=cpu strategy=fedavg query=none cycles=1 rounds=100000 train.epochs=1"
RUN += " train.keep_momentum=false train.lr=1e-4"
MODELS = {
    "small model": "model=cnn3 dataset.size=8 augment.padding=0",
    "17 MB each way": "model=resnet18 dataset.size=32 dataset.channels=3",
}
OUR_ROUNDS, STOCK_ROUNDS = 6, 2


@contextmanager
def laboratory() -> Iterator[Lab]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder), Lab(folder) as lab:
        yield lab


@contextmanager
def running(lab: Lab, *overrides: str) -> Iterator[str]:
    """As `submit` and `site approve`, without a process that follows the run."""
    folder = RunFolder.create(frugalfed.configure(RUN, "superlink=fed", *overrides))
    (state := ServerState(Path("fed"))).submit(folder)
    lab.approve(folder.settings.sites)
    yield str(folder.path)
    state.retire(folder.id)


def rounds_end(count: int, run: str) -> float:
    """Wait for that many more rounds to end, and return the time."""
    wanted = rounds_done(run) + count
    wait_until(lambda: rounds_done(run) >= wanted, 600)
    return time.perf_counter()


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def profiled(lab: Lab, count: int, run: str, **parts: list[int]) -> tuple[float, str]:
    """Seconds per round, and whose processor time that is."""
    start, server = rounds_end(1, run), lab.running["server"].pid
    parts["SuperLink"] = [find_process(server, "flower-superlink")]
    parts["ServerApp"] = [find_process(server, "flwr-serverapp")]
    before = {name: sum(map(cpu_seconds, pids)) for name, pids in parts.items()}
    seconds = (rounds_end(count, run) - start) / count
    used = ((name, sum(map(cpu_seconds, pids)) - before[name]) for name, pids in parts.items())
    return seconds, ", ".join(f"{name} {total / count:.3f}" for name, total in used)


def _parts(lab: Lab, kind: str) -> list[int]:
    return [find_process(lab.running[name].pid, f"site {kind}") for name in NAMES]


def _stock_round(lab: Lab, run: str) -> float:
    for name in NAMES:
        lab.stop(name)
        socket = lab.folder / f"{name}.sock"
        lab.start(f"{name}-worker", *COMMAND, "site", "worker", name, "--socket", socket)
        lab.stock_node(name, socket)
    start = rounds_end(1, run)
    seconds = (rounds_end(STOCK_ROUNDS, run) - start) / STOCK_ROUNDS
    for name in NAMES:
        lab.stop(f"{name}-stock")
        lab.stop(f"{name}-worker")
    return seconds


def _recovery(lab: Lab, run: str) -> float:
    name = NAMES[0]
    power_off([lab.running[name].pid, *descendants(lab.running[name].pid)])
    lab.kill(name)
    time.sleep(1)  # a reply that was on its way may still end a round
    start = time.perf_counter()
    lab.join(name)
    return rounds_end(1, run) - start


def _against_stock(lab: Lab, model: str, repeats: int) -> None:
    found = defaultdict(list)
    with running(lab, MODELS[model], f"sites=[{','.join(NAMES)}]") as run:
        for _ in range(repeats):
            rounds_end(1, run)
            parts = {f"{kind}s": _parts(lab, kind) for kind in ("node", "worker")}
            seconds, shares = profiled(lab, OUR_ROUNDS, run, **parts)
            found["ours"].append(seconds)
            if model == "small model":
                found["recovery"].append(_recovery(lab, run))
            found["stock"].append(_stock_round(lab, run))
            for name in NAMES:
                lab.join(name)
    print(f"deployed, {model}: {ratios(found['stock'], found['ours'])} times shorter than stock")
    print(f"  seconds a round: {spread(found['ours'])}, stock {spread(found['stock'])}")
    print(f"  processor seconds a round: {shares}")
    if found["recovery"]:
        print(f"  from a killed site's restart to a round: {spread(found['recovery'])} s")


def _secure_against_plain(lab: Lab, model: str, repeats: int) -> None:
    found = defaultdict(list)
    for secure in (False, True) * repeats:
        with running(lab, MODELS[model], f"secure={secure}", "sites=[east,north,west]") as run:
            found[secure].append(profiled(lab, OUR_ROUNDS, run)[0])
    print(f"  secure sums at three sites: {ratios(found[True], found[False])} times a plain round")
    print(f"  seconds a round: {spread(found[True])}, plain {spread(found[False])}")


def main(repeats: int) -> None:
    with laboratory() as lab:
        lab.init(names := (*NAMES, "north"))
        paths = [f"{label}/{n}.png" for label in "abc" for n in (0, 1)]
        for at, name in enumerate(names):
            make_site(paths, name=name, start=len(paths) * at)
            lab.join(name)
        lab.serve()
        for model in MODELS:
            _against_stock(lab, model, repeats)
            _secure_against_plain(lab, model, repeats)
