"""A saved model's answers: for images from Python, and for a folder of them."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from frugalfed.core.arrays import Floats, Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.parallel import in_chunks
from frugalfed.data.image_files import listing, summary
from frugalfed.data.images import THUMBNAIL_SIDE, Unreadable, decode, fit, model_input
from frugalfed.nn.decision import Decision
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network

COLUMNS = ("image", "label", "confidence")
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")

Given = str | PathLike[str] | Image.Image | NDArray[Any]


@dataclass(frozen=True)
class Predictions:
    labels: list[str | None]  # None where the model abstains
    probabilities: Floats  # [N, C], in the order of the model's classes


class Model:
    """A trained model with its preprocessing, calibration and operating point."""

    def __init__(self, network: Network, decision: Decision | None = None) -> None:
        self.network, self.decision = network, decision or Decision()
        self.classes = network.blueprint.classes

    def predict(self, images: Given | Iterable[Given], abstain_below: float = 0) -> Predictions:
        """One image or several: paths, PIL images, or uint8 or uint16 arrays, channels last.

        An array of three dimensions is one colour image if its last has 1, 3 or 4 values.
        """
        if isinstance(images, np.ndarray):
            is_one = images.ndim < 3 or (images.ndim == 3 and images.shape[2] in (1, 3, 4))
            given: list[Given] = [images] if is_one else list(images)
        else:
            given = [images] if isinstance(images, str | PathLike | Image.Image) else list(images)
        chunks = in_chunks(lambda at: self._pixels(given[at], at), range(len(given)), "Predicting")
        raw = [self._raw(chunk) for chunk in chunks]
        return self._decided(np.concatenate(raw) if raw else self._raw([]), abstain_below)

    def _raw(self, pixels: list[Pixels]) -> Floats:
        images = ImageSet.on(self.network.device, np.array(pixels, np.uint8))
        return self.network.score(images).probs.cpu().numpy()

    def _decided(self, raw: Floats, abstain_below: float) -> Predictions:
        probs = self.decision.probabilities(raw)
        answered = self.decision.answered(probs, self.classes, abstain_below)
        pairs = zip(self.decision.answers(probs, self.classes), answered, strict=True)
        return Predictions([self.classes[at] if sure else None for at, sure in pairs], probs)

    def _pixels(self, image: Given, at: int) -> Pixels:
        inputs, name = self.network.blueprint.preprocessing, f"Image {at}"
        if isinstance(image, str | PathLike):
            if not Path(image).is_file():
                raise InputError(f"{image} is not a file. Give an image's path, or a list of them.")
            return model_input(Path(image), inputs.size, inputs.channels)
        picture = image if isinstance(image, Image.Image) else _picture(np.asarray(image), name)
        small = inputs.size <= THUMBNAIL_SIDE
        return fit(decode(Path(name), _as_file(picture), small), inputs.size, inputs.channels)


def _picture(array: NDArray[Any], name: str) -> Image.Image:
    values = array[..., 0] if array.shape[2:] == (1,) else array
    is_grey = values.ndim == 2 and values.dtype in (np.uint8, np.uint16)
    is_colour = values.shape[2:] in ((3,), (4,)) and values.dtype == np.uint8
    if not (values.size and (is_grey or is_colour)):
        raise InputError(
            f"{name} is {array.dtype} of shape {array.shape}. Give uint8 from 0 to 255, as "
            "[height, width] or [height, width, 3]; grey may also be uint16."
        )
    return Image.fromarray(values)


def _as_file(image: Image.Image) -> bytes:
    """Without loss, so that the one decoder treats it as it treats the images of a site."""
    file, tags = io.BytesIO(), Image.Exif()
    tags[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    if image.mode in PNG_MODES:
        image.save(file, "PNG", compress_level=0, exif=tags)
    else:
        image.save(file, "TIFF", compression="raw", exif=tags)
    return file.getvalue()


def predictions(
    network: Network,
    images: Path,
    warn: Callable[[str], None],
    decision: Decision | None = None,
    abstain_below: float = 0,
) -> Iterator[list[str]]:
    """A header, then a row per image. One that cannot be read keeps its row, with no label."""
    root, paths, passed_over = images.parent, [images] * images.is_file(), []
    if images.is_dir():
        found = listing(images)
        root, paths, passed_over = images, found.images, summary(found.passed_over, images)
    if not paths:
        problem = f"{images} has no images. Give an image, or a folder of them."
        raise InputError("\n".join([problem, *passed_over]))
    for line in passed_over:
        warn(line)
    model, inputs = Model(network, decision), network.blueprint.preprocessing
    classes = model.classes

    def read(path: Path) -> tuple[str, Pixels | None]:
        name = path.relative_to(root).as_posix()
        try:
            return name, model_input(path, inputs.size, inputs.channels)
        except Unreadable as error:
            warn(f"{error} Its row has no label.")
            return name, None

    yield [*COLUMNS, *(f"p({name})" if name in COLUMNS else name for name in classes)]
    for chunk in in_chunks(read, paths, "Predicting"):
        raw = model._raw([pixels for _, pixels in chunk if pixels is not None])
        given = model._decided(raw, abstain_below)
        answers = model.decision.answers(given.probabilities, classes)
        rows = zip(given.labels, answers, given.probabilities, strict=True)
        for name, pixels in chunk:
            if pixels is None:
                yield [name, "", "", *[""] * len(classes)]
            else:
                label, at, probs = next(rows)
                yield [name, label or "", *(f"{p:.6f}" for p in (probs[at], *probs))]
