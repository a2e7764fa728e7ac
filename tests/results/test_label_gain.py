import pytest

from frugalfed.results.evaluation import wilson
from frugalfed.results.label_gain import change


def test_the_interval_is_newcombes():
    """His first example: 56/70 - 48/80 (Statistics in Medicine 17, 1998, method 10)."""
    found = change(wilson(48, 80), wilson(56, 70))
    assert (found.value, found.low, found.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)
