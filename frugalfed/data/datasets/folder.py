"""A folder per class, `train/` and `test/` with such folders, or any folder with a label sheet."""

import logging
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.parallel import in_chunks
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.catalogue import Catalogue
from frugalfed.data.dataset import Dataset, Split
from frugalfed.data.image_files import listing, summary
from frugalfed.data.images import content_id, model_input, read_content

log = logging.getLogger(__name__)


def folder(settings: DatasetSettings) -> Dataset:
    if settings.labels is not None:
        return _by_sheet(Catalogue.of(settings), settings)
    if settings.path is None:
        raise InputError(
            "dataset=folder needs dataset.path=DIR, with a folder per class in DIR, "
            "or dataset.labels=SHEET. For site folders, give sites=[DIR,DIR]."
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

    files = listing(root)
    for line in summary(files.passed_over, root):
        log.warning("Warning: %s", line)
    for path in files.images:
        if path.parent == root:
            raise InputError(
                f"{path} has no class. Move it into its class's folder, "
                "or name a sheet of labels with dataset.labels=SHEET."
            )
        twin = found.setdefault(content_id(read_content(path)), path)
        if label(twin) != label(path):
            raise InputError(f"{twin} and {path} are one image in two classes. Remove one.")
    paths = [found[key] for key in sorted(found)]
    if not paths:
        raise InputError(f"{root} has no images. Give it a folder of them for each class.")
    return _decoded(paths, settings), [label(path) for path in paths]


def _by_sheet(found: Catalogue, settings: DatasetSettings) -> Dataset:
    for warning in found.warnings:
        log.warning("Warning: %s", warning)
    whole = Split(_decoded(found.paths, settings), found.labels, found.groups, found.sources)
    train, test = (whole.take(np.flatnonzero(side)) for side in (~found.test, found.test))
    return Dataset(found.classes, train, test)


def _decoded(paths: list[Path], settings: DatasetSettings) -> Pixels:
    shape = settings.size, settings.channels
    chunks = in_chunks(lambda path: model_input(path, *shape), paths, "Reading images")
    return np.concatenate([np.stack(chunk) for chunk in chunks])


DATASET = folder
