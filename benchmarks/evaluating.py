"""The forecast and `review`, for docs/evaluating.md: python benchmarks/evaluating.py DIR

DIR is as for medical.py, whose stored features this shares. Each run is added to a sheet, and is
not made again.
"""

import argparse
import csv
import itertools
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from medical import EXACT, Stored, features_of, numbered, started

import frugalfed
from frugalfed.assess.doubts import doubts
from frugalfed.data.dataset import Dataset
from frugalfed.results.forecast import Forecast

SETTINGS = {
    "Five sites": "",
    "Three small sites": "partition.sites=3 dataset.train_images=430 query.budget=15",
    "Five sites, private": "privacy.epsilon=8 cycles=3",
}
COLUMNS = ("row", "set", "seed", "cycle", "labels", "changed", "images", "accuracy")
COLUMNS += ("balanced_accuracy", "forecast", "low", "high")
LABELS_AT_A_SITE = (45, 120, 300)
MADE_WRONG = 0.1


def run(data: Dataset, features: np.ndarray, overrides: str) -> list[tuple[object, ...]]:
    """A row per cycle. Each tells how true the forecast of the one before was."""
    with tempfile.TemporaryDirectory() as scratch, patch("frugalfed.api.write_report"):
        words = f"experiment=medical cycles=4 {EXACT} {overrides}", f"run_dir={scratch}"
        result = frugalfed.simulate(*words, model=Stored(features), dataset=data, progress=False)
    rows = []
    for number, cycle in enumerate(result.cycles, 1):
        scores = rounded(cycle.accuracy, cycle.balanced_accuracy)
        changed = cycle.changed or ("", "")
        rows.append((number, cycle.training_labels, *changed, *scores, *told(cycle.forecast)))
    return rows


def rounded(*shares: float) -> list[float]:
    return [round(100 * each, 2) for each in shares]


def told(forecast: Forecast | None) -> list[float | str]:
    if forecast is None:
        return ["", "", ""]
    return [*rounded(forecast.gain.value, forecast.gain.low, forecast.gain.high)]


def read(sheet: Path) -> list[dict[str, str]]:
    with sheet.open(newline="") as file:
        return list(csv.DictReader(file))


def show_forecasts(lines: list[dict[str, str]]) -> None:
    print("| Runs | Forecasts | Range held the true gain | Mean width |\n|---|---|---|---|")
    for row in SETTINGS:
        held, widths = [], []
        for now, later in itertools.pairwise(line for line in lines if line["row"] == row):
            if now["forecast"] and int(later["cycle"]) == int(now["cycle"]) + 1:
                score = "balanced_accuracy" if "private" in row else "accuracy"
                gain = float(later[score]) - float(now[score])
                held.append(float(now["low"]) <= gain <= float(now["high"]))
                widths.append(float(now["high"]) - float(now["low"]))
        if held:
            print(f"| {row} | {len(held)} | {np.mean(held):.0%} | {np.mean(widths):.1f} |")


def review(features: np.ndarray, labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Of that many random labels: those listed when all are true; when some are made wrong, those
    listed, and those both listed and wrong; and how many are wrong."""
    rng = np.random.default_rng(seed)
    classes = labels.max() + 1
    drawn = rng.permutation(len(labels))[:count]
    true = labels[drawn]
    wrong = rng.permutation(count) < MADE_WRONG * count
    given = np.where(wrong, (true + rng.integers(1, classes, count)) % classes, true)
    needless = doubts(features[drawn], true, classes)
    listed = [at for at, _ in doubts(features[drawn], given, classes)]
    return np.array([len(needless), len(listed), wrong[listed].sum(), wrong.sum()])


def show_reviews(name: str, features: np.ndarray, labels: np.ndarray, seeds: list[int]) -> None:
    for count in LABELS_AT_A_SITE:
        needless, listed, caught, wrong = sum(review(features, labels, count, s) for s in seeds)
        print(
            f"{name}, {count} labels: lists {needless / count / len(seeds):.0%} of true labels; "
            f"{caught} of {listed} listed are wrong; it finds {caught} of the {wrong} wrong ones"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    text = "score on training patients that are set aside; give it its own --out and --seeds"
    parser.add_argument("--tuning", action="store_true", help=text)
    parser.add_argument("--rows", nargs="*", default=list(SETTINGS), choices=list(SETTINGS))
    options, folders = started(parser, "forecast.csv", COLUMNS)
    for folder in folders:
        data = numbered(folder)
        features = features_of(folder)
        aside = f"dataset.validation_images={len(data.train) // 4}" if options.tuning else ""
        for row, seed in itertools.product(options.rows, options.seeds):
            done = {(line["row"], line["set"], line["seed"]) for line in read(options.out)}
            if (row, folder.name, str(seed)) not in done:
                cycles = run(data, features, f"{SETTINGS[row]} {aside} seed={seed}")
                with options.out.open("a", newline="") as file:
                    lines = ((row, folder.name, seed, *cycle) for cycle in cycles)
                    csv.writer(file, lineterminator="\n").writerows(lines)
        numbers = data.train.images[:, 0, 0, :3] @ 256 ** np.arange(3)
        show_reviews(folder.name, features[numbers], data.train.labels, options.seeds)
    show_forecasts([line for line in read(options.out) if int(line["seed"]) in options.seeds])


if __name__ == "__main__":
    main()
