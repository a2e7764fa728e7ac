"""CBAFed's class-balanced thresholds and tail classes (Li, Li and Wang, 2023)."""

from frugalfed.core.arrays import Floats, Integers, Mask


def balanced_thresholds(counts: Integers, tau: float, scaled: bool = True) -> Floats:
    """`tau + q - std(q)` per class, before any cap; q is the class's share of `counts`.

    The paper's Eq. 13 scales shares by C / 10, which keeps their mean at 0.1 for any C.
    """
    shares = counts / counts.sum() * (len(counts) / 10 if scaled else 1)
    thresholds: Floats = tau + shares - shares.std(ddof=1)
    return thresholds


def tail_classes(counts: Integers, beta: float) -> Mask:
    """The classes with less than `beta` times an equal share."""
    is_tail: Mask = counts / counts.sum() < beta / len(counts)
    return is_tail
