"""Peak memory with 1,000 simulated sites and with 10, and whether it grows over the rounds."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from harness import after_each_round, answer, measure
from torch import nn

LARGE = "model=resnet18 dataset.size=32 dataset.channels=3 rounds=1"
LONG = "dataset.size=8 rounds=200"  # with a linear model, so that 200,000 tasks take minutes


def linear(channels: int, size: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * size * size, classes))


def peak_megabytes() -> float:
    """The sum of this process's and its workers' peaks."""
    total = 0
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            fields = dict(line.split(":", 1) for line in path.read_text().splitlines())
            if os.getpid() in (int(fields["Pid"]), int(fields["PPid"])):
                total += int(fields.get("VmHWM", "0").split()[0])
    return total * 1024 / 1e6


def peaks(overrides: str) -> list[float]:
    """After each round."""
    model = linear if overrides.startswith(LONG) else None
    images = "dataset.train_images=2000 dataset.validation_images=2"
    return after_each_round(peak_megabytes, "experiment=throughput", images, overrides, model=model)


def main(repeats: int) -> None:
    (few,), (many,) = (measure(__file__, f"{LARGE} partition.sites={n}") for n in (10, 1000))
    print(f"resnet18: 1,000 sites take {many / few:.2f} times the memory of 10, {many:,.0f} MB")
    long = measure(__file__, f"{LONG} partition.sites=1000")
    print(f"1,000 sites: {long[9]:,.0f} MB after round 10, {long[-1]:,.0f} MB after 200")


if __name__ == "__main__":
    answer(peaks(sys.argv[1]))
