"""A saved model's answers for a folder of images."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.parallel import in_chunks
from frugalfed.data.image_files import listing, summary
from frugalfed.data.images import Unreadable, model_input
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network

COLUMNS = ("image", "label", "confidence")


def predictions(network: Network, images: Path, warn: Callable[[str], None]) -> Iterator[list[str]]:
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
    classes, inputs = network.blueprint.classes, network.blueprint.preprocessing

    def read(path: Path) -> tuple[str, Pixels | None]:
        name = path.relative_to(root).as_posix()
        try:
            return name, model_input(path, inputs.size, inputs.channels)
        except Unreadable as error:
            warn(f"{error} Its row has no label.")
            return name, None

    yield [*COLUMNS, *(f"p({name})" if name in COLUMNS else name for name in classes)]
    for chunk in in_chunks(read, paths, "Predicting"):
        good = np.array([pixels for _, pixels in chunk if pixels is not None], np.uint8)
        scores = iter(network.score(ImageSet.on(network.device, good)).probs.cpu().numpy())
        for name, pixels in chunk:
            if pixels is None:
                yield [name, "", "", *[""] * len(classes)]
            else:
                probs = next(scores)
                yield [name, classes[probs.argmax()], *(f"{p:.6f}" for p in (probs.max(), *probs))]
