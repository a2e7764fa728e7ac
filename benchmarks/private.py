"""The table of docs/differential-privacy.md: python benchmarks/private.py DIR

DIR is as for medical.py, whose stored features this shares. The noise differs from run to run, so
each seed can be run several times. Each result is added to a sheet, and is not made again.
With `--sets fundus`, which has findings, the score is the mean AUC.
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
from medical import EXACT, WITH_FINDINGS, Stored, encoder_of, features_of, numbered, started

import frugalfed
from frugalfed.strategies import private_pictures
from frugalfed.strategies.private_pictures import features_of_pictures

ALL_LABELS = "query=none cycles=1 partition.labelled_share=1"
ROWS = {
    "300 labels, epsilon 8": "privacy.epsilon=8",
    "1,000 labels, epsilon 8": "privacy.epsilon=8 query.budget=67",
    "300 labels, epsilon 2": "privacy.epsilon=2",
    "All labels, one cycle, epsilon 8": f"privacy.epsilon=8 {ALL_LABELS}",
}
COLUMNS = ("row", "set", "seed", "repeat", "cycle", "labels", "auc", "balanced_accuracy")


@cache
def picture_features(count: int) -> np.ndarray:
    return features_of_pictures(encoder_of(), count)


@contextmanager
def on_stored_features() -> Iterator[None]:
    """A table of features has none for generated pictures, so the real encoder gives those."""
    with (
        patch.object(private_pictures, "features_of_pictures", lambda _, n: picture_features(n)),
        patch("frugalfed.api.write_report"),
    ):
        yield


def run(folder: Path, overrides: str, seed: int) -> Iterator[tuple[int, int, float, float]]:
    """Each cycle's number, the labels asked for so far, its AUC and its balanced accuracy."""
    model = Stored(features_of(folder), encoder_of().whole)
    with tempfile.TemporaryDirectory() as scratch, on_stored_features():
        words = f"experiment=medical {EXACT} seed={seed} {overrides}", f"run_dir={scratch}"
        result = frugalfed.simulate(*words, model=model, dataset=numbered(folder), progress=False)
        labels = 0  # the run's own count has noise
        for number, cycle in enumerate(result.cycles, 1):
            for request in result.run_dir.glob(f"checkpoint/sites/*/request-{number}.json"):
                labels += len(json.loads(request.read_bytes())["images"])
            scores = (round(100 * each, 2) for each in (cycle.auc, cycle.balanced_accuracy))
            yield number, labels, *scores


def read(sheet: Path) -> dict[tuple[str, ...], list[float]]:
    """By row, set, seed and repeat: each cycle's score."""
    scores = defaultdict(list)
    with sheet.open(newline="") as file:
        for line in csv.DictReader(file):
            score = line["auc" if line["set"] in WITH_FINDINGS else "balanced_accuracy"]
            scores[tuple(line[name] for name in COLUMNS[:4])].append(float(score))
    return scores


def show(sheet: Path, sets: list[str]) -> None:
    """The last cycle's means, each with its standard error, and the earlier cycles' means."""
    cells = defaultdict(list)
    for key, scores in read(sheet).items():
        cells[key[:2]].append(scores)
    print(f"| | {' | '.join(sets)} | Mean | Earlier cycles |\n{'|---' * (len(sets) + 3)}|")
    for row in ROWS:
        runs = [np.array(cells[row, name]) for name in sets]
        means = np.array([each.mean(axis=0) for each in runs])
        errors = [each[:, -1].std(ddof=1) / len(each) ** 0.5 for each in runs]
        *earlier, last = means.mean(axis=0)
        figures = [*zip(means[:, -1], errors, strict=True)]
        figures.append((last, np.hypot.reduce(errors) / len(sets)))
        shown = [f"{mean:.1f} ± {error:.1f}" for mean, error in figures]
        print(f"| {row} | {' | '.join(shown)} | {', '.join(f'{each:.1f}' for each in earlier)} |")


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
