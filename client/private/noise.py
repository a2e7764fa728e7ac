"""Secret random numbers, and the discrete Gaussian noise that is made of them.

The server knows every seed of a run, so these come from the operating system.
"""

import math
import os

import numpy as np
from numpy.typing import NDArray

from frugalfed.core.arrays import Integers

Reals = NDArray[np.float64]

GRID = 2.0**-24  # all that is released is a multiple of it, which masks carry without rounding
# Discrete noise that is wider by this many steps is continuous noise, rounded at random (Peikert,
# 2010, theorem 3.1), to within exp(-2 pi² 4²). So the accountant for continuous noise holds.
ROUNDING_STEPS = 4


def secret_words(count: int) -> NDArray[np.uint64]:
    return np.frombuffer(os.urandom(8 * count), np.uint64)


def uniform(count: int) -> Reals:
    """Strictly between 0 and 1."""
    return ((secret_words(count) >> np.uint64(12)) + 0.5) / 2.0**52


def discrete_gaussian(count: int, deviation: float) -> Integers:
    """Whole numbers, each x with a probability in proportion to exp(-x² / 2 deviation²).

    As in Canonne, Kamath and Steinke (2020), candidates from a wider distribution are accepted or
    drawn again. Here that is a staircase whose steps halve, which coin tosses give exactly.
    """
    width = 2 ** max(0, round(math.log2(0.8 * deviation)))  # of a step
    highest = (deviation * math.log(2) / width) ** 2 / 2  # of the two distributions' log-ratio
    found = np.zeros(0, np.int64)
    while len(found) < count:
        wanted = 2 * (count - len(found)) + 8
        tosses, places = secret_words(wanted), secret_words(wanted)
        below_first_one = ~tosses & (tosses - np.uint64(1))
        step = np.rint(np.log2(below_first_one + 1.0)).astype(np.int64)
        size = step * width + (places & np.uint64(width - 1)).astype(np.int64)
        candidates = np.where(places >> np.uint64(63), size, -1 - size)
        chance = np.exp(step * math.log(2) - (candidates / deviation) ** 2 / 2 - highest)
        found = np.concatenate([found, candidates[uniform(wanted) < chance]])
    return found[:count]


def noised(values: Reals, deviation: float) -> Reals:
    """The values, rounded to the grid, plus discrete noise on it."""
    noise = discrete_gaussian(values.size, math.hypot(deviation / GRID, ROUNDING_STEPS))
    steps = np.rint(values / GRID) + noise.reshape(values.shape)
    return np.asarray(steps * GRID, np.float64)


def rounding_length(size: int) -> float:
    """How much further apart two arrays of that size can be after rounding, with room to spare."""
    return 2 * GRID * math.sqrt(size)
