"""Confidence and unfamiliar images, for docs/predicting.md: python benchmarks/calibration.py DIR

DIR is as for medical.py, whose stored features this shares. Each run is a simulation of
`experiment=medical`. Each result is added to a sheet, and is not made again.
"""

import argparse
import csv
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from medical import EXACT, Stored, features_of, numbered, started

import frugalfed
from frugalfed.data.dataset import Dataset, Split
from frugalfed.nn.build import build_model
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.predict import Predictor
from frugalfed.results.curves import calibration_error
from frugalfed.targets.answers import answers_of
from frugalfed.targets.decision import Decision

COLUMNS = ("row", "set", "seed", "value")
PAIR = ("melanoma", "nevus")  # a task of two classes, in a set that has them

Rows = Iterator[tuple[str, float]]


def trained(data: Dataset, features: np.ndarray, seed: int, overrides: str = "") -> Predictor:
    stored = Stored(features)
    with tempfile.TemporaryDirectory() as scratch, patch("frugalfed.api.write_report"):
        words = f"experiment=medical {EXACT} seed={seed} {overrides}", f"run_dir={scratch}"
        frugalfed.simulate(*words, model=stored, dataset=data, progress=False)
        return frugalfed.load(scratch, model=stored)


def confidence(model: Predictor, test: Split, of: str = "") -> Rows:
    raw = model.score(test.images).raw
    for note, decision in (("", model.decision), (", with no temperature", Decision())):
        found = answers_of(raw, model.classes, decision)
        error = calibration_error(found.confidence, found.chosen == test.labels)
        yield f"Calibration error{of}{note}", error


def only(data: Dataset, classes: tuple[str, ...]) -> Dataset:
    wanted = [data.classes.index(name) for name in classes]

    def of(split: Split) -> Split:
        kept = split.take(np.flatnonzero(np.isin(split.labels, wanted)))
        return replace(kept, labels=np.searchsorted(wanted, kept.labels))

    return Dataset(classes, of(data.train), of(data.test))


@cache
def blank_features() -> np.ndarray:
    """Of black, grey and white frames, and of red, green and blue ones."""
    settings = frugalfed.configure("experiment=medical")
    whole = build_model(settings, PAIR).encoder.whole
    colours = np.uint8([[0] * 3, [128] * 3, [255] * 3, *(255 * np.eye(3))])
    frames = np.tile(colours[:, :, None, None], (settings.dataset.size, settings.dataset.size))
    return whole.score(ImageSet.on(whole.device, frames), features=True).features.numpy()


def measure(folder: Path, others: list[Path], seed: int) -> Rows:
    data = numbered(folder)
    features = features_of(folder)
    model = trained(data, features, seed)
    yield from confidence(model, data.test)
    is_unfamiliar = model.saved.familiar.is_unfamiliar
    yield "Unfamiliar: its test set", model.score(data.test.images).unfamiliar.mean()
    for other in others:
        yield f"Unfamiliar: {other.name}", is_unfamiliar(features_of(other)).mean()
    yield "Unfamiliar: blank frames", is_unfamiliar(blank_features()).mean()
    if set(PAIR) < set(data.classes):
        pair = only(data, PAIR)
        yield from confidence(trained(pair, features, seed), pair.test, " of two classes")
    for source in [] if data.train.sources is None else np.unique(data.train.sources):
        rest = data.train.take(np.flatnonzero(data.train.sources != source))
        model = trained(replace(data, train=rest), features, seed, "cycles=1")
        unseen = data.test.images[data.test.sources == source]
        yield f"Unfamiliar: {source}, if unseen", model.score(unseen).unfamiliar.mean()


def read(sheet: Path) -> list[dict[str, str]]:
    with sheet.open(newline="") as file:
        return list(csv.DictReader(file))


def show(lines: list[dict[str, str]], sets: list[str]) -> None:
    print(f"| | {' | '.join(sets)} |\n{'|---' * (len(sets) + 1)}|")
    for row in dict.fromkeys(line["row"] for line in lines):
        own = [line for line in lines if line["row"] == row]
        values = [[float(line["value"]) for line in own if line["set"] == name] for name in sets]
        print(
            f"| {row} | {' | '.join(f'{np.mean(each):.3f}' if each else '' for each in values)} |"
        )


def main() -> None:
    options, folders = started(
        argparse.ArgumentParser(description=__doc__), "calibration.csv", COLUMNS
    )
    for seed, folder in itertools.product(options.seeds, folders):
        if (folder.name, str(seed)) not in {(n["set"], n["seed"]) for n in read(options.out)}:
            found = measure(folder, [each for each in folders if each != folder], seed)
            rows = [(row, folder.name, seed, f"{value:.4f}") for row, value in found]
            with options.out.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(rows)
    lines = [line for line in read(options.out) if int(line["seed"]) in options.seeds]
    show(lines, [folder.name for folder in folders])


if __name__ == "__main__":
    main()
