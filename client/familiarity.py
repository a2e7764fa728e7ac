"""A site's part of the terms in `rounds.familiarity`."""

from collections.abc import Iterator

import numpy as np

from frugalfed.client.training.label_moments import in_parts
from frugalfed.client.training.local_round import LocalRound
from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.nn.familiar import distances, histogram_of
from frugalfed.protocol.sums import Schema, zeros
from frugalfed.rounds.familiarity import DEVIATION, DISTANCES, IMAGES, MEAN, SQUARES, SUM


def familiarity_sums(asked: Schema, local: LocalRound) -> NamedArrays:
    """Over all of the site's training images, labelled or not."""
    sums = zeros({name: asked[name] for name in asked.keys() & {IMAGES, SUM, SQUARES, DISTANCES}})
    if IMAGES in sums:
        for features in _features(local):
            sums[IMAGES] += len(features)
            sums[SUM] += features.sum(axis=0)
            sums[SQUARES] += np.square(features).sum(axis=0)
    if DISTANCES in sums and MEAN in local.given:
        for features in _features(local):
            found = distances(features, local.given[MEAN], local.given[DEVIATION])
            sums[DISTANCES] += histogram_of(found)
    return sums


def _features(local: LocalRound) -> Iterator[Floats]:
    for images in (local.data.labelled, local.data.unlabelled):
        for _, features in in_parts(images, local.network):
            yield features.numpy()
