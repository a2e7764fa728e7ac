"""The medical tables of docs/benchmarks.md: python benchmarks/medical.py DIR

DIR has a folder per set, each with its images and a labels.csv. Each result is added to a sheet as
it comes, and a run that the sheet has is not made again.

An encoder sees each image once. The runs then look its features up, which spares each of them
reading the images and copying the encoder.
"""

import argparse
import csv
import hashlib
import tempfile
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from scipy.stats import sem
from scipy.stats import t as student
from torch import Tensor, nn

import frugalfed
from frugalfed.data.catalogue import Catalogue
from frugalfed.data.dataset import Dataset, Split
from frugalfed.data.feature_cache import shared_folder
from frugalfed.data.frames import FrameArray
from frugalfed.data.images import model_input
from frugalfed.nn.adapter import Adapted
from frugalfed.nn.build import build_model
from frugalfed.nn.device import pick_device
from frugalfed.nn.encoder import Encoder
from frugalfed.nn.network import Network
from frugalfed.nn.precision import pick_precision

EVERY_LABEL = "query=none cycles=1 partition.labelled_share=1"
ROWS = {
    "medical": "",
    "Random query": "query=random",
    "LoGo query": "query=logo",
    "No pseudo-labels": "rounds=1",
    "DINOv2 alone": "",
    "300 at once": "cycles=1 query.budget=60",
    "300 at once, adapter": "cycles=1 query.budget=60",
    "1,000 at once": "cycles=1 query.budget=200",
    "1,000 at once, adapter": "cycles=1 query.budget=200",
    "Every label": EVERY_LABEL,
    "Every label, adapter": EVERY_LABEL,
    "frugal": "strategy=frugal rounds=50 query=logo",
    "FedAvg": "",
    "CBAFed": "",
}
PRESETS = {
    "DINOv2 alone": "medical_quick",
    "300 at once, adapter": "medical_tuned",
    "1,000 at once, adapter": "medical_tuned",
    "Every label, adapter": "medical_tuned",
    "FedAvg": "medical_fedavg",
    "CBAFed": "medical_cbafed",
}
PRECISIONS = {"Features in float32": "float32", "Features in int8": "int8"}  # slow, so on request
THE_FOUR = ("blood", "brain_mri", "breast_ultrasound", "skin")
WITH_FINDINGS = ("fundus",)
SIDE = 16  # of the pictures that stand for the images: their first three pixels are a number
EXACT = "dataset.mean=[0] dataset.std=[1] model.feature_precision=float32 engine.workers=1"
COLUMNS = ("row", "set", "seed", "cycle", "labels", "balanced_accuracy")


class Lookup(nn.Module):
    def __init__(self, features: Tensor, name: Tensor, classes: int, like: Network | None) -> None:
        super().__init__()
        self.features, self.head = features, nn.Linear(features.shape[1], classes)
        if like is not None:
            self.feature_blocks = like.module.feature_blocks
        if like is not None and isinstance(like.head, Adapted):
            self.head = Adapted(like.head.in_features, classes, *like.head.sizes[2:])
        self.register_buffer("name", name.clone())  # features are cached by the weights' hash

    def forward(self, pictures: Tensor) -> Tensor:
        digits = (pictures[:, 0, 0, :3] * 255).round().long().cpu()
        rows = (digits * 256 ** torch.arange(3)).sum(dim=1) % len(self.features)
        return self.head(self.features[rows].to(pictures.device))


class Stored:
    """A model whose encoder is a table of features. It has the blocks and the head of `like`."""

    def __init__(self, features: np.ndarray, like: Network | None = None) -> None:
        self._like = like
        self._features = torch.from_numpy(np.ascontiguousarray(features))
        self._name = torch.tensor(list(hashlib.sha256(self._features.numpy()).digest())).float()

    def __call__(self, channels: int, size: int, classes: int) -> nn.Module:
        return Lookup(self._features, self._name, classes, self._like)

    def pretrained(self, file: None, channels: int, size: int, classes: int) -> dict[str, Tensor]:
        return self(channels, size, classes).state_dict()


@cache
def catalogue(folder: Path, most: int | None = None, sheet: str = "labels.csv") -> Catalogue:
    """At most `most` cases for training, and as many for testing: the first by their hashes."""
    words = f"dataset.labels={folder / sheet} dataset.findings={folder.name in WITH_FINDINGS}"
    found = Catalogue.of(frugalfed.configure(words).dataset)
    place = np.where(found.test, np.cumsum(found.test), np.cumsum(~found.test))
    kept = np.flatnonzero(place <= (most or len(place)))
    return replace(
        found,
        **{key: [vars(found)[key][at] for at in kept] for key in ("shown", "rows")},
        **{key: each[kept] for key, each in vars(found).items() if isinstance(each, np.ndarray)},
    )


def frame_features(
    pixels: np.ndarray, whose: str, precision: str | None = None, preset: str = "medical"
) -> np.ndarray:
    """Of each frame, as a run computes and caches them."""
    encoder = encoder_of(preset)
    precision = pick_precision(precision or "auto", encoder.whole.device)
    frames = FrameArray(pixels)
    rows = np.arange(len(pixels))
    return encoder.features(
        shared_folder(), encoder.name, frames.ids(), frames, rows, precision, whose
    )


@cache
def encoder_of(preset: str = "medical") -> Encoder:
    settings = frugalfed.configure(f"experiment={preset}")
    return build_model(settings, ("any", "other"), device=pick_device(settings.device)).encoder


@cache
def features_of(
    folder: Path, precision: str | None = None, most: int | None = None, preset: str = "medical"
) -> np.ndarray:
    size = encoder_of(preset).whole.blueprint.preprocessing.size
    pixels = np.stack([model_input(path, size, 3) for path in catalogue(folder, most).paths])
    return frame_features(pixels, folder.name, precision, preset)


def numbered_pictures(count: int) -> np.ndarray:
    pictures = np.zeros((count, 1, SIDE, SIDE), np.uint8)
    pictures[:, 0, 0, :3] = np.arange(count)[:, None] // 256 ** np.arange(3) % 256
    return pictures


def numbers_of(pictures: np.ndarray) -> np.ndarray:
    return pictures[:, 0, 0, :3] @ 256 ** np.arange(3)


def numbered(folder: Path, most: int | None = None) -> Dataset:
    found = catalogue(folder, most)
    whole = Split(numbered_pictures(len(found.labels)), found.labels, found.groups, found.sources)
    train, test = (whole.take(np.flatnonzero(side)) for side in (~found.test, found.test))
    return Dataset(found.classes, train, test)


def simulated(
    features: np.ndarray, dataset: Dataset, overrides: str, preset: str = "medical"
) -> frugalfed.Result:
    """That preset on numbered pictures. The run's folder is gone when this returns."""
    with tempfile.TemporaryDirectory() as scratch, patch("frugalfed.api.write_report"):
        words = f"experiment={preset} {EXACT} {overrides}", f"run_dir={scratch}"
        model = Stored(features, encoder_of(preset).whole)
        return frugalfed.simulate(*words, model=model, dataset=dataset, progress=False)


def run(folder: Path, row: str, overrides: str, seed: int) -> list[tuple[int, float]]:
    """Each cycle's labels and balanced accuracy."""
    preset = PRESETS.get(row, "medical")
    features = features_of(folder, PRECISIONS.get(row), preset=preset)
    result = simulated(features, numbered(folder), f"seed={seed} {overrides}", preset)
    return [(cycle.labels, 100 * cycle.balanced_accuracy) for cycle in result.cycles]


def source_rows(folder: Path) -> dict[str, str]:
    """The set's real sources as sites: together, and each alone."""
    if catalogue(folder).sources is None:
        return {}
    names = catalogue(folder).source_names()
    sites = {"Sources together": names} | {f"Source {name} alone": [name] for name in names}
    return {
        row: f"partition=by_source partition.sources=[{','.join(own)}] partition.sites={len(own)}"
        for row, own in sites.items()
    }


def add(sheet: Path, row: str, folder: Path, seed: int, cycles: list[tuple[int, float]]) -> None:
    with sheet.open("a", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            (row, folder.name, seed, cycle, labels, round(score, 2))
            for cycle, (labels, score) in enumerate(cycles, 1)
        )


def read(sheet: Path) -> dict[str, dict[tuple[str, int], list[float]]]:
    """By row, then by set and seed: each cycle's score."""
    scores: dict = defaultdict(lambda: defaultdict(list))
    with sheet.open(newline="") as file:
        for line in csv.DictReader(file):
            scores[line["row"]][line["set"], int(line["seed"])] += [float(line[COLUMNS[-1]])]
    return scores


def show(sheet: Path, sets: list[str], seeds: list[int]) -> None:
    """The last column compares the means over the sets, cycle by cycle and paired by seed."""
    scores, cells = read(sheet), [(name, seed) for name in sets for seed in seeds]

    def curve(values: list) -> str:
        return ", ".join(f"{each:.1f}" for each in np.mean(values, axis=0))

    print(f"| Method | {' | '.join(sets)} | Mean | `medical`'s lead |")
    print("|---" * (len(sets) + 3) + "|")
    for row, own in scores.items():
        whole = [name for name in sets if all((name, seed) in own for seed in seeds)]
        shown = [curve([own[name, s] for s in seeds]) if name in whole else "" for name in sets]
        mean = curve([own[cell] for cell in cells]) if whole == sets else ""
        lead = ""
        if mean and row != "medical" and len(seeds) > 1 and set(cells) <= set(scores["medical"]):
            ours = np.array([scores["medical"][cell] for cell in cells])
            theirs = np.array([own[cell] for cell in cells])
            gaps = ours[:, -theirs.shape[1] :] - theirs
            by_seed = gaps.reshape(len(sets), len(seeds), -1).mean(axis=0)
            reaches = student.ppf(0.975, len(seeds) - 1) * sem(by_seed)
            pairs = zip(by_seed.mean(axis=0), reaches, strict=True)
            lead = ", ".join(f"{middle:+.1f} ± {reach:.1f}" for middle, reach in pairs)
        print(f"| {row} | {' | '.join(shown)} | {mean} | {lead} |")


def started(
    parser: argparse.ArgumentParser, out: str, columns: tuple[str, ...]
) -> tuple[argparse.Namespace, list[Path]]:
    """The options and the sets' folders. A new sheet of results is given its header."""
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, default=Path(out))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--sets", nargs="+", default=THE_FOUR)
    options = parser.parse_args()
    folders = [(options.folder / name).absolute() for name in options.sets]
    for folder in folders:
        if not (folder / "labels.csv").is_file():
            parser.error(f"{folder} has no labels.csv")
    if not options.out.exists():
        options.out.write_text(",".join(columns) + "\n")
    return options, folders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="*", help="only those that start with one of these")
    options, folders = started(parser, "medical.csv", COLUMNS)
    jobs = [(folder, *row) for row in ROWS.items() for folder in folders]
    if options.rows is not None:
        jobs += [(folder, row, "") for row in PRECISIONS for folder in folders]
    jobs += [(folder, *row) for folder in folders for row in source_rows(folder).items()]
    for folder, row, overrides in jobs:
        for seed in options.seeds:
            wanted = options.rows is None or row.startswith(tuple(options.rows))
            if wanted and (folder.name, seed) not in read(options.out)[row]:
                add(options.out, row, folder, seed, run(folder, row, overrides, seed))
    show(options.out, [folder.name for folder in folders], options.seeds)


if __name__ == "__main__":
    main()
