"""What the scripts that make each release's archive share. It runs under that release."""

import csv
import json
import shutil
import tarfile
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from frugalfed.cli.main import main

# Keys of TLS, and what the scripts themselves wrote or what can be made again.
UNWANTED = ["**/*.key", "**/*.pem", "ask", "*.csv", "**/report.html", "**/.*"]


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


def pack(release, store, go_on, unwanted):
    """Archive the folder as `store` leaves it, with the results that it and `go_on` return."""
    assert version("frugalfed") == release
    archive = Path(__file__).absolute().with_name(f"{release}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch, "work")
        work.mkdir()
        with chdir(work):
            expected = store()
            stored = Path(shutil.copytree(work, Path(scratch, "stored")))
            expected |= go_on()
        for pattern in [*UNWANTED, *unwanted]:
            for path in list(stored.glob(pattern)):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        for path in [*stored.rglob("*.yaml"), *stored.rglob("*.log")]:
            path.write_text(path.read_text().replace(str(work), "/ROOT"))
        (stored / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(archive, "w:xz") as file:
            file.add(stored, ".", filter=anonymous)


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
