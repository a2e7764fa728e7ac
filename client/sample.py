"""The part of a large pool that a cycle works on, so that nobody waits for all of its features."""

import hashlib
from collections.abc import Callable

import numpy as np

from frugalfed.client.interface import SiteImages
from frugalfed.core.arrays import Mask
from frugalfed.core.settings import SiteSettings
from frugalfed.targets.labels import is_labelled

LEAST_PER_LABEL = 5  # cases to choose from, for each label that a request asks for

Sample = Callable[[SiteImages, int], Mask]  # (a site's cases, the cycle) -> those that are in


def by_seed(settings: SiteSettings) -> Sample:
    """The labelled cases, and about `query.pool` more with each cycle.

    A case's turn rests on the seed and its id alone, so each cycle's sample holds the last one's.
    """
    query = settings.query

    def sample(cases: SiteImages, cycle: int) -> Mask:
        count = len(cases.ids)
        size = cycle * max(query.pool or count, LEAST_PER_LABEL * query.labels_for(count))
        if size >= count:
            return np.ones(count, bool)
        turns = [hashlib.sha256(f"{settings.seed} {key}".encode()).digest() for key in cases.ids]
        drawn = is_labelled(cases.labels)
        drawn[sorted(range(count), key=turns.__getitem__)[:size]] = True
        return drawn

    return sample
