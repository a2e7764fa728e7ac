import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugalfed.strategies.thresholds import balanced_thresholds, tail_classes

COUNTS = np.array([15, 292, 986, 116, 63, 1285, 1352, 1438, 807, 267])
TAU = 0.84


def test_the_worked_example():
    thresholds = balanced_thresholds(COUNTS, TAU)
    assert TAU + COUNTS / COUNTS.sum() - thresholds == pytest.approx(0.0866, abs=5e-5)
    expected = [0.7556, 0.7975, 0.9, 0.7709, 0.7629, 0.9, 0.9, 0.9, 0.8753, 0.7937]
    assert np.minimum(thresholds, 0.9) == pytest.approx(expected, abs=5e-5)
    assert np.flatnonzero(tail_classes(COUNTS, 0.3)).tolist() == [0, 3, 4]


def bounds(counts, scaled):
    scale = len(counts) / 10 if scaled else 1
    upper = TAU + counts / counts.sum() * scale
    return upper - scale * math.sqrt(1 / len(counts)), upper


@given(st.lists(st.integers(0, 10**6), min_size=2, max_size=200).filter(any), st.booleans())
def test_theorem_3_1(counts, scaled):
    counts = np.array(counts)
    lower, upper = bounds(counts, scaled)
    thresholds = balanced_thresholds(counts, TAU, scaled)
    assert (lower - 1e-12 <= thresholds).all()
    assert (thresholds <= upper + 1e-12).all()


@pytest.mark.parametrize("classes", [2, 10, 100])
def test_both_bounds_are_reached(classes):
    equal, single = np.full(classes, 7), np.eye(classes, dtype=int)[0]
    assert balanced_thresholds(equal, TAU) == pytest.approx(bounds(equal, True)[1])
    assert balanced_thresholds(single, TAU) == pytest.approx(bounds(single, True)[0])


def test_an_empty_class_is_a_tail_unless_beta_is_zero():
    counts = np.array([0, 5, 5])
    assert tail_classes(counts, 0.01).tolist() == [True, False, False]
    assert not tail_classes(counts, 0).any()
