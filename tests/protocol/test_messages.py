import numpy as np
import pytest
from flwr.app import Array, ArrayRecord

from frugalfed.protocol.messages import from_arrays, to_arrays
from frugalfed.protocol.weights import CHUNK, RunningMean, Weights


@pytest.mark.parametrize("counters", [0, 3])
def test_weights_travel_in_flowers_own_form(counters):
    weights = Weights(np.linspace(0, 1, 1000, dtype=np.float32), np.arange(counters))
    theirs = ArrayRecord({name: Array(array) for name, array in weights.named().items()})
    assert dict(to_arrays(weights)) == dict(theirs)
    np.testing.assert_equal(from_arrays(theirs).named(), weights.named())


def test_a_mean_in_chunks_is_the_plain_mean():
    rows, mean = np.random.default_rng(0).random((3, 2 * CHUNK + 5), np.float32), RunningMean()
    for count, row in enumerate(rows, 1):
        mean.add(Weights(row, np.arange(1)), count)
    assert np.array_equal(mean.mean().floats, np.float32(np.average(rows, 0, [1.0, 2.0, 3.0])))
