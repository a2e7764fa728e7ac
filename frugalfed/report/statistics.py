"""The statistics with which Kim et al. (2023) compare methods."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from frugalfed.core.arrays import Floats


def t_score(differences: ArrayLike) -> float:
    """Of one difference per seed. NaN if all are alike and not zero: no spread, so no test."""
    from scipy.stats import ttest_1samp  # slow to import

    values = np.asarray(differences, float)
    mean, deviation = values.mean(), values.std(ddof=1)
    if deviation < 1e-12:
        return 0 if abs(mean) < 1e-12 else math.nan
    return float(ttest_1samp(values, 0).statistic)


def critical_t(seeds: int) -> float:
    return float(stdtrit(seeds - 1, 0.975))


def winning_rate(differences: Floats, critical: float | None = None) -> float:
    """[cycles, seeds] -> the share of cycles that are won."""
    bar = critical_t(differences.shape[1]) if critical is None else critical
    return float(np.mean([t_score(each) > bar for each in differences]))


def penalties(rates: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The sum of each setting's [methods, methods] winning rates, and each column's mean.

    NaN stands for a pair that was not compared.
    """
    compared = ~np.isnan(rates).all(axis=0) & ~np.eye(len(rates[0]), dtype=bool)
    total = np.nansum(rates, axis=0)
    return np.where(compared, total, np.nan), total.sum(axis=0) / compared.sum(axis=0)


def emd(counts: ArrayLike) -> float:
    shares = np.asarray(counts) / np.sum(counts)
    return float(np.abs(shares - 1 / len(shares)).sum() / 2)


def local_emd(sites: Iterable[Sequence[int]]) -> float:
    return float(np.mean([emd(counts) for counts in sites if any(counts)]))


def global_emd(sites: Iterable[Sequence[int]]) -> float:
    return emd(np.sum(list(sites), axis=0))


def labels_to_reach(target: float, labels: Floats, accuracies: Floats) -> float | None:
    """Where a learning curve, drawn in straight lines, first reaches that accuracy."""
    if not (reached := accuracies >= target).any():
        return None
    part = slice(max(0, int(reached.argmax()) - 1), int(reached.argmax()) + 1)
    return float(np.interp(target, accuracies[part], labels[part]))
