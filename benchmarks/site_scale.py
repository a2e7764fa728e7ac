"""How a site's commands grow with its images: python benchmarks/site_scale.py

Each command runs in a process of its own, whose time and peak memory are printed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import frugalfed
from frugalfed.data.dataset import load_dataset

COUNTS = (10_000, 100_000)
LABELS, BUDGET, PHOTOS = 200, 50, 100
CLASSES = ",".join(map(str, range(10)))


def measure(*arguments: object, status: int = 0) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    command = [sys.executable, "-m", "frugalfed", *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, ended, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(ended) == status, command
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def write_inputs(root: Path) -> None:
    """Fashion-MNIST and its mirror images as PNGs, and textured 12-megapixel JPEGs."""
    data = load_dataset(frugalfed.configure("dataset=fashion_mnist").dataset, 0).train
    images = np.concatenate([data.images[:, 0], data.images[:, 0, :, ::-1]])
    for count in COUNTS:
        for index in range(count):
            path = root / str(count) / f"part{index // 1000}" / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[index]).save(path, compress_level=1)
    rows = (f"{index}.png,{data.labels[index]}\n" for index in range(LABELS))
    (root / "labels.csv").write_text("image,label\n" + "".join(rows))
    (root / "photos").mkdir()
    texture = np.random.default_rng(0).integers(256, size=(750, 1000, 3), dtype=np.uint8)
    photo = Image.fromarray(texture).resize((4000, 3000))
    for index in range(PHOTOS):
        photo.save(root / "photos" / f"{index}.jpg", comment=str(index))


def main(root: Path) -> None:
    # In a child, since a process inherits its parent's peak memory.
    subprocess.run([sys.executable, __file__, root], check=True)
    results: dict[str, list[tuple[float, float]]] = {"site init": [], "site check": [], "query": []}
    for count in COUNTS:
        site, sheet = root / f"site{count}", root / "labels.csv"
        init = ("--images", root / str(count), "--classes", CLASSES, "--labels", sheet)
        results["site init"].append(measure("site", "init", site, *init))
        results["site check"].append(measure("site", "check", site))
        run = (f"sites=[{site}]", "strategy=fedavg", "rounds=1", f"run_dir={root}/run{count}")
        results["query"].append(measure("simulate", *run, f"query.budget={BUDGET}", status=3))
    for name, (few, many) in results.items():
        shown = ", ".join(f"{seconds:.1f} s and {memory:.2f} GB" for seconds, memory in (few, many))
        print(f"{name}: {shown}; {many[0] / few[0]:.1f}x the time for 10x the images")
    seconds, _ = measure(
        "site", "init", root / "large", "--images", root / "photos", "--classes", "a,b"
    )
    megabytes = (root / "photos/0.jpg").stat().st_size / 1e6
    print(f"12-megapixel JPEGs of {megabytes:.1f} MB: {PHOTOS / seconds:.1f} per second")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_inputs(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(folder))
