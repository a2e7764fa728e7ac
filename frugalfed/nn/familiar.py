"""What a frozen model's images look like, so that it can say that another is unfamiliar.

An image's distance is the mean over its features of the squared standard score. All that this
takes is sums: each feature's mean and variance, and then a histogram of the distances.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveFloat

from frugalfed.core.arrays import Floats, Integers, Mask
from frugalfed.core.settings import Params

EDGES = np.geomspace(0.25, 64, 97)  # of the histogram; each is 6% above the last
BINS = len(EDGES) - 1
USUAL_SHARE = 0.99  # of the training images
MARGIN = 1.25  # over the distance that those stay within
USUAL_CUT = 2.5  # where there is no histogram; the training images' mean distance is 1
VARIANCE_FLOOR = 1e-3  # of the median variance, so that a feature that hardly varies stays small


class Familiar(Params):
    mean: tuple[float, ...]  # of each feature, over the training images
    deviation: tuple[PositiveFloat, ...]
    cut: PositiveFloat  # an image whose distance is above this is unfamiliar

    @classmethod
    def of_moments(cls, mean: Floats, variance: ArrayLike, cut: float = USUAL_CUT) -> Self:
        """From each feature's mean, and its variance or one variance for all."""
        variances = np.broadcast_to(np.maximum(variance, 0), mean.shape)
        deviation = np.sqrt(variances + VARIANCE_FLOOR * np.median(variances) + 1e-8)
        return cls(mean=_rounded(mean), deviation=_rounded(deviation), cut=cut)

    def distances(self, features: Floats) -> Floats:
        """[N, D] -> [N]."""
        return distances(features, np.array(self.mean), np.array(self.deviation))

    def is_unfamiliar(self, features: Floats) -> Mask:
        """[N, D] -> [N] bool."""
        return self.distances(features) > self.cut


def distances(features: Floats, mean: Floats, deviation: Floats) -> Floats:
    """Each row's mean squared standard score. ONNX export traces it with tensors."""
    features = features[:, : len(mean)]  # an adapter's inputs may follow
    found: Floats = (((features - mean) / deviation) ** 2).mean(1)
    return found


def histogram_of(found: Floats) -> Integers:
    """[BINS] counts of distances. The first and last bins take all that lie beyond them."""
    return np.histogram(found.clip(EDGES[0], EDGES[-1]), EDGES)[0]


def cut_from(histogram: Floats | Integers) -> float:
    """The cut for training images whose distances have these counts."""
    if not histogram.any():
        return USUAL_CUT
    usual = EDGES[1 + np.searchsorted(histogram.cumsum(), USUAL_SHARE * histogram.sum())]
    return MARGIN * float(usual)


def _rounded(values: Floats) -> tuple[float, ...]:
    """To float32's digits, since a model file holds them as text."""
    return tuple(float(f"{each:.7g}") for each in values)
