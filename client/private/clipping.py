"""Sums over patients in which nobody's part is longer than they can pay for."""

from dataclasses import dataclass

import numpy as np

from frugalfed.client.private.noise import Reals, rounding_length
from frugalfed.core.arrays import Integers


@dataclass(frozen=True)
class Contributions:
    """Row i adds the outer product of `left[i]` and `right[i]`, and rests on one patient alone."""

    left: Reals  # [R, A]
    right: Reals  # [R, B]
    patient: Integers  # [R]


def clipped_sum(rows: Contributions, allowed: Reals) -> tuple[Reals, Reals]:
    """The sum [A, B], and the share of their budget that it costs each patient [P].

    A patient's part is cut to length 1, and then scaled by the root of the share that is `allowed`
    them. It costs its squared length, so a shorter part leaves more for later.
    """
    slack = rounding_length(rows.left.shape[1] * rows.right.shape[1])
    longest = np.maximum(np.sqrt(allowed) - slack, 0)
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(rows.left, axis=1) * np.linalg.norm(rows.right, axis=1)
    # A server could send values that overflow for one patient. An error would then show them.
    kept = np.isfinite(lengths) & (lengths > 0) & (longest[rows.patient] > 0)
    patient = rows.patient[kept]
    whole = np.bincount(patient, lengths[kept], len(allowed))
    scale = longest / np.maximum(whole, 1)
    total: Reals = (rows.left[kept] * scale[patient, None]).T @ rows.right[kept]
    return total, np.where(whole > 0, (scale * whole + slack) ** 2, 0)
