"""Processor time of `frugalfed predict` on one image, against an earlier release's.

    python benchmarks/predicting.py IMAGE RUN EARLIER_CHECKOUT EARLIER_RUN

Each run is one of `experiment=medical`, made by its own release.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ratios, spread

HERE = Path(__file__).resolve().parents[1]


def seconds(checkout: Path, *arguments: object) -> float:
    """Of a Python process that runs that checkout's code."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            check=True,
            capture_output=True,
        )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("image", "run", "earlier_checkout", "earlier_run"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    def predicting(checkout: Path, run: Path) -> float:
        return seconds(checkout, "-m", "frugalfed", "predict", run, options.image, "--out", "x.csv")

    trials = [
        (
            predicting(options.earlier_checkout, options.earlier_run),
            predicting(HERE, options.run),
            seconds(HERE, "-c", "import gc, os; gc.disable(); import torch; os._exit(0)"),
        )
        for _ in range(1 + options.repeats)
    ]
    earlier, now, floor = zip(*trials[1:], strict=True)  # the first warms the caches
    print(f"Earlier: {spread(earlier)} s. Now: {spread(now)} s, {ratios(now, earlier)} of that.")
    print(f"Importing torch alone: {spread(floor)} s.")


if __name__ == "__main__":
    main()
