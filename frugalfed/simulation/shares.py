"""A data set dealt out to sites, in a form that several processes can map into memory."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Integers, Mask, Pixels
from frugalfed.core.files import write_json
from frugalfed.core.seeds import stream
from frugalfed.core.settings import SiteSettings, site_name
from frugalfed.data.dataset import Dataset
from frugalfed.simulation.partition import by_source, partition, partition_groups

_ARRAYS = ("images", "labels", "site_of", "known", "patients")


@dataclass(frozen=True)
class Shares:
    classes: tuple[str, ...]
    images: Pixels
    labels: Integers  # all of them: only an oracle may read those that are not known
    site_of: Integers
    known: Mask  # labelled before any request
    patients: Integers  # equal for the images of one group

    @classmethod
    def deal(cls, dataset: Dataset, settings: SiteSettings) -> "Shares":
        """Depends on the seed and the data alone, so every method gets the same sites."""
        train, split = dataset.train, settings.partition
        rng = stream(settings.seed, "partition")
        if split.name == "by_source":
            site_of = by_source(train.sources, split)
        elif train.groups is not None and len(np.unique(train.groups)) < len(train):
            site_of = partition_groups(train.labels, train.groups, len(dataset.classes), split, rng)
        else:
            site_of = partition(train.labels, len(dataset.classes), split, rng)
        known = np.zeros(len(train), bool)
        for site in range(split.sites):
            rows = rng.permutation(np.flatnonzero(site_of == site))
            share = 1 if site < split.labelled_sites else split.labelled_share
            known[rows[: max(1, round(len(rows) * share)) if share else 0]] = True
        patients = np.arange(len(train)) if train.groups is None else train.groups
        return cls(dataset.classes, train.images, train.labels, site_of, known, patients)

    def class_counts(self) -> dict[str, list[int]]:
        counts = np.zeros((self.site_of.max() + 1, len(self.classes)), np.int64)
        dealt = self.site_of >= 0
        np.add.at(counts, (self.site_of[dealt], self.labels[dealt]), 1)
        return {site_name(site): row.tolist() for site, row in enumerate(counts)}

    def save(self, folder: Path) -> None:
        write_json(folder / "classes.json", self.classes)
        for name in _ARRAYS:
            np.save(folder / f"{name}.npy", getattr(self, name), allow_pickle=False)

    @classmethod
    def load(cls, folder: Path) -> "Shares":
        classes = tuple(json.loads((folder / "classes.json").read_bytes()))
        return cls(classes, *(np.load(folder / f"{name}.npy", mmap_mode="c") for name in _ARRAYS))
