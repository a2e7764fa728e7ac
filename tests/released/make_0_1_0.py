"""Makes `0.1.0.tar.xz`: what users stored with that release, and what it then gave them.

    python tests/released/make_0_1_0.py    # with frugalfed 0.1.0 (commit 6de3264) installed

The archive stands for files on users' disks, so it is never made with a later version.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from making import draw, give, head_of, pack, requested, rows_of, run

import frugalfed
from frugalfed.core.run_folder import RunFolder

SMALL = "device=cpu engine.workers=1 dataset.size=8 augment.padding=0 train.epochs=2"
STOPPED = "partition.sites=2 dataset.train_images=100 strategy.warmup_rounds=1 strategy.tau=0"
SWEEP = "-m seed=1 strategy=fedavg query=random cycles=1 rounds=1 dataset.train_images=100"


def store():
    rng, expected = np.random.default_rng(0), {}
    for site in ("north", "south"):
        draw(Path(f"{site}-images"), rng)
        run(f"site init {site} --images {site}-images --classes a,b,c")
        give(site, [f"{'abc'[n % 3]}{n}.png,{'abc'[n % 3]},p{n // 2}" for n in range(24)])
    give("north", ["a24.png,b,"])
    give("north", ["a24.png,a,"])
    run("site invite north second")

    run(f"simulate sites=[north] {SMALL} strategy=fedavg query=none cycles=1 run_dir=finished")
    frozen = f"{SMALL} strategy=frugal model.frozen=true start_from=finished"
    run(f"simulate sites=[south] {frozen} query=none cycles=1 run_dir=frozen")
    Path("frozen/model.safetensors").rename("frozen.safetensors")
    for unneeded in ("frozen", "south/models"):
        shutil.rmtree(unneeded)
    for model in ("finished", "frozen.safetensors"):
        run(f"predict {model} south-images --out predicted.csv")
        expected[model] = rows_of("predicted.csv")

    run(f"simulate sites=[north,south] {frozen} query=margin query.budget=4 run_dir=waiting", 3)
    skipped, answered, *expected["open"] = requested("north")
    give("north", [f"{skipped},cannot tell,", f"{answered},{answered[0]},"])

    append = RunFolder.append_metrics

    def stopping(folder, line):
        if (line["cycle"], line["round"]) == (2, 3):
            raise KeyboardInterrupt
        append(folder, line)

    with (
        patch("frugalfed.server.loop.CHECKPOINT_SECONDS", 0),
        patch.object(RunFolder, "append_metrics", stopping),
        suppress(KeyboardInterrupt),
    ):
        frugalfed.simulate(SMALL, STOPPED, "rounds=3 run_dir=stopped")

    run(f"simulate {SWEEP} {SMALL} run_dir=sweep")
    run("federation init fed --host fed.example.org --sites north,south,west")
    run("federation revoke fed west")
    return expected


def go_on():
    """What the release itself makes of the two unfinished runs."""
    for site in ("north", "south"):
        give(site, [f"{name},{name[0]}," for name in requested(site)])
    for name in ("waiting", "stopped"):
        frugalfed.resume(name)
    return {name: head_of(name) for name in ("waiting", "stopped")}


if __name__ == "__main__":
    unwanted = ["*/cache", "sweep/*/checkpoint", "sweep/*/*.safetensors"]
    pack("0.1.0", store, go_on, unwanted)
