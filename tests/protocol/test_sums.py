import numpy as np
import pytest

from frugalfed.protocol import sums
from frugalfed.protocol.messages import Packet, sums_record
from frugalfed.protocol.sums import Term

SCHEMA = {
    "change": Term(shape=(3,), dtype="float32"),
    "counts": Term.counts(2, 2),
    "share": Term(low=0, high=1),
    "none": Term(shape=(0,)),
}
GOOD = {"change": [0.5, -1, 2], "counts": np.array([[1, 2], [3, 4]]).T, "share": 0.25, "none": []}


def test_only_declared_arrays_travel_and_they_add_up():
    sent = Packet("{}", sums_record(SCHEMA, sums.declared(SCHEMA, GOOD | {"secret": [7]})))
    total = sums.Total(SCHEMA)
    for _ in range(2):
        total.add(sent.sums(SCHEMA))
    expected = {"change": [1, -2, 4], "counts": [[2, 6], [4, 8]], "share": 0.5, "none": []}
    assert {name: each.tolist() for name, each in total.sums.items()} == expected
    assert sent.arrays["sums"].shape == (3 * 4 + 4 * 8 + 8,)


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"change": [1, 2]}, "change has the wrong shape"),
        ({"change": [1, np.inf, -np.inf]}, "change has NaN"),
        ({"counts": [[1, 2], [3, -4]]}, "counts has a negative count"),
        ({"counts": [[1, 2], [3, 4.5]]}, "counts is no whole number"),
        ({"share": 1.5}, "share has a value out of range"),
    ],
)
def test_what_does_not_fit_is_named(wrong, reason):
    with pytest.raises(sums.Unfit, match=reason):
        sums.declared(SCHEMA, GOOD | wrong)
