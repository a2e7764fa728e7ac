"""Terms as whole numbers that wrap around, so that masks can cancel exactly.

A float32 term with a range takes 32 bits, spread over that range times the number of sites.
Every other term takes 64 bits.
"""

import math
import secrets

import numpy as np

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.protocol.sums import Schema, Term, Unfit

WIDE, NARROW = "wide", "narrow"
CHECK_WORDS = 4  # zeros at each site, and so in the total if the masks cancel
FAILED_AT = -CHECK_WORDS - 1  # the word before those: 1 at a site whose values did not fit
WIDE_SCALE = 2.0**30  # of floats: steps of 1e-9, up to 4e9 in total
MOST_CHANGE = 1024  # of a weight in one round. Batch norm's variances move the most


def words(schema: Schema) -> Schema:
    """The terms that travel in place of those. Their types give only the words' widths."""
    narrow = sum(term.size for term in schema.values() if _bound(term))
    wide = sum(term.size for term in schema.values()) - narrow + 1 + CHECK_WORDS
    return {
        WIDE: Term(shape=(wide,), dtype="int64"),
        NARROW: Term(shape=(narrow,), dtype="float32"),
    }


def unsigned(arrays: NamedArrays) -> NamedArrays:
    return {WIDE: arrays[WIDE].view(np.uint64), NARROW: arrays[NARROW].view(np.uint32)}


def no_words(schema: Schema) -> NamedArrays:
    sizes = words(schema)
    return {
        WIDE: np.zeros(sizes[WIDE].size, np.uint64),
        NARROW: np.zeros(sizes[NARROW].size, np.uint32),
    }


def encode(schema: Schema, arrays: NamedArrays, sites: int) -> NamedArrays:
    """A value that could make the total wrap is refused."""
    encoded = no_words(schema)
    for name, place in _places(schema, encoded).items():
        values, scale = arrays[name].ravel(), _scale(schema[name], sites)
        most = _bound(schema[name]) or 2.0**62 / sites / scale
        if values.size and not max(-float(values.min()), float(values.max())) <= most:
            raise Unfit(f"{name} has a value out of range")
        place[:] = values if schema[name].dtype == "int64" else np.rint(values * scale)
    return encoded


def failed_words(schema: Schema) -> NamedArrays:
    """In place of values that did not fit. They are random, or the total would be the others'."""
    random = {
        name: np.frombuffer(secrets.token_bytes(zeros.nbytes), zeros.dtype).copy()
        for name, zeros in no_words(schema).items()
    }
    random[WIDE][FAILED_AT:] = [1] + [0] * CHECK_WORDS
    return random


class MaskedTotal:
    """As a `Total`. Its sums mean something only once every site's words have been added."""

    def __init__(self, schema: Schema, sites: int) -> None:
        self._schema, self._sites, self._words = schema, sites, no_words(schema)

    def add(self, arrays: NamedArrays) -> None:
        for name, each in unsigned(arrays).items():
            self._words[name] += each

    @property
    def sums(self) -> NamedArrays:
        if self._words[WIDE][-CHECK_WORDS:].any():
            raise FrugalfedError(
                "The sites' masks did not cancel, so nothing was learnt. A site is missing, has "
                "another key, or was sent another task. Start a new run."
            )
        if failed := int(self._words[WIDE][FAILED_AT]):
            raise InputError(
                f"At {failed} of the {self._sites} sites, training diverged or a value was out of "
                "range. The masks hide which; that site's log has the reason. Start a new run "
                "with a lower train.lr, or with train.clip_norm."
            )
        sums: NamedArrays = {}
        for name, place in _places(self._schema, self._words).items():
            term = self._schema[name]
            values = place.copy() if term.dtype == "int64" else place / _scale(term, self._sites)
            sums[name] = values.reshape(term.shape)
        return sums


def _bound(term: Term) -> float:
    """0 for a term that takes 64 bits."""
    if term.dtype != "float32" or term.low is None or term.high is None:
        return 0
    return max(abs(term.low), abs(term.high))


def _scale(term: Term, sites: int) -> float:
    """A power of two, so that multiplying by it is exact."""
    if bound := _bound(term):
        return 2.0 ** math.floor(math.log2((2**31 - sites) / sites / bound))
    return 1 if term.dtype == "int64" else WIDE_SCALE


def _places(schema: Schema, encoded: NamedArrays) -> NamedArrays:
    """Each term's words, as signed numbers."""
    signed: NamedArrays = {
        WIDE: encoded[WIDE].view(np.int64),
        NARROW: encoded[NARROW].view(np.int32),
    }
    places, used = {}, {WIDE: 0, NARROW: 0}
    for name, term in sorted(schema.items()):
        width = NARROW if _bound(term) else WIDE
        places[name] = signed[width][used[width] : used[width] + term.size]
        used[width] += term.size
    return places
