"""The Gaussian mechanism over patients. The guarantee rests on this file and the ledger."""

import math
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from frugalfed.core.arrays import Integers, Mask

Reals = NDArray[np.float64]

DRAWS = 4  # per value of noise. One draw ends at 8 deviations, and has gaps that can be told
GRID = 2.0**-16  # releases are rounded to it, since a float's last bits can show what was added


@dataclass(frozen=True)
class Shares:
    """What one release takes of a cycle's budget, from a patient with a label and one without."""

    labelled: float
    unlabelled: float


@dataclass(frozen=True)
class Contributions:
    """Row i adds the outer product of `left[i]` and `right[i]`, and rests on one patient alone."""

    left: Reals  # [R, A]
    right: Reals  # [R, B]
    patient: Integers  # [R], from 0
    labelled: Mask  # [R], the same for all rows of a patient


def clipped_sum(rows: Contributions, shares: Shares) -> Reals:
    """[A, B], in which no patient's part is longer than the root of their share."""
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(rows.left, axis=1) * np.linalg.norm(rows.right, axis=1)
    # A server could send values that overflow for one patient. An error would then show them.
    kept = np.isfinite(lengths)
    patient = rows.patient[kept]
    whole = np.bincount(patient, lengths[kept])[patient]
    share = np.where(rows.labelled[kept], shares.labelled, shares.unlabelled)
    scale = np.sqrt(share) / np.maximum(whole, 1)
    total: Reals = (rows.left[kept] * scale[:, None]).T @ rows.right[kept]
    return total


def uniform(*shape: int) -> Reals:
    """Strictly between 0 and 1. The server knows every seed, so it comes from the system."""
    words = np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64).reshape(shape)
    return ((words >> np.uint64(12)) + 0.5) / 2.0**52


def noised(values: Reals, deviation: float) -> Reals:
    noise = ndtri(uniform(DRAWS, *values.shape)).sum(axis=0) / math.sqrt(DRAWS)
    rounded: Reals = np.rint((values + deviation * noise) / GRID) * GRID
    return rounded
