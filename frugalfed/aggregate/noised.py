"""A private run at the server: the sites add noise, so no count in a total is a true one."""

import math
from collections.abc import Mapping

import numpy as np

from frugalfed.aggregate.masked import Masked
from frugalfed.aggregate.plain import Aggregator
from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol import privacy
from frugalfed.protocol.messages import Pin, RunSpec, Sizes
from frugalfed.protocol.private_counts import CensusColumns, NoisedCensus
from frugalfed.protocol.sums import Schema, Term


class Noised(Aggregator):
    """Each site's reply can be read, and carries all of the noise."""

    is_exact = False
    shows_each_site = False  # one site's part is mostly noise
    repeats_steps = False  # each costs budget, so a site keeps only its last reply
    shares_noise = False

    def check(self, sites: int | None) -> None:
        privacy.check_private(self.settings)
        super().check(sites)

    def check_contributors(self, labelled_sites: int) -> None:
        """No site tells whether it has labels, and the noise protects those of one alone."""

    def noise(self, sites: int) -> float:
        return privacy.total_noise(self.settings, sites, self.shares_noise)

    def census_terms(self, run: RunSpec) -> Schema:
        noised = Term(shape=CensusColumns.of(run).shape)
        return super().census_terms(run) | {privacy.NOISED: noised}

    def census(self, task: Pin, sizes: Mapping[str, Sizes], sums: NamedArrays) -> NoisedCensus:
        weight = math.sqrt(privacy.census_share(privacy.Period.of(self.settings, task.cycle)))
        deviation = self.noise(len(sizes)) / weight
        row = sums[privacy.NOISED][0] / weight
        read, weak, unlabelled = CensusColumns.of(task.run).counts(row, deviation)
        return NoisedCensus(
            sizes,
            label_counts=np.rint(read.per_class).clip(0).astype(np.int64),
            mix=sums["mix"],
            read=read,
            weak=weak,
            unlabelled=unlabelled,
            deviation=deviation,
        )


class NoisedAndMasked(Noised, Masked):
    """Only the total can be read, so the sites share the noise."""

    shares_noise = True
