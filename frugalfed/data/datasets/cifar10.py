"""CIFAR-10 (Krizhevsky, 2009), through torchvision, which unpickles only after the checksum."""

from pathlib import Path
from typing import Any

from frugalfed.core.settings import DatasetSettings
from frugalfed.data.dataset import Dataset
from frugalfed.data.datasets.published import from_torchvision


def cifar(settings: DatasetSettings, kind: Any) -> Dataset:
    def load(folder: Path, download: bool) -> list[Any]:
        root = folder.parent if folder.name == kind.base_folder else folder
        return [kind(root, train=train, download=download) for train in (True, False)]

    train, test = from_torchvision(settings, load, [kind.url])
    return Dataset.from_arrays(
        train.data,
        train.targets,
        classes=train.classes,
        test_images=test.data,
        test_labels=test.targets,
    )


def cifar10(settings: DatasetSettings) -> Dataset:
    from torchvision.datasets import CIFAR10

    return cifar(settings, CIFAR10)


DATASET = cifar10
