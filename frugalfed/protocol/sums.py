"""The one primitive: sites reply with named arrays, and the server learns their total."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import NonNegativeInt

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.settings import Params

# How much a site holds: its images of that kind, or its share of all the sites' images.
Extent = Literal["labelled", "unlabelled", "images", "share"]


class Term(Params):
    """One array of a reply: its shape, its type, and the range of one site's values."""

    shape: tuple[NonNegativeInt, ...] = ()
    dtype: Literal["float32", "float64", "int64"] = "float64"
    low: float | None = None
    high: float | None = None
    at_most: Extent | None = None  # a site's values add up to no more than this
    change_times: Extent | None = None  # the values are a change of weights, times at most this

    @classmethod
    def counts(cls, *shape: int, at_most: Extent | None = None) -> "Term":
        return cls(shape=shape, dtype="int64", low=0, at_most=at_most)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Schema = dict[str, Term]


class Unfit(ValueError):
    """Arrays are not what their schema declares. The text names the term, and never a value."""


def zeros(schema: Schema) -> NamedArrays:
    return {name: np.zeros(term.shape, term.dtype) for name, term in schema.items()}


def declared(schema: Schema, offered: Mapping[str, ArrayLike]) -> NamedArrays:
    """The schema's arrays and no others, each of its type, and checked."""
    if missing := schema.keys() - offered.keys():
        raise Unfit(f"{min(missing)} is missing")
    arrays = {name: np.asarray(offered[name]) for name in schema}
    for name, term in schema.items():
        if term.dtype == "int64" and (arrays[name] % 1).any():
            raise Unfit(f"{name} is no whole number")
        arrays[name] = arrays[name].astype(term.dtype, copy=False)
    check(schema, arrays)
    return arrays


def check(schema: Schema, arrays: NamedArrays) -> None:
    for name, term in schema.items():
        if arrays[name].shape != term.shape:
            raise Unfit(f"{name} has the wrong shape")
        if not term.size:
            continue
        least, most = float(arrays[name].min()), float(arrays[name].max())
        if not math.isfinite(least + most):
            raise Unfit(f"{name} has NaN or infinite values")
        if term.low is not None and least < term.low:
            negative = term.dtype == "int64" and least < 0
            raise Unfit(f"{name} has a {'negative count' if negative else 'value out of range'}")
        if term.high is not None and most > term.high:
            raise Unfit(f"{name} has a value out of range")


def in_wire_order(schema: Schema) -> list[str]:
    """Wide types first, so that every array is aligned."""
    return sorted(schema, key=lambda name: (schema[name].dtype == "float32", name))


def from_wire(schema: Schema, data: memoryview) -> NamedArrays:
    """Read-only views of one buffer, since each array of a message costs Flower its own calls."""
    names = in_wire_order(schema)
    layout = np.dtype([(name, schema[name].dtype, schema[name].shape) for name in names])
    if len(data) != layout.itemsize:
        raise Unfit("an array has the wrong shape")
    record = np.ndarray((), layout, data)
    return {name: record[name] for name in names}


class Total:
    """Holds one sum, in 64 bits, however many replies are added."""

    def __init__(self, schema: Schema) -> None:
        self.sums: NamedArrays = {
            name: np.zeros(term.shape, np.int64 if term.dtype == "int64" else np.float64)
            for name, term in schema.items()
        }

    def add(self, arrays: NamedArrays) -> None:
        for name, total in self.sums.items():
            np.add(total, arrays[name], out=total)
