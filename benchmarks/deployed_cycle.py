"""Seconds from the last label to the next request: an exact `experiment=medical` at three sites.

    python benchmarks/deployed_cycle.py [--against CLONE] [--repeats 3] [OVERRIDE...]

CLONE is a checkout of another version, which then runs side by side. Both federations stay up, and
take turns. The features are cached, since each site has fewer images than a first sample takes.
"""

import argparse
import csv
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from harness import ratios, spread

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests/support"))
from flower_processes import Processes  # noqa: E402
from kit import COMMAND, summary_of, wait_until  # noqa: E402
from sites import put, truth  # noqa: E402

from frugalfed.deploy.child import free_port  # noqa: E402
from frugalfed.flower.commands import environment  # noqa: E402

NAMES = ("east", "north", "west")
IMAGES, BUDGET = 100, 15  # per site
RUN = "superlink=fed run_dir=run experiment=medical privacy.epsilon=null device=cpu"
# People take minutes, and the longer they take, the less often 0.2.0 looks: at last once a minute.
# So short a time is its best case.
LABELLING_SECONDS = 12


class Federation:
    """Driven by commands alone, so that any version can be measured."""

    def __init__(self, processes: Processes, code: Path) -> None:
        self._processes = processes
        self._folder = processes.folder
        self._code = {"PYTHONPATH": str(code.absolute())}

    def start(self, overrides: Sequence[str]) -> None:
        where = f"--host localhost --port {free_port()}"
        self._run(f"federation init fed {where} --sites {','.join(NAMES)}")
        self._start("server", "federation start fed")
        for at, name in enumerate(NAMES):
            for index in range(at * IMAGES, (at + 1) * IMAGES):
                label = "abc"[index % 3]
                put(self._folder / f"{name}-images/{label}{index}.png", label, index // 3)
            self._run(f"site init {name} --images {name}-images --classes a,b,c")
            self._start(name, f"site start {name} --bundle fed/sites/{name}")
        wait_until(lambda: "Serving" in self._processes.log("server"))
        self._start("submit", f"submit {RUN} query.budget={BUDGET} {shlex.join(overrides)}")
        wait_until(lambda: self._approve() or self._waits_in(1), 900, pause=2)

    def seconds_of(self, cycle: int) -> float:
        """Answer that cycle's requests, and time the wait for the next."""
        time.sleep(LABELLING_SECONDS)
        for name in NAMES:
            sheet = self._folder / f"{name}-{cycle}.csv"
            self._run(f"site export {name} --out {sheet.name}")
            images = [row["image"] for row in csv.DictReader(sheet.open(encoding="utf-8-sig"))]
            sheet.write_text("image,label\n" + "".join(f"{e},{truth(e)}\n" for e in images))
            self._run(f"site import {name} {sheet.name}")
        start = time.perf_counter()
        wait_until(lambda: self._waits_in(cycle + 1), 900)
        return time.perf_counter() - start

    def _waits_in(self, cycle: int) -> bool:
        assert self._processes.running["submit"].poll() is None, self._processes.log("submit")
        if not (self._folder / "run/summary.json").exists():
            return False
        return (summary_of(self._folder / "run")["waiting"] or {}).get("cycle") == cycle

    def _approve(self) -> None:
        for name in NAMES:
            asked = (self._folder / name).glob("approvals/*.json")
            if any(json.loads(file.read_bytes())["approved_at"] is None for file in asked):
                (command,) = re.findall(
                    "To approve: frugalfed (.*)", self._run(f"site approve {name}")
                )
                self._run(command)

    def _start(self, name: str, command: str) -> None:
        self._processes.start(name, *COMMAND, *shlex.split(command), **self._code)

    def _run(self, command: str) -> str:
        words = [*COMMAND, *shlex.split(command)]
        variables = environment(**self._code)
        return subprocess.check_output(words, cwd=self._folder, env=variables, text=True)


def main(repeats: int, against: Path | None = None, overrides: Sequence[str] = ()) -> None:
    with ExitStack() as stack:
        federations = []
        for code in filter(None, (ROOT, against)):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            federations.append(Federation(stack.enter_context(Processes(folder)), code))
            federations[-1].start([f"cycles={repeats + 2}", *overrides])
        turns = [
            [each.seconds_of(cycle) for each in federations] for cycle in range(1, repeats + 2)
        ]
    ours, *theirs = zip(*turns[1:], strict=True)  # the first cycle may compute features
    print(f"deployed cycle, from the last label to the next request: {spread(ours)} s")
    for seconds in theirs:
        print(f"  {ratios(ours, seconds)} of the time of {against}, which took {spread(seconds)} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE")
    parser.add_argument("--against", type=Path, metavar="CLONE")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    main(options.repeats, options.against, options.overrides)
