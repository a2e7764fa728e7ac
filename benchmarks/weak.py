"""Weak labels on every image, a quarter of them wrong: python benchmarks/weak.py DIR

A wrong label is any other class, each as likely. It adds to the sheet of medical.py, whose row
`medical` is the experts' labels alone.
"""

import argparse
import itertools
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from medical import COLUMNS, add, read, run, show, started

from frugalfed.client.interface import WeakLabels
from frugalfed.core.seeds import stream
from frugalfed.simulation.virtual_site import VirtualSite

WRONG = 0.25
ROWS = {"Weak labels alone": "query=none cycles=1", "Weak labels and experts'": ""}


def with_weak_labels(seed: int):
    pinned = VirtualSite.pinned

    def weakly_labelled(site: VirtualSite, cycle: int):
        rng = stream(seed, site.name, "weak")
        truth, classes = site._truth, len(site.classes)
        others = (truth + rng.integers(1, classes, len(truth))) % classes
        labels = np.where(rng.random(len(truth)) < WRONG, others, truth)
        return replace(pinned(site, cycle), weak=WeakLabels(labels, np.ones(len(truth))))

    return patch.object(VirtualSite, "pinned", weakly_labelled)


def main() -> None:
    options, folders = started(argparse.ArgumentParser(description=__doc__), "medical.csv", COLUMNS)
    for row, folder, seed in itertools.product(ROWS, folders, options.seeds):
        if (folder.name, seed) not in read(options.out)[row]:
            # A data set has no weak labels, so a simulation would refuse to ask for none.
            with with_weak_labels(seed), patch("frugalfed.simulation.run._check_methods"):
                add(options.out, row, folder, seed, run(folder, row, ROWS[row], seed))
    show(options.out, [folder.name for folder in folders], options.seeds)


if __name__ == "__main__":
    main()
