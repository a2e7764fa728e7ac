"""Findings and cases, on `fundus` and `heart`: python benchmarks/radiology.py DIR [PART ...]

Each set has labels.csv, and cases.csv, which joins a patient's two eyes or two phases. As in
medical.py, an encoder sees each frame once.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from medical import (
    EVERY_LABEL,
    catalogue,
    features_of,
    frame_features,
    numbered,
    numbered_pictures,
    simulated,
)
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import frugalfed
from frugalfed.data.dataset import Dataset, Split
from frugalfed.data.frames import FrameArray
from frugalfed.data.volumes import case_frames
from frugalfed.server.scoring import Scorer

SEEDS = (1, 2, 3)
FEDAVG = "strategy=fedavg rounds=80 train.epochs=1 train.lr=0.03 train.lr_drop_after=0.7"
FINDINGS_ROWS = {
    "medical": "",
    "Random query": "query=random",
    "FedAvg, random": f"{FEDAVG} query=random",
    "FedAvg, entropy": f"{FEDAVG} query=entropy",
    "Every label": EVERY_LABEL,
}


def findings(folder: Path) -> None:
    folder /= "fundus"
    for row, overrides in FINDINGS_ROWS.items():
        words = (f"seed={seed} {overrides}" for seed in SEEDS)
        runs = [simulated(features_of(folder), numbered(folder), each) for each in words]
        curve = np.mean([[100 * cycle.auc for cycle in each.cycles] for each in runs], axis=0)
        print(f"fundus, {row}: mean AUC {', '.join(f'{each:.1f}' for each in curve)}", flush=True)


def numbered_cases(folder: Path) -> tuple[np.ndarray, Split]:
    """The features of the frames of cases.csv, and all of its cases."""
    found = catalogue(folder, sheet="cases.csv")
    inputs = frugalfed.configure("experiment=medical").dataset.preprocessing
    frames = FrameArray.of([case_frames(found.root, case, inputs) for case in found.shown])
    pictures = numbered_pictures(len(frames.pixels))
    whole = Split(pictures, found.labels, found.groups, offsets=frames.offsets, parts=frames.parts)
    return frame_features(frames.pixels, folder.name), whole


def test_probabilities(features: np.ndarray, dataset: Dataset, overrides: str) -> np.ndarray:
    """Of the run's last model, for the test cases."""
    scored = {}
    score = Scorer._probabilities

    def keeping(scorer: Scorer, weights):
        probs = score(scorer, weights)
        scored.setdefault(len(scorer._folder.summary().cycles), probs)  # a cycle's own is first
        return probs

    with patch.object(Scorer, "_probabilities", keeping):
        simulated(features, dataset, overrides)
    return scored[max(scored)]


def eyes(folder: Path) -> None:
    """Patients with two eyes, by a model of cases and by a model of single eyes."""
    folder /= "fundus"
    features, whole = numbered_cases(folder)
    cases, images = catalogue(folder, sheet="cases.csv"), catalogue(folder)
    train, test = (whole.take(np.flatnonzero(side)) for side in (~cases.test, cases.test))
    of_cases = Dataset(cases.classes, train, test, cases.parts)
    shown = [case for case, is_test in zip(cases.shown, cases.test, strict=True) if is_test]
    both = np.array([len(case.files) == 2 for case in shown])
    tested = [
        case.cover for case, is_test in zip(images.shown, images.test, strict=True) if is_test
    ]
    row_of = {file: row for row, file in enumerate(tested)}
    pairs = np.array(
        [[row_of[file] for file in case.files] for case in shown if len(case.files) == 2]
    )
    for name, overrides in (("300 labels", ""), ("every label", EVERY_LABEL)):
        areas = []
        for words in (f"seed={seed} {overrides}" for seed in SEEDS):
            single = test_probabilities(features_of(folder), numbered(folder), words)[pairs]
            pooled = test_probabilities(features, of_cases, words)[both]
            ways = pooled, single[:, 0], single[:, 1], single.max(axis=1)
            areas.append([100 * roc_auc_score(test.labels[both], each) for each in ways])
        means = (f"{each:.1f}" for each in np.mean(areas, axis=0))
        print(f"fundus, {name}: AUC of the case, either eye and the higher eye: {', '.join(means)}")


def heart(folder: Path) -> None:
    """Every label, five-fold by patient. A case is a patient."""
    features, whole = numbered_cases(folder / "heart")
    found = catalogue(folder / "heart", sheet="cases.csv")
    for name, parts in (("with its phases in their places", found.parts), ("as one mean", ())):
        right = 0
        for seed in SEEDS:
            folds = StratifiedKFold(5, shuffle=True, random_state=seed)
            for train, test in folds.split(whole.labels, whole.labels):
                data = Dataset(found.classes, whole.take(train), whole.take(test))
                words = f"seed={seed} partition=equal {EVERY_LABEL}"
                right += simulated(features, replace(data, parts=parts), words).accuracy * len(test)
        print(f"heart, {name}: {100 * right / len(whole) / len(SEEDS):.1f}% right", flush=True)


if __name__ == "__main__":
    PARTS = {"findings": findings, "eyes": eyes, "heart": heart}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    options = parser.parse_args()
    for part in options.parts or PARTS:
        PARTS[part](options.folder.absolute())
