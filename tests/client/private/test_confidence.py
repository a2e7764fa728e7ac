"""How sure a private head is, and the scale of features that no generated picture has."""

import math

import numpy as np
import pytest

from frugalfed.client.private.objectives import overconfidence, separation
from frugalfed.nn.pooling import Block, Pooling
from frugalfed.protocol.private_counts import LabelCounts
from frugalfed.strategies.private_confidence import balanced_lines, further_trust
from frugalfed.strategies.private_pictures import Reference


def test_a_head_that_is_too_sure_is_trusted_less_unless_noise_hides_that():
    # It says 90% for 1,000 patients, and is right for 80%.
    logits = np.tile([math.log(9), 0], (1000, 1))
    total = overconfidence(logits, np.eye(2)[(np.arange(1000) >= 800) * 1]).sum()
    assert total == pytest.approx(100)
    assert further_trust(total, 1000, deviation=3) == pytest.approx(math.exp(-0.5), rel=0.02)
    assert further_trust(total, 1000, deviation=3000) == pytest.approx(1, abs=0.001)
    assert further_trust(0, -5, deviation=3) == 1


def test_each_finding_is_cut_midway_between_the_cases_with_it_and_without():
    rng = np.random.default_rng(0)
    shares, gaps = np.array([0.05, 0.2]), np.array([1, 0.4])
    present = (rng.random((20_000, 2)) < shares) * 1.0
    logits = gaps * (present - shares) + rng.normal(0, 0.5, present.shape)
    total = separation(logits, present, np.ones_like(present)).sum(axis=0)
    read = LabelCounts(20_000, present.sum(axis=0), np.full(2, 20_000))
    cuts, slopes = balanced_lines(total, 3, read, trust=np.ones(2))
    assert cuts == pytest.approx((0.5 - shares) * gaps, abs=0.03)
    assert slopes == pytest.approx(gaps / logits.var(axis=0), rel=0.1)


def test_a_difference_between_parts_is_scaled_as_its_feature_is():
    pooling = Pooling(("a", "b"), (Block(2, "centre"), Block(2, "centre", is_middle=True)))
    pictures = np.outer([1, -1] * 4, [1, 2, 3, 4, 0, 0])
    assert Reference.of(pictures, pooling).scale == pytest.approx([2, 4, 6, 8, 3, 4])
