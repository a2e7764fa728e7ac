"""A folder per class, `train/` and `test/` with such folders, or any folder with a label sheet."""

import logging
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.catalogue import Catalogue
from frugalfed.data.dataset import Dataset, Split
from frugalfed.data.images import DECODER, THUMBNAIL_SIDE, Examined, fit, model_input

log = logging.getLogger(__name__)


def folder(settings: DatasetSettings) -> Dataset:
    if settings.path is None and settings.labels is None:
        raise InputError(
            "dataset=folder needs dataset.path=DIR, with a folder per class in DIR, "
            "or dataset.labels=SHEET. For site folders, give sites=[DIR,DIR]."
        )
    pixels: dict[Path, Pixels] = {}

    def keep(path: Path, examined: Examined) -> None:
        if settings.size <= THUMBNAIL_SIDE and settings.decoder == DECODER:
            pixels[path] = fit(examined.thumbnail, settings.size, settings.channels)
        else:
            pixels[path] = model_input(path, settings.size, settings.channels, settings.decoder)

    found = Catalogue.of(settings, keep)
    for warning in found.warnings:
        log.warning("Warning: %s", warning)
    images = np.stack([pixels.pop(path) for path in found.paths])
    whole = Split(images, found.labels, found.groups, found.sources, found.patients_known)
    train, test = (whole.take(np.flatnonzero(side)) for side in (~found.test, found.test))
    return Dataset(found.classes, train, test)


DATASET = folder
