"""Any single-label 2D file of MedMNIST (Yang et al., 2023), with its own test set."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from frugalfed.core.errors import InputError, choices
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.dataset import Dataset
from frugalfed.data.datasets.published import folder_for, from_torchvision, unavailable

KEYS = ("train_images", "train_labels", "test_images", "test_labels")


def medmnist(settings: DatasetSettings) -> Dataset:
    from medmnist import INFO  # the publishers' addresses, checksums and class names

    path = _locate(settings)
    try:
        with np.load(path, allow_pickle=False) as file:
            images, labels, test_images, test_labels = (file[key] for key in KEYS)
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged, or is no MedMNIST file. Fetch it again.") from None
    if labels.size != len(labels) or images.shape[3:] not in ((), (1,), (3,)):
        raise InputError(f"{path} is 3D, or has several labels per image. Use another of the sets.")
    known = INFO.get(path.stem.partition("_")[0])
    try:
        return Dataset.from_arrays(
            images,
            labels,
            classes=known and list(known["label"].values()),
            test_images=test_images,
            test_labels=test_labels,
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _locate(settings: DatasetSettings) -> Path:
    from medmnist import INFO
    from torchvision.datasets.utils import download_url

    if settings.path is not None and Path(settings.path).is_file():
        return Path(settings.path)
    sources = {
        f"{name}{size}": (info[f"url{size}"], info[f"MD5{size}"])
        for name, info in INFO.items()
        for size in ("", "_64", "_128", "_224")
        if info["task"] != "multi-label, binary-class" and not name.endswith("3d")
    }
    if (stem := (settings.file or "").removesuffix(".npz")) not in sources:
        raise InputError(
            f"Give dataset.path an .npz file, or dataset.file a name. {choices(stem, sources)}"
        )
    (url, checksum), path = sources[stem], folder_for(settings) / f"{stem}.npz"
    if settings.path is None:
        from_torchvision(settings, lambda to, _: download_url(url, to, path.name, checksum), [url])
    if not path.is_file():
        raise unavailable(settings, [url])
    return path


DATASET = medmnist
