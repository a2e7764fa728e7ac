"""Names for the kinds of array that recur."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]
NamedArrays = dict[str, NDArray[Any]]
Inputs = NDArray[Any]  # to a network: pixels, or a frozen backbone's features
