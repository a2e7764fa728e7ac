"""A data set dealt out to sites, in a form that several processes can map into memory."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Integers, Mask
from frugalfed.core.files import write_json
from frugalfed.core.seeds import stream
from frugalfed.core.settings import SiteSettings, site_name
from frugalfed.data.cases import Form
from frugalfed.data.dataset import Dataset
from frugalfed.data.frames import FrameArray
from frugalfed.simulation.partition import by_source, partition, partition_groups
from frugalfed.targets.labels import class_counts, strata

_ARRAYS = ("labels", "site_of", "known", "patients")


@dataclass(frozen=True)
class Shares:
    classes: tuple[str, ...]
    form: Form
    frames: FrameArray
    labels: Integers  # all of them: only an oracle may read those that are not known
    site_of: Integers
    known: Mask  # labelled before any request
    patients: Integers  # equal for the images of one group

    @classmethod
    def deal(cls, dataset: Dataset, settings: SiteSettings) -> "Shares":
        """Depends on the seed and the data alone, so every method gets the same sites."""
        train, split = dataset.train, settings.partition
        rng = stream(settings.seed, "partition")
        kinds = strata(train.labels)
        classes = len(dataset.classes) + dataset.form.findings  # to have no finding is a class too
        if split.name == "by_source":
            site_of = by_source(train.sources, split)
        elif train.groups is not None and len(np.unique(train.groups)) < len(train):
            site_of = partition_groups(kinds, train.groups, classes, split, rng)
        else:
            site_of = partition(kinds, classes, split, rng)
        known = np.zeros(len(train), bool)
        for site in range(split.sites):
            rows = rng.permutation(np.flatnonzero(site_of == site))
            share = 1 if site < split.labelled_sites else split.labelled_share
            known[rows[: max(1, round(len(rows) * share)) if share else 0]] = True
        patients = np.arange(len(train)) if train.groups is None else train.groups
        return cls(
            dataset.classes, dataset.form, train.frames, train.labels, site_of, known, patients
        )

    def class_counts(self) -> dict[str, list[int]]:
        classes = len(self.classes)
        return {
            site_name(site): class_counts(self.labels[self.site_of == site], classes).tolist()
            for site in range(self.site_of.max() + 1)
        }

    def save(self, folder: Path) -> None:
        write_json(folder / "task.json", {"classes": self.classes, "form": self.form.model_dump()})
        arrays = {name: getattr(self, name) for name in _ARRAYS} | vars(self.frames)
        for name, array in arrays.items():
            if array is not None:
                np.save(folder / f"{name}.npy", array, allow_pickle=False)

    @classmethod
    def load(cls, folder: Path) -> "Shares":
        task = json.loads((folder / "task.json").read_bytes())
        arrays = {path.stem: np.load(path, mmap_mode="c") for path in folder.glob("*.npy")}
        frames = FrameArray(arrays["pixels"], arrays.get("offsets"), arrays.get("parts"))
        dealt = (arrays[name] for name in _ARRAYS)
        return cls(tuple(task["classes"]), Form(**task["form"]), frames, *dealt)
