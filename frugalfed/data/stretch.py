"""The range of values that is stretched from black to white, where a file names none.

A fixed percentile would cut the ends off every picture, and a small bright finding with them. Here
a picture keeps its whole range unless it has outliers, and then gets the range it has without them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalfed.core.arrays import Mask

Values = NDArray[Any]
Span = tuple[float, float]

SAMPLED = 2**18  # pixels, from which shares are estimated
MOST_CUT = 0.05  # the share of pixels at each end that can be outliers
HALO = 9  # pixels across, of the glow that goes with an outlying speck
# In units of the picture's own range:
FAR = 2  # a speck that lies further beyond the range is an outlier
STRAY = 1 / 3  # so is a pixel beyond the range that differs more from its neighbours


def extremes(values: Values, blank: Mask | None = None) -> Span:
    """The lowest and the highest value that is part of the picture."""
    seen = _seen(values, blank)
    return (float(seen.min()), float(seen.max())) if seen.size else (0, 0)


def without_outliers(values: Values, blank: Mask | None = None) -> Span:
    """The extremes of [H, W] or [H, W, 3], but for stray pixels, stray lines and far-off specks."""
    sample = _sorted_sample(values, blank)
    if min(values.shape[:2]) < 3 or not sample.size:
        return extremes(values, blank)
    filled = values if blank is None else np.where(blank, sample[len(sample) // 2], values)
    smooth = _median_of_neighbours(filled)
    unused = None if blank is None else blank[1:-1, 1:-1]
    if (specks := _specks(smooth, unused)) is not None:
        unused = specks if unused is None else unused | specks
        blank = _with_border(unused) if blank is None else blank | _with_border(unused)
        sample = _sorted_sample(values, blank)
    if not _seen(smooth, unused).size:
        return extremes(values, blank)

    low, high = extremes(smooth, unused)
    cut = int(MOST_CUT * len(sample))
    low = min(low, float(sample[cut]))
    high = max(high, float(sample[-1 - cut]))
    if low == high:  # dots or thin lines are all that it shows
        return extremes(values, blank)
    return _widened(values, _with_border(smooth), blank, (low, high))


def _seen(values: Values, blank: Mask | None) -> Values:
    return values if blank is None else values[~blank]


def _sorted_sample(values: Values, blank: Mask | None) -> Values:
    seen = _seen(values, blank).ravel()
    if len(seen) > SAMPLED:  # at fixed but irregular places, which cannot fall in one column
        seen = seen[np.sort(np.random.default_rng(0).integers(len(seen), size=SAMPLED))]
    return np.sort(seen, kind="stable" if seen.itemsize <= 2 else None)


def _median_of_neighbours(values: Values) -> Values:
    """Along rows and then along columns, which wipes out single pixels and lines. [H-2, W-2]."""

    def middle(first: Values, second: Values, third: Values) -> Values:
        lower, upper = np.minimum(first, second), np.maximum(first, second)
        return np.asarray(np.maximum(lower, np.minimum(upper, third, out=upper), out=lower))

    across = middle(values[:, :-2], values[:, 1:-1], values[:, 2:])
    return middle(across[:-2], across[1:-1], across[2:])


def _specks(smooth: Values, blank: Mask | None) -> Mask | None:
    """Small patches that are saturated, dead or far beyond the rest, with their surroundings."""
    ordered = _sorted_sample(smooth, blank)
    if not ordered.size:
        return None
    speck = min(len(ordered) // 100, max(64, len(ordered) // 1000))  # pixels
    lowest, highest = extremes(smooth, blank)
    at_lowest = int((ordered == lowest).sum())
    at_highest = int((ordered == highest).sum())
    # Burnt-in text and a dead band are larger than a speck, but all of one value.
    most = MOST_CUT * len(ordered)
    low = float(ordered[speck + at_lowest * (at_lowest <= most)])
    high = float(ordered[-1 - speck - at_highest * (at_highest <= most)])
    if low >= high:
        return None

    floor = low - FAR * (high - low)
    ceiling = high + FAR * (high - low)
    if lowest == 0 and at_lowest <= speck and low > STRAY * (high - low):
        floor = max(floor, low / 2)
    if _is_full_scale(highest) and at_highest <= speck and highest - high > STRAY * (high - low):
        ceiling = min(ceiling, highest - 1)
    if floor <= lowest and highest <= ceiling:
        return None

    from scipy.ndimage import maximum_filter  # slow to import, and seldom needed

    outlying = (smooth < floor) | (smooth > ceiling)
    with_halo: Mask = maximum_filter(outlying, HALO, axes=(0, 1))
    # A halo's ordinary values belong to the picture, and may be its darkest or brightest.
    return with_halo & ((smooth < low) | (smooth > high))


def _is_full_scale(value: float) -> bool:
    """Whether a detector of 10 to 16 bits saturates there."""
    return any(value == 2**bits - 1 for bits in range(10, 17))


def _with_border(inner: Values) -> Values:
    """From the smoothed picture's size back to the whole picture's."""
    return np.pad(inner, [(1, 1), (1, 1), (0, 0)][: inner.ndim], mode="edge")


def _widened(values: Values, smooth: Values, blank: Mask | None, span: Span) -> Span:
    """Take in the pixels that smoothing took out and that are no strays: noise and fine detail."""
    low, high = span
    beyond = (values < low) | (values > high)
    if blank is not None:
        beyond &= ~blank
    levels = values[beyond].astype(np.float64)
    kept = levels[np.abs(levels - smooth[beyond]) <= STRAY * (high - low)]
    return float(kept.min(initial=low)), float(kept.max(initial=high))
