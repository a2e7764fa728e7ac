"""Any single-label 2D file of MedMNIST (Yang et al., 2023), with its own test set."""

import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from frugalfed.core.errors import InputError, choices
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.dataset import Dataset
from frugalfed.data.datasets.published import folder_for, from_torchvision, unavailable

KEYS = ("train_images", "train_labels", "test_images", "test_labels")
DOWNLOADS = "https://zenodo.org/records/10519652/files"


@cache
def published_sets() -> dict[str, Any]:
    """Each set's classes, and the checksums of its files."""
    return dict(yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()))


def medmnist(settings: DatasetSettings) -> Dataset:
    path = _locate(settings)
    try:
        with np.load(path, allow_pickle=False) as file:
            images, labels, test_images, test_labels = (file[key] for key in KEYS)
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged, or is no MedMNIST file. Fetch it again.") from None
    if labels.size != len(labels) or images.shape[3:] not in ((), (1,), (3,)):
        raise InputError(f"{path} is 3D, or has several labels per image. Use another of the sets.")
    known = published_sets().get(path.stem.partition("_")[0])
    try:
        return Dataset.from_arrays(
            images,
            labels,
            classes=known and known["classes"],
            test_images=test_images,
            test_labels=test_labels,
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _locate(settings: DatasetSettings) -> Path:
    from torchvision.datasets.utils import download_url

    if settings.path is not None and Path(settings.path).is_file():
        return Path(settings.path)
    checksums = {
        name: md5 for each in published_sets().values() for name, md5 in each["files"].items()
    }
    stem = (settings.file or "").removesuffix(".npz")
    if stem not in checksums:
        raise InputError(
            f"Give dataset.path an .npz file, or dataset.file a name. {choices(stem, checksums)}"
        )
    url = f"{DOWNLOADS}/{stem}.npz?download=1"
    checksum = checksums[stem]
    path = folder_for(settings) / f"{stem}.npz"
    if settings.path is None:
        from_torchvision(settings, lambda to, _: download_url(url, to, path.name, checksum), [url])
    if not path.is_file():
        raise unavailable(settings, [url])
    return path


DATASET = medmnist
