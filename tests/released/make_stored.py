"""Makes `0.1.0.tar.xz`: what users stored with that release, and what it then gave them.

    python tests/released/make_stored.py    # with frugalfed 0.1.0 (commit 6de3264) installed

The archive stands for files on users' disks, so it is never made with a later version.
"""

import csv
import json
import shutil
import tarfile
import tempfile
from contextlib import chdir, suppress
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

import frugalfed
from frugalfed.cli.main import main
from frugalfed.core.run_folder import RunFolder

SMALL = "device=cpu engine.workers=1 dataset.size=8 augment.padding=0 train.epochs=2"
STOPPED = "partition.sites=2 dataset.train_images=100 strategy.warmup_rounds=1 strategy.tau=0"
SWEEP = "-m seed=1 strategy=fedavg query=random cycles=1 rounds=1 dataset.train_images=100"


def run(command, status=0):
    assert main(command.split()) == status, command


def draw(folder, rng):
    """Noise, with one bright band whose place is the class: the file name's first letter."""
    folder.mkdir()
    for number in range(45):
        pixels = rng.integers(100, size=(9, 9), dtype=np.uint8)
        pixels[number % 3 * 3 :][:3] += 150
        Image.fromarray(pixels).save(folder / f"{'abc'[number % 3]}{number}.png")


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def give(site, rows, flags="--by first"):
    Path("sheet.csv").write_text("\n".join(["image,label,patient", *rows]))
    run(f"site import {site} sheet.csv {flags}")


def requested(site):
    run(f"site export {site} --out ask/{site}.csv")
    return [row["image"] for row in rows_of(f"ask/{site}.csv")]


def head_of(folder):
    return load_file(f"{folder}/model.safetensors")["head.weight"].round(7).tolist()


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


def prune(folder, root):
    """No private key, nothing that can be made again, and no path of the machine."""
    unwanted = ["**/*.key", "**/*.pem", "*/cache", "ask", "*.csv", "**/report.html", "**/.*"]
    for pattern in [*unwanted, "sweep/*/checkpoint", "sweep/*/*.safetensors"]:
        for path in list(folder.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for path in folder.rglob("*.yaml"):
        path.write_text(path.read_text().replace(str(root), "/ROOT"))


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    assert version("frugalfed") == "0.1.0"
    archive = Path(__file__).absolute().with_name("0.1.0.tar.xz")
    with tempfile.TemporaryDirectory() as scratch:
        (work := Path(scratch, "work")).mkdir()
        with chdir(work):
            expected = store()
            stored = Path(shutil.copytree(work, Path(scratch, "stored")))
            expected |= go_on()
        prune(stored, work)
        (stored / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(archive, "w:xz") as file:
            file.add(stored, ".", filter=anonymous)
