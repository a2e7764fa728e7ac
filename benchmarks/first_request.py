"""Processor time to a site's first request, at two sizes: python benchmarks/first_request.py

It is `experiment=medical` with its real encoders, on small pictures of noise. `site init` has
scanned them, and is timed apart.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

COUNTS = (5000, 100_000)
WAITS_FOR_LABELS = 3  # the exit status


def seconds_of(*arguments: object, status: int = 0) -> float:
    command = [sys.executable, "-m", "frugalfed", *map(str, arguments)]
    before = os.times()
    assert subprocess.run(command, stdout=subprocess.DEVNULL).returncode == status
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def main(root: Path) -> None:
    rng = np.random.default_rng(0)
    times = []
    for count in COUNTS:
        (images := root / f"images{count}").mkdir()
        for number in range(count):
            Image.fromarray(rng.integers(256, size=(16, 16), dtype=np.uint8)).save(
                images / f"{number}.png"
            )
        site = root / f"site{count}"
        scan = seconds_of("site", "init", site, "--images", images, "--classes", "a,b")
        run = "experiment=medical", f"sites=[{site}]", f"run_dir={root}/run{count}"
        times.append(seconds_of("simulate", *run, status=WAITS_FOR_LABELS))
        print(f"{count:,} images: {scan:.0f} s to scan, then {times[-1]:.0f} s", flush=True)
    print(f"{times[1] / times[0]:.2f} times as long")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
