"""The rows that `frugalfed predict` writes for a folder of images."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.parallel import in_chunks
from frugalfed.data.image_files import START, kind_of, listing, summary
from frugalfed.data.images import Unreadable
from frugalfed.nn.given_images import pixels_of
from frugalfed.nn.predict import Predictor

FIRST_COLUMNS = ("image", "label", "confidence")  # then one for each class
LAST_COLUMNS = ("unfamiliar", "model")
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")  # if any file is DICOM

Warn = Callable[[str], None]


def images_in(images: Path, warn: Warn) -> dict[str, Path]:
    """One image, or those in a folder, by their names within it."""
    if images.is_file():
        return {images.name: images}
    paths: list[Path] = []
    passed_over: list[str] = []
    if images.is_dir():
        found = listing(images)
        paths = found.images
        passed_over = summary(found.passed_over, images)
    if not paths:
        problem = f"{images} has no images. Give an image, or a folder of them."
        raise InputError("\n".join([problem, *passed_over]))
    for line in passed_over:
        warn(line)
    return {path.relative_to(images).as_posix(): path for path in paths}


@dataclass
class PredictionSheet:
    model: Predictor
    warn: Warn
    abstain_below: float = 0
    class_mix: dict[str, float] | None = None
    unfamiliar: list[str] = field(default_factory=list)  # the images, among the rows so far

    def rows(self, images: dict[str, Path]) -> Iterator[list[str]]:
        """A header, then a row per image. One that cannot be read keeps its row, with no label."""
        dicom = {name for name, path in images.items() if _is_dicom(path)}
        uids = UIDS if dicom else ()
        taken = {*FIRST_COLUMNS, *LAST_COLUMNS, *UIDS}
        classes = [f"p({name})" if name in taken else name for name in self.model.classes]
        decision = self.model.decision.for_named_mix(self.class_mix, self.model.classes)
        model_name = self.model.saved.name_with(decision)
        yield [*FIRST_COLUMNS, *classes, *LAST_COLUMNS, *uids]
        for chunk in in_chunks(self._read, list(images.items()), "Predicting"):
            cells = self._cells({name: pixels for name, pixels in chunk if pixels is not None})
            for name, _ in chunk:
                answer = cells.get(name, [""] * (len(classes) + 3))
                has_uids = name in dicom and name in cells
                own_uids = _uids_of(images[name]) if has_uids else [""] * len(uids)
                yield [name, *answer, model_name, *own_uids]

    def _read(self, image: tuple[str, Path]) -> tuple[str, Pixels | None]:
        name, path = image
        try:
            return name, pixels_of(path, name, self.model.saved.blueprint.preprocessing)
        except Unreadable as error:
            self.warn(f"{error} Its row has no label.")
            return name, None

    def _cells(self, pixels: dict[str, Pixels]) -> dict[str, list[str]]:
        """Each image's cells, from `label` to `unfamiliar`. That is empty if it cannot be told."""
        model = self.model
        scored = model.score(np.array(list(pixels.values()), np.uint8))
        found = model.decide(scored.raw, scored.unfamiliar, self.abstain_below, self.class_mix)
        cells = {}
        for at, name in enumerate(pixels):
            numbers = [f"{each:.6f}" for each in (found.confidence[at], *found.probabilities[at])]
            unfamiliar = str(found.unfamiliar[at]).lower() if model.saved.familiar else ""
            cells[name] = [found.labels[at] or "", *numbers, unfamiliar]
            if found.unfamiliar[at]:
                self.unfamiliar.append(name)
        return cells


def _is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            kind = kind_of(file.read(START))
    except OSError:  # decoding it says what is wrong
        return False
    return kind == "DICOM" or (kind is None and path.suffix.lower() in (".dcm", ".dicom"))


def _uids_of(path: Path) -> list[str]:
    import pydicom  # slow to import

    header = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=list(UIDS))
    return [str(header.get(name) or "") for name in UIDS]
