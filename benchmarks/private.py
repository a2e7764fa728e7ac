"""The table of docs/differential-privacy.md: python benchmarks/private.py DIR

DIR is as for medical.py, whose stored features this shares. The noise differs from run to run, so
each seed is run several times. Each result is added to a sheet, and is not made again.
"""

import argparse
import csv
import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np
from medical import run, started

LABELS = {"300 labels": "", "All labels": "query=none cycles=1 partition.labelled_share=1"}
EPSILONS = (8, 2)
COLUMNS = ("epsilon", "amount", "set", "seed", "repeat", "labels", "balanced_accuracy")


def read(sheet: Path) -> dict[tuple[str, ...], list[float]]:
    with sheet.open(newline="") as file:
        lines = list(csv.reader(file))[1:]
    return {tuple(line[:-2]): [float(each) for each in line[-2:]] for line in lines}


def show(sheet: Path, sets: list[str]) -> None:
    """Means, each with its standard error."""
    cells = defaultdict(list)
    for key, (_, score) in read(sheet).items():
        cells[key[:3]].append(score)
    print(f"| | {' | '.join(sets)} |\n{'|---' * (len(sets) + 1)}|")
    for amount in LABELS:
        for epsilon in EPSILONS:
            scores = [cells[str(epsilon), amount, name] for name in sets]
            shown = (f"{np.mean(s):.0f} ± {np.std(s, ddof=1) / len(s) ** 0.5:.1f}" for s in scores)
            print(f"| {amount}, epsilon {epsilon} | {' | '.join(shown)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    options, folders = started(parser, "private.csv", COLUMNS)
    jobs = itertools.product(range(options.repeats), folders, EPSILONS, LABELS, options.seeds)
    for repeat, folder, epsilon, amount, seed in jobs:
        key = tuple(map(str, (epsilon, amount, folder.name, seed, repeat)))
        if key not in read(options.out):
            (result,) = run(folder, "private", f"privacy.epsilon={epsilon} {LABELS[amount]}", seed)
            with options.out.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow((*key, *result))
    show(options.out, [folder.name for folder in folders])


if __name__ == "__main__":
    main()
