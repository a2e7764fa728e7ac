"""The table of docs/differential-privacy.md: python benchmarks/private.py DIR

DIR is as for medical.py, whose stored features this shares. The noise differs from run to run, so
each seed can be run several times. Each result is added to a sheet, and is not made again.
"""

import argparse
import csv
import itertools
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from medical import EXACT, Stored, features_of, numbered, started

import frugalfed
from frugalfed.nn.build import build_model
from frugalfed.strategies import private_pictures
from frugalfed.strategies.private_pictures import features_of_pictures

ALL_LABELS = "query=none cycles=1 partition.labelled_share=1"
ROWS = {
    "300 labels, epsilon 8": "privacy.epsilon=8",
    "1,000 labels, epsilon 8": "privacy.epsilon=8 query.budget=67",
    "300 labels, epsilon 2": "privacy.epsilon=2",
    "All labels, one cycle, epsilon 8": f"privacy.epsilon=8 {ALL_LABELS}",
}
COLUMNS = ("row", "set", "seed", "repeat", "cycle", "labels", "accuracy", "balanced_accuracy")


@cache
def picture_features(count: int) -> np.ndarray:
    encoder = build_model(frugalfed.configure("experiment=medical"), ("a", "b")).encoder
    return features_of_pictures(encoder, count)


@contextmanager
def on_stored_features() -> Iterator[None]:
    """A table of features has none for generated pictures, so the real encoder gives those."""
    with (
        patch.object(private_pictures, "features_of_pictures", lambda _, n: picture_features(n)),
        patch("frugalfed.api.write_report"),
    ):
        yield


def run(folder: Path, overrides: str, seed: int) -> Iterator[tuple[int, int, float, float]]:
    """Each cycle's number, the labels asked for so far, its accuracy and its balanced accuracy."""
    model = Stored(features_of(folder, "medical"))
    with tempfile.TemporaryDirectory() as scratch, on_stored_features():
        words = f"experiment=medical {EXACT} seed={seed} {overrides}", f"run_dir={scratch}"
        result = frugalfed.simulate(*words, model=model, dataset=numbered(folder), progress=False)
        labels = 0  # the run's own count has noise
        for number, cycle in enumerate(result.cycles, 1):
            for request in result.run_dir.glob(f"checkpoint/sites/*/request-{number}.json"):
                labels += len(json.loads(request.read_bytes())["images"])
            scores = (round(100 * each, 2) for each in (cycle.accuracy, cycle.balanced_accuracy))
            yield number, labels, *scores


def read(sheet: Path) -> dict[tuple[str, ...], float]:
    """By row, set, seed and repeat: the last cycle's balanced accuracy."""
    with sheet.open(newline="") as file:
        return {tuple(line[:4]): float(line[-1]) for line in list(csv.reader(file))[1:]}


def show(sheet: Path, sets: list[str]) -> None:
    """Means, each with its standard error."""
    cells = defaultdict(list)
    for key, score in read(sheet).items():
        cells[key[:2]].append(score)
    print(f"| | {' | '.join(sets)} | Mean |\n{'|---' * (len(sets) + 2)}|")
    for row in ROWS:
        means = np.array([np.mean(cells[row, name]) for name in sets])
        errors = [np.std(cells[row, name], ddof=1) / len(cells[row, name]) ** 0.5 for name in sets]
        figures = [
            *zip(means, errors, strict=True),
            (means.mean(), np.hypot.reduce(errors) / len(sets)),
        ]
        print(f"| {row} | {' | '.join(f'{mean:.1f} ± {error:.1f}' for mean, error in figures)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1)
    options, folders = started(parser, "private.csv", COLUMNS)
    jobs = itertools.product(range(options.repeats), folders, ROWS, options.seeds)
    for repeat, folder, row, seed in jobs:
        key = tuple(map(str, (row, folder.name, seed, repeat)))
        if key not in read(options.out):
            lines = [(*key, *cycle) for cycle in run(folder, ROWS[row], seed)]
            with options.out.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(lines)
    show(options.out, [folder.name for folder in folders])


if __name__ == "__main__":
    main()
