"""SVHN's cropped digits (Netzer et al., 2011), without the extra set."""

from pathlib import Path
from typing import Any

from frugalfed.core.settings import DatasetSettings
from frugalfed.data.dataset import Dataset
from frugalfed.data.datasets.published import from_torchvision

SPLITS = ("train", "test")


def svhn(settings: DatasetSettings) -> Dataset:
    from torchvision.datasets import SVHN

    def load(folder: Path, download: bool) -> list[Any]:
        return [SVHN(folder, split, download=download) for split in SPLITS]

    train, test = from_torchvision(settings, load, [SVHN.split_list[each][0] for each in SPLITS])
    return Dataset.from_arrays(
        train.data,
        train.labels,
        classes=tuple("0123456789"),
        test_images=test.data,
        test_labels=test.labels,
    )


DATASET = svhn
