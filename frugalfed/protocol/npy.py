"""NumPy's arrays to and from Flower's, with fewer copies than Flower makes."""

import io
from typing import Any

import numpy as np
from flwr.app import Array
from numpy.lib import format as npy
from numpy.typing import NDArray


def packed(array: NDArray[Any]) -> Array:
    return joined(array.dtype, array.shape, [array.ravel()])


def joined(dtype: np.dtype[Any], shape: tuple[int, ...], parts: list[NDArray[Any]]) -> Array:
    """What `Array(...)` gives for those bytes, with one copy in place of three."""
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    data = b"".join([header.getvalue(), *(each.data for each in parts)])
    return Array(str(dtype), shape, "numpy.ndarray", data)


def view(array: Array) -> NDArray[Any]:
    """What `array.numpy()` gives, read-only and with no copy."""
    file = io.BytesIO(array.data)
    npy.read_magic(file)
    shape, _, dtype = npy.read_array_header_1_0(file)
    return np.frombuffer(array.data, dtype, offset=file.tell()).reshape(shape)
