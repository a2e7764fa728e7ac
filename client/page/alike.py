"""Which requested images look alike, for a grid."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from frugalfed.core.arrays import Floats
from frugalfed.data.images import fit

SIDE = 32
FAINT = 10  # of 255: a measure that varies less than this is not magnified
QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)


def appearance(picture: Image.Image) -> Floats:
    """Rough layout, and the spread of tone, colour and edges, overall and in the middle."""
    red, green, blue = fit(picture, SIDE, 3).astype(np.float32)
    grey = (red + green + blue) / 3
    maps = np.stack([grey, red - green, green - blue, np.hypot(*np.gradient(grey))])
    middle = maps[:, SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4]
    spreads = [np.quantile(part, QUANTILES, axis=(1, 2)).ravel() for part in (maps, middle)]
    layout = grey.reshape(4, SIDE // 4, 4, SIDE // 4).mean(axis=(1, 3)).ravel()
    return np.concatenate([*spreads, layout]).astype(np.float32)


def nearest_to_first(looks: Floats, probabilities: Floats) -> Sequence[int]:
    """[N, D] and [N, C] -> the positions, by distance from row 0. Both count about equally."""
    standard = looks / np.maximum(looks.std(axis=0), FAINT)
    distance = np.zeros(len(looks))
    for part in (standard, np.sqrt(probabilities)):
        distance += np.square(part - part[0]).sum(axis=1) / (part.var(axis=0).sum() + 1e-6)
    return [int(at) for at in np.argsort(distance, kind="stable")]
