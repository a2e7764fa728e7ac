"""A folder per class, `train/` and `test/` with such folders, or any folder with a label sheet."""

import logging
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.parallel import in_chunks
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.cases import Case
from frugalfed.data.catalogue import Catalogue
from frugalfed.data.dataset import Dataset, Split
from frugalfed.data.frames import CaseFrames, FrameArray
from frugalfed.data.grouping import shareable_rule
from frugalfed.data.images import DECODER, THUMBNAIL_SIDE, Examined, fit
from frugalfed.data.volumes import case_frames, is_plain

log = logging.getLogger(__name__)


def folder(settings: DatasetSettings) -> Dataset:
    if settings.path is None and settings.labels is None:
        raise InputError(
            "dataset=folder needs dataset.path=DIR, with a folder per class in DIR, "
            "or dataset.labels=SHEET. For site folders, give sites=[DIR,DIR]."
        )
    pixels: dict[Path, Pixels] = {}

    def keep(path: Path, examined: Examined) -> None:
        as_cached = settings.size <= THUMBNAIL_SIDE and settings.decoder == DECODER
        if as_cached and examined.acquisition.frames == 1:
            pixels[path] = fit(examined.thumbnail, settings.size, settings.channels)

    def frames_of(case: Case) -> CaseFrames:
        kept = [pixels.pop(found.root / path, None) for path in case.files]
        known = [each for each in kept if each is not None]
        if is_plain(case, inputs) and known:
            return CaseFrames(known[0][None], (case.parts[0].name,))
        return case_frames(found.root, case, inputs)

    inputs = settings.preprocessing
    found = Catalogue.of(settings, keep)
    for warning in found.warnings:
        log.warning("Warning: %s", warning)
    chunks = in_chunks(frames_of, found.shown, "Reading cases")
    frames = FrameArray.of([case for chunk in chunks for case in chunk])
    whole = Split(
        frames.pixels,
        found.labels,
        found.groups,
        found.sources,
        found.patients_known,
        frames.offsets,
        frames.parts,
    )
    train, test = (whole.take(np.flatnonzero(side)) for side in (~found.test, found.test))
    return Dataset(found.classes, train, test, found.parts, shareable_rule(settings.cases))


DATASET = folder
