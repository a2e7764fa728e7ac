import pytest

from frugalfed.results.evaluation import wilson
from frugalfed.results.forecast import OF_CLASSES
from frugalfed.results.label_gain import change


def test_the_interval_is_newcombes():
    """His first example: 56/70 - 48/80 (Statistics in Medicine 17, 1998, method 10)."""
    found = change(wilson(48, 80), wilson(56, 70))
    assert (found.value, found.low, found.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_a_forecast_follows_the_share_of_answers_that_changed():
    """Doubling again should change 20% again: a gain of 0.2 * 20, less or plus 1 + 0.25 * 20."""
    forecast = OF_CLASSES.from_changes(before=50, now=100, more=100, changed=0.2)
    assert str(forecast) == (
        "The next 100 labels are likely to add about 4 points of accuracy "
        "(8 times in 10, between -2 and +10)."
    )
