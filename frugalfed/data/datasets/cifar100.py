"""CIFAR-100 (Krizhevsky, 2009), with its 100 fine classes."""

from frugalfed.core.settings import DatasetSettings
from frugalfed.data.dataset import Dataset
from frugalfed.data.datasets.cifar10 import cifar


def cifar100(settings: DatasetSettings) -> Dataset:
    from torchvision.datasets import CIFAR100

    return cifar(settings, CIFAR100)


DATASET = cifar100
