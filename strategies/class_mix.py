"""What label counts say about the classes."""

import numpy as np

from frugalfed.core.arrays import Floats, Integers, Mask


def log_prior(counts: Floats | Integers, has_label: Mask) -> list[float]:
    """What is added to the logits in training, so that the model itself favours no class.

    A class without any label counts as an average one, or nothing would hold its logit down.
    """
    shifts: list[float] = np.log(np.where(has_label, counts, counts.mean()) + 1).tolist()
    return shifts
