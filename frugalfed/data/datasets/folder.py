"""A folder per class, or `train/` and `test/` with a folder per class in each."""

from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.parallel import in_chunks
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.dataset import Dataset
from frugalfed.data.image_files import image_files
from frugalfed.data.images import content_id, model_input, read_content


def folder(settings: DatasetSettings) -> Dataset:
    if settings.path is None:
        raise InputError(
            "dataset=folder needs dataset.path=DIR, with a folder per class in DIR. "
            "For site folders, give sites=[DIR,DIR]."
        )
    root = Path(settings.path)
    if not root.is_dir():
        raise InputError(
            f"{root} is not a folder. Set dataset.path to one with a folder per class."
        )
    if not ((root / "train").is_dir() and (root / "test").is_dir()):
        return Dataset.from_arrays(*_read(root, settings))
    images, labels = _read(root / "train", settings)
    test_images, test_labels = _read(root / "test", settings)
    if unknown := sorted(set(test_labels) - set(labels)):
        raise InputError(
            f"{root / 'test' / unknown[0]} is a class with no training image. Rename or remove it."
        )
    return Dataset.from_arrays(images, labels, test_images=test_images, test_labels=test_labels)


def _read(root: Path, settings: DatasetSettings) -> tuple[Pixels, list[str]]:
    """One copy of each image, so that none is both trained and tested on, in order of content."""
    found: dict[str, Path] = {}

    def label(path: Path) -> str:
        return path.relative_to(root).parts[0]

    for path in image_files(root):
        if path.parent == root:
            raise InputError(f"{path} has no class. Move it into its class's folder.")
        twin = found.setdefault(content_id(read_content(path)), path)
        if label(twin) != label(path):
            raise InputError(f"{twin} and {path} are one image in two classes. Remove one.")
    paths = [found[key] for key in sorted(found)]
    if not paths:
        raise InputError(f"{root} has no images. Give it a folder of them for each class.")
    shape = settings.size, settings.channels
    chunks = in_chunks(lambda path: model_input(path, *shape), paths, "Reading images")
    return np.concatenate([np.stack(chunk) for chunk in chunks]), [label(path) for path in paths]


DATASET = folder
