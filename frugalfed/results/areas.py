"""The area under a ROC curve, from counts of cases per rising score."""

import numpy as np

from frugalfed.core.arrays import Floats, Integers
from frugalfed.results.evaluation import Figure, wilson

PRIOR_CASES = 8  # weight of the most that ranks can vary, against what so few cases show


def exact_counts(scores: Floats, present: Integers) -> tuple[Integers, Integers]:
    """Per distinct score, rising: the cases where `present` is 1, and those where it is 0."""
    distinct, ranks = np.unique(scores, return_inverse=True)
    positives = np.bincount(ranks[present == 1], minlength=len(distinct))
    return positives, np.bincount(ranks[present == 0], minlength=len(distinct))


def area_with_interval(
    positives: Integers, negatives: Integers, independent: tuple[float, float]
) -> Figure | None:
    """`independent` says how many independent cases each side is worth.

    The variance is that of DeLong et al. (1988), which is too small where cases are few. So it is
    drawn towards that of a share, and the interval is Wilson's on a count that gives it.
    """
    if not (positives.any() and negatives.any()):
        return None
    above = _share_below(negatives)  # the negatives that a positive of each score outranks
    area = float(np.average(above, weights=positives))
    most = area * (1 - area)
    variance = 0.0  # as a multiple of `most`
    sides = (above, positives), (1 - _share_below(positives), negatives)
    for (ranks, counts), cases in zip(sides, independent, strict=True):
        seen = float(np.average((ranks - area) ** 2, weights=counts)) / most if most > 0 else 1
        variance += (cases * seen + PRIOR_CASES) / (cases + PRIOR_CASES) / cases
    count = max(1 / variance, min(independent))
    return wilson(area * count, count)


def _share_below(counts: Integers) -> Floats:
    """Ties count half."""
    return np.asarray((counts.cumsum() - counts / 2) / counts.sum())
