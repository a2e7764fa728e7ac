"""The terms by which a frozen model learns what its images look like, whatever its method.

A cycle's first round sums the features, and its last counts the distances from their mean.
A private run has neither: its method describes the images from its own noised sums.
"""

import numpy as np

from frugalfed.core.arrays import NamedArrays
from frugalfed.nn.familiar import BINS, Familiar, cut_from
from frugalfed.protocol.sums import Schema, Term
from frugalfed.strategies.method import Method

IMAGES, SUM, SQUARES = "frugalfed/images", "frugalfed/sum", "frugalfed/squares"
DISTANCES = "frugalfed/distances"
MEAN, DEVIATION = "frugalfed/mean", "frugalfed/deviation"  # given to the sites for that


def terms(method: Method, round_: int) -> Schema:
    if not method.settings.model.frozen or method.settings.is_private:
        return {}
    if round_ == 1:
        shape = (method.network.head.in_features,)
        return {IMAGES: Term.counts(), SUM: Term(shape=shape), SQUARES: Term(shape=shape, low=0)}
    return {DISTANCES: Term.counts(BINS)} if round_ == method.rounds else {}


def given(asked: Schema, known: Familiar | None) -> NamedArrays:
    if DISTANCES not in asked or known is None:
        return {}
    return {MEAN: np.array(known.mean), DEVIATION: np.array(known.deviation)}


def updated(known: Familiar | None, sums: NamedArrays) -> Familiar | None:
    """What is known after a round with those sums."""
    if sums.get(IMAGES, 0) > 0:
        mean = sums[SUM] / sums[IMAGES]
        return Familiar.of_moments(mean, sums[SQUARES] / sums[IMAGES] - mean**2)
    if DISTANCES in sums and known is not None:
        return known.model_copy(update={"cut": cut_from(sums[DISTANCES])})
    return known
