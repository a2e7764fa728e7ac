"""What the sites hold in a cycle: each one's sizes, and their labels' classes in total."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
from scipy.special import gammaln

from frugalfed.core.arrays import Floats, Integers, NamedArrays
from frugalfed.protocol.messages import Sizes
from frugalfed.protocol.sums import Extent, Schema, Term, Total, zeros

CONCENTRATIONS = np.geomspace(300, 0.1, 36)  # falling, so that a tie trusts the counts least


def census_terms(classes: int) -> Schema:
    return {
        "label_counts": Term.counts(classes),
        "mix": Term(shape=CONCENTRATIONS.shape),
        # Of the cycle's answers: how many the last model had a guess for, and how many were wrong.
        "corrections": Term.counts(2),
        # The sites that tell, and their held-out images that can still be requested.
        "hold_out_left": Term.counts(2),
    }


def census_of(label_counts: Integers, corrections: tuple[int, int] = (0, 0)) -> NamedArrays:
    """One site's part. `mix` is its counts' log-likelihood under each symmetric Dirichlet prior."""
    alpha, total = CONCENTRATIONS[:, None], CONCENTRATIONS * len(label_counts)
    per_count = gammaln(alpha + label_counts[label_counts > 0]) - gammaln(alpha)
    mix = gammaln(total) - gammaln(total + label_counts.sum()) + per_count.sum(axis=1)
    own = {"label_counts": label_counts, "mix": mix, "corrections": np.array(corrections)}
    return zeros(census_terms(len(label_counts))) | own


@dataclass(frozen=True)
class Census:
    sizes: Mapping[str, Sizes]  # in the order of the sites' names
    label_counts: Integers  # [C]
    mix: Floats

    @classmethod
    def of(cls, *sites: tuple[Sequence[int], int]) -> "Census":
        """From each site's labels per class and its unlabelled images, as in a method's test."""
        total, sizes = Total(census_terms(len(sites[0][0]))), {}
        for index, (counts, unlabelled) in enumerate(sites):
            total.add(census_of(np.array(counts)))
            sizes[f"site{index}"] = Sizes(labelled=sum(counts), unlabelled=unlabelled, held_out=0)
        return cls(sizes, total.sums["label_counts"], total.sums["mix"])

    @property
    def concentration(self) -> float:
        """Of the prior under which the sites' counts are most likely.

        It is small if each site holds a few classes, and large if all hold an even mix.
        """
        return float(CONCENTRATIONS[self.mix.round(6).argmax()])

    @cached_property
    def together(self) -> Sizes:
        """The sites' sizes, added up."""
        sizes = self.sizes.values()
        return Sizes(
            labelled=sum(site.labelled for site in sizes),
            unlabelled=sum(site.unlabelled for site in sizes),
            held_out=sum(site.held_out for site in sizes),
            weak=sum(site.weak for site in sizes),
        )

    @property
    def labels(self) -> int:
        """The hold-outs' included."""
        return self.together.labelled + self.together.held_out

    @property
    def labelled_sites(self) -> int:
        return sum(bool(site.labelled) for site in self.sizes.values())

    def extents(self, site: str, with_pool: bool) -> dict[Extent, float]:
        """How much that site can weigh in a round, with its unlabelled images or without."""
        labelled = self.sizes[site].labelled
        pool = self.sizes[site].unlabelled * with_pool
        whole = self.together
        share = max(labelled / max(1, whole.labelled), pool / max(1, whole.unlabelled))
        return {
            "labelled": labelled,
            "unlabelled": pool,
            "images": labelled + pool,
            "share": 1.001 * share,  # with room for rounding
        }

    def largest(self, with_pool: bool) -> dict[Extent, float]:
        """Each extent's most over the sites."""
        each = [self.extents(site, with_pool) for site in self.sizes]
        return {kind: max((own[kind] for own in each), default=0) for kind in get_args(Extent)}
