"""Fed3R's head under scikit-activeml's queries, on our features: python benchmarks/rivals.py DIR

The sites, the budget and the test images are those of medical.py. For paired intervals, first give
that script's row `medical` the same --out.

Fed3R (Fani et al., 2024) is ridge regression on one-hot labels, with each class's weights scaled to
length 1. Its penalty, and whether features are standardised, are chosen on validation images.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from medical import COLUMNS, EXACT, add, features_of, numbered, numbers_of, read, show, started
from skactiveml.base import SkactivemlClassifier
from skactiveml.pool import DropQuery, MaxHerding, RandomSampling, TypiClust
from sklearn.metrics import balanced_accuracy_score

import frugalfed
from frugalfed.data.dataset import load_dataset
from frugalfed.simulation.shares import Shares

QUERIES = {
    "Fed3R": RandomSampling,
    "Fed3R, MaxHerding": MaxHerding,
    "Fed3R, TypiClust": TypiClust,
    "Fed3R, DropQuery": DropQuery,
}
PENALTIES = (0.01, 1, 30, 100, 300, 1000, 3000, 10_000)
TUNING_SEEDS = range(10, 14)


class Fed3R(SkactivemlClassifier):
    """All sites' labels make one head, which DropQuery is given as it is."""

    def fit(self, X, y, sample_weight=None, penalty=0.01):
        targets = np.eye(len(self.classes))[y]
        weights = X.T @ np.linalg.solve(X @ X.T + penalty * np.eye(len(X)), targets)
        self.weights_ = (weights / np.linalg.norm(weights, axis=0).clip(1e-12)).astype(np.float32)
        self.known_ = targets.any(axis=0)
        return self

    def predict(self, X):
        return np.where(self.known_, X @ self.weights_, -np.inf).argmax(axis=1)

    def predict_proba(self, X):
        return np.eye(len(self.classes))[self.predict(X)]


def run(folder, row, seed, standardised, penalties, validation=False):
    """For each cycle: its labels, and the balanced accuracy at each penalty."""
    whole = numbered(folder)
    held = len(whole.train) // 4 * validation
    settings = frugalfed.configure(
        f"experiment=medical {EXACT} model=cnn3 dataset.size=16 dataset.channels=1 seed={seed}",
        f"dataset.validation_images={held}",
    )
    data = load_dataset(settings.dataset, seed, whole)
    site_of = Shares.deal(data, settings).site_of
    train, test = (features_of(folder)[numbers_of(side.images)] for side in (data.train, data.test))
    if standardised:
        mean, deviation = train.mean(axis=0), train.std(axis=0) + 1e-6
        train, test = (train - mean) / deviation, (test - mean) / deviation
    classes = range(len(data.classes))
    known = np.zeros(len(train), bool)
    heads = []
    for cycle in range(settings.cycles):
        # DropQuery needs a head, so its first request is random.
        kind = RandomSampling if QUERIES[row] is DropQuery and not heads else QUERIES[row]
        for site in range(settings.partition.sites):
            own = np.flatnonzero(site_of == site)
            if budget := min(int(settings.query.budget), (~known[own]).sum()):
                labels = np.where(known[own], data.train.labels[own], np.nan)
                head = {"clf": heads[0], "fit_clf": False} if kind is DropQuery else {}
                query = kind(random_state=100 * seed + 10 * cycle + site).query
                known[own[query(train[own], labels, batch_size=int(budget), **head)]] = True
        given = train[known], data.train.labels[known]
        heads = [Fed3R(classes=classes).fit(*given, penalty=each) for each in penalties]
        scores = [balanced_accuracy_score(data.test.labels, each.predict(test)) for each in heads]
        yield int(known.sum()), 100 * np.array(scores)


def tuned(folders: list[Path]) -> tuple[bool, float]:
    """One choice for all sets, as ours is."""
    means = {}
    for standardised in (False, True):
        runs = itertools.product(folders, TUNING_SEEDS)
        cycles = (
            run(folder, "Fed3R", seed, standardised, PENALTIES, True) for folder, seed in runs
        )
        scores = np.mean([scores for each in cycles for _, scores in each], axis=0)
        means |= {(standardised, at): score for at, score in zip(PENALTIES, scores, strict=True)}
    return max(means, key=means.get)


def main() -> None:
    options, folders = started(argparse.ArgumentParser(description=__doc__), "rivals.csv", COLUMNS)
    standardised, penalty = tuned(folders)
    print(f"Standardised features: {standardised}. Penalty: {penalty}.")
    for row, folder, seed in itertools.product(QUERIES, folders, options.seeds):
        if (folder.name, seed) not in read(options.out)[row]:
            cycles = run(folder, row, seed, standardised, [penalty])
            add(options.out, row, folder, seed, [(count, each[0]) for count, each in cycles])
    show(options.out, [folder.name for folder in folders], options.seeds)


if __name__ == "__main__":
    main()
