"""The calibration table of docs/evaluating.md: python benchmarks/calibration.py DIR

DIR is as for medical.py, whose stored features this shares. Each run is a pilot of
`experiment=medical` on five site folders, whose requests are answered from the set's labels. Each
result is added to a sheet, and is not made again.
"""

import argparse
import contextlib
import csv
import io
import itertools
import tempfile
from collections.abc import Iterable
from pathlib import Path
from unittest.mock import patch

import numpy as np
from medical import EXACT, SIDE, Stored, features_of, numbered, started
from PIL import Image

import frugalfed
from frugalfed.assess.cases import Cases, of_site
from frugalfed.assess.trial import Trial
from frugalfed.assess.tuning import calibrated
from frugalfed.cli.main import main as command
from frugalfed.core.errors import WaitingForLabels
from frugalfed.data.dataset import Dataset
from frugalfed.nn.decision import Decision
from frugalfed.simulation.shares import Shares

COLUMNS = ("row", "set", "seed", "labels", "held_out", "calibration_error", "balanced_accuracy")
VALIDATION_SHARE = 0.3


def cli(*words: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        assert command([str(word) for word in words]) == 0


def write_sheet(rows: Iterable[tuple[str, object]], column: str) -> str:
    with Path(name := f"{column}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", column), *rows])
    return name


def for_tuning(data: Dataset, seed: int) -> Dataset:
    """Some of the training patients stand in for the test set."""
    train, rng = data.train, np.random.default_rng(seed)
    groups = np.arange(len(train)) if train.groups is None else train.groups
    aside = (rng.random(groups.max() + 1) < VALIDATION_SHARE)[groups]
    return Dataset(data.classes, *(train.take(np.flatnonzero(each)) for each in (~aside, aside)))


def make_sites(data: Dataset, seed: int) -> list[str]:
    """Dealt as a simulation deals them."""
    shares = Shares.deal(data, frugalfed.configure(f"seed={seed}"))
    pictures = data.train.images[:, 0].copy()
    # Or a site would take them all for copies of one black picture.
    pictures[:, 1:] = np.random.default_rng(0).integers(256, size=pictures[:, 1:].shape)
    for at, name in enumerate(names := list(shares.class_counts())):
        (images := Path(f"{name}-images")).mkdir()
        for row in (rows := np.flatnonzero(shares.site_of == at)):
            Image.fromarray(pictures[row]).save(images / f"{row}.png")
        groups = write_sheet(((f"{row}.png", shares.patients[row]) for row in rows), "group")
        given = "--images", images, "--classes", ",".join(data.classes), "--labels", groups
        cli("site", "init", name, *given, "--name", f"{name}-{seed}")  # it deals the hold-out
    return names


def pilot(data: Dataset, sites: list[str], model: Stored, seed: int) -> frugalfed.Result:
    words = f"experiment=medical {EXACT} dataset.size={SIDE} dataset.channels=1 seed={seed}"
    with contextlib.suppress(WaitingForLabels):
        frugalfed.simulate(
            words, f"sites=[{','.join(sites)}] run_dir=run", model=model, progress=False
        )
    while True:
        for site in sites:
            cli("site", "export", site, "--out", sheet := Path(f"{site}.csv"))
            if sheet.exists():  # else the site has run out of images
                with sheet.open(encoding="utf-8-sig", newline="") as file:
                    asked = [row["image"] for row in csv.DictReader(file)]
                truth = (data.classes[data.train.labels[int(Path(each).stem)]] for each in asked)
                cli("site", "import", site, write_sheet(zip(asked, truth, strict=True), "label"))
                sheet.unlink()
        with contextlib.suppress(WaitingForLabels):
            return frugalfed.resume("run", model=model, progress=False)


def measure(folder: Path, seed: int, tuning: bool, most: int | None) -> list[tuple[object, ...]]:
    data, stored = numbered(folder, most), Stored(features_of(folder, most=most))
    data = for_tuning(data, seed) if tuning else data
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        patch("frugalfed.api.write_report"),
    ):
        result = pilot(data, sites := make_sites(data, seed), stored, seed)
        model = frugalfed.load("run", model=stored)
        held = [
            of_site(model.network, Path(site))
            for site in sites
            if f"{site}-{seed}" in result.cycles[-1].evaluated_on
        ]
    pooled = Cases(
        *(np.concatenate([vars(c)[key] for c in held]) for key in ("raw", "labels", "patients"))
    )
    raw = model.predict(list(data.test.images[:, 0])).probabilities
    test = Cases(raw, data.test.labels, np.arange(len(raw)))
    rows = {
        "Not calibrated": Decision(),
        "`frugalfed calibrate` on all the held-out images": calibrated(Decision(), pooled),
    }
    counts = folder.name, seed, result.labels, len(pooled.labels)
    return [
        (row, *counts, f"{trial.calibration_error:.4f}", f"{100 * balanced.value:.2f}")
        for row, decision in rows.items()
        if (balanced := (trial := Trial(test, data.classes, decision)).scored.balanced_accuracy)
    ]


def read(sheet: Path) -> list[dict[str, str]]:
    with sheet.open(newline="") as file:
        return list(csv.DictReader(file))


def show(lines: list[dict[str, str]], sets: list[str]) -> None:
    print(f"| | {' | '.join(sets)} | Mean | Balanced accuracy |\n{'|---' * (len(sets) + 3)}|")
    for row in dict.fromkeys(line["row"] for line in lines):
        own = [line for line in lines if line["row"] == row]
        errors = [np.mean([float(n[COLUMNS[-2]]) for n in own if n["set"] == s]) for s in sets]
        shown = " | ".join(f"{each:.3f}" for each in (*errors, np.mean(errors)))
        print(f"| {row} | {shown} | {np.mean([float(n[COLUMNS[-1]]) for n in own]):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    text = "score on training patients that are set aside; give it its own --out and --seeds"
    parser.add_argument("--tuning", action="store_true", help=text)
    text = "take at most N training and N test images of a set, to spare their features"
    parser.add_argument("--most", type=int, metavar="N", help=text)
    options, folders = started(parser, "calibration.csv", COLUMNS)
    for seed, folder in itertools.product(options.seeds, folders):
        if (folder.name, str(seed)) not in {(n["set"], n["seed"]) for n in read(options.out)}:
            found = measure(folder, seed, options.tuning, options.most)
            with options.out.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(found)
    lines = [line for line in read(options.out) if int(line["seed"]) in options.seeds]
    show(lines, [folder.name for folder in folders])


if __name__ == "__main__":
    main()
