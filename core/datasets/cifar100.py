"""CIFAR-100 (Krizhevsky, 2009), with its 100 fine classes."""

from frugalfed.core.dataset import Dataset
from frugalfed.core.datasets.cifar10 import cifar
from frugalfed.core.settings import DatasetSettings


def cifar100(settings: DatasetSettings) -> Dataset:
    from torchvision.datasets import CIFAR100

    return cifar(settings, CIFAR100)


DATASET = cifar100
