import itertools

import pytest
from kit import scalar

from frugalfed.client.training.supervised import Residual


class OneWeight:
    """A model of one number, to which epoch j adds j."""

    def __init__(self):
        self.value, self._epochs = 0.0, itertools.count(1)

    def epoch(self):
        self.value += next(self._epochs)

    def weights(self):
        return scalar(self.value)

    def load(self, weights):
        self.value = weights.floats.item()


# received: 15 -> 3 after epoch 5, 43 -> 11 after epoch 10, plus 11.
# first_epoch: from 1, 21 -> 5 after epoch 6, 50 -> 14 after epoch 11.
@pytest.mark.parametrize(("anchor", "expected"), [("received", 22), ("first_epoch", 14)])
def test_local_residual(anchor, expected):
    model = OneWeight()
    Residual(every=5, keep=0.8, anchor=anchor).train(model, 11, model.epoch)
    assert model.value == pytest.approx(expected)
