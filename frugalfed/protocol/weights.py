"""A model's tensors as flat arrays, and the arithmetic that strategies do on them."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from frugalfed.core.arrays import Floats, Integers, NamedArrays

CHUNK = 2**15  # values at a time, so that what is computed on the way stays in the cache


@dataclass(frozen=True)
class Weights:
    floats: Floats  # float32: every floating-point parameter and buffer
    integers: Integers  # int64: counters, which are copied and never averaged

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.floats).all())

    def named(self, prefix: str = "") -> NamedArrays:
        return {f"{prefix}floats": self.floats, f"{prefix}integers": self.integers}

    @classmethod
    def from_named(cls, arrays: NamedArrays, prefix: str = "") -> "Weights":
        return cls(arrays[f"{prefix}floats"], arrays[f"{prefix}integers"])


def mix(anchor: Weights, new: Weights, keep: float) -> Weights:
    """`keep * anchor + (1 - keep) * new`, with the counters of `new`."""
    return Weights(keep * anchor.floats + (1 - keep) * new.floats, new.integers)


class RunningMean:
    """A weighted mean that holds one sum, however many models are added."""

    def __init__(self) -> None:
        self.total = 0.0
        self._sum: Weights | None = None

    def add(self, weights: Weights, count: float) -> None:
        if count == 0:
            return
        if self._sum is None:
            self._sum = Weights(np.zeros(len(weights.floats)), weights.integers.copy())
        for start in range(0, len(weights.floats), CHUNK):
            part = slice(start, start + CHUNK)
            self._sum.floats[part] += np.multiply(weights.floats[part], count, dtype=np.float64)
        self.total += count

    def mean(self) -> Weights | None:
        """None if nothing with a positive count was added."""
        if self._sum is None:
            return None
        mean = np.empty(len(self._sum.floats), np.float32)
        return Weights(np.divide(self._sum.floats, self.total, out=mean), self._sum.integers)


@dataclass(frozen=True)
class Slot:
    name: str
    shape: tuple[int, ...]
    is_float: bool
    # Of a kernel: how many taps the model leaves out before and after, along each side.
    margins: tuple[int, int] | None = None

    @property
    def whole_shape(self) -> tuple[int, ...]:
        if self.margins is None:
            return self.shape
        return (*self.shape[:2], *(side + sum(self.margins) for side in self.shape[2:]))


@dataclass(frozen=True)
class Layout:
    """Where each named tensor lies in the flat arrays."""

    slots: tuple[Slot, ...]

    def empty(self) -> Weights:
        floats = sum(math.prod(slot.shape) for slot in self.slots if slot.is_float)
        integers = sum(math.prod(slot.shape) for slot in self.slots if not slot.is_float)
        return Weights(np.empty(floats, np.float32), np.empty(integers, np.int64))

    def fits(self, weights: Weights) -> bool:
        pairs = zip(weights.named().values(), self.empty().named().values(), strict=True)
        return all((given.dtype, given.shape) == (own.dtype, own.shape) for given, own in pairs)

    def split(self, weights: Weights) -> NamedArrays:
        """Views of the flat arrays, under the model's own tensor names."""
        tensors: NamedArrays = {}
        used = {True: 0, False: 0}
        for slot in self.slots:
            flat = weights.floats if slot.is_float else weights.integers
            start = used[slot.is_float]
            used[slot.is_float] += math.prod(slot.shape)
            tensors[slot.name] = flat[start : used[slot.is_float]].reshape(slot.shape)
        return tensors

    def join(self, tensors: NamedArrays) -> Weights:
        floats = [tensors[slot.name].ravel() for slot in self.slots if slot.is_float]
        integers = [tensors[slot.name].ravel() for slot in self.slots if not slot.is_float]
        return Weights(
            np.concatenate(floats, dtype=np.float32),
            np.concatenate([*integers, np.empty(0, np.int64)], dtype=np.int64),
        )

    def whole(self, weights: Weights) -> NamedArrays:
        """The tensors as they are saved: those of the plain model, with zeros for unused taps."""
        tensors = self.split(weights)
        for slot in self.slots:
            if slot.margins is not None:
                tensors[slot.name] = np.pad(tensors[slot.name], [(0, 0)] * 2 + [slot.margins] * 2)
        return tensors

    def from_whole(self, tensors: NamedArrays) -> Weights:
        used = dict(tensors)
        for slot in self.slots:
            if slot.margins is not None:
                taps = slice(slot.margins[0], slot.margins[0] + slot.shape[-1])
                used[slot.name] = tensors[slot.name][..., taps, taps]
        return self.join(used)

    def sha256(self, weights: Weights) -> str:
        return sha256_of(self.whole(weights))


def sha256_of(tensors: NamedArrays) -> str:
    """The hash of the tensors' bytes, taken in the order of their names."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(np.ascontiguousarray(tensors[name]).data)
    return digest.hexdigest()
