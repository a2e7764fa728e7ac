import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import frugalfed
from frugalfed.simulation.partition import (
    dirichlet_counts,
    dirichlet_equal_counts,
    equal_counts,
    long_tail,
    partition,
)

TOTALS = st.lists(st.integers(0, 300), min_size=2, max_size=12).filter(any).map(np.array)


def test_the_long_tail_of_cifar_10():
    labels = np.repeat(range(10), 5000)
    kept = long_tail(labels, 10, 20, np.random.default_rng(0))
    assert np.bincount(labels[kept]).tolist() == [
        5000,
        3584,
        2569,
        1842,
        1320,
        946,
        678,
        486,
        348,
        250,
    ]


@given(TOTALS, st.integers(1, 20))
def test_equal_shares(totals, sites):
    counts = equal_counts(totals, sites)
    assert np.array_equal(counts.sum(axis=0), totals)
    assert max(np.ptp(counts.sum(axis=1)), np.ptp(counts, axis=0).max()) <= 1


@given(TOTALS, st.integers(1, 20), st.sampled_from([0.001, 0.1, 1, 100]), st.integers(0, 99))
def test_equal_size_dirichlet(totals, sites, alpha, seed):
    counts = dirichlet_equal_counts(totals, sites, alpha, np.random.default_rng(seed))
    assert np.array_equal(counts.sum(axis=0), totals)
    assert counts.min() >= 0
    assert np.ptp(counts.sum(axis=1)) <= 1


@given(st.integers(0, 999))
def test_plain_dirichlet_gives_nothing_more_to_a_full_site(seed):
    counts = dirichlet_counts(np.full(10, 100), 10, 0.3, 10, np.random.default_rng(seed))
    assert (counts.sum(axis=0) == 100).all()
    assert counts.sum(axis=1).min() >= 10
    assert not counts[:, 1:][counts.cumsum(axis=1)[:, :-1] >= 100].any()


@pytest.mark.parametrize("name", ["dirichlet", "dirichlet_equal"])
def test_a_low_alpha_gives_sites_few_classes(name):
    labels = np.repeat(range(10), 500)

    def top_share(alpha):
        settings = frugalfed.configure(f"partition={name} partition.alpha={alpha}").partition
        site_of = partition(labels, 10, settings, np.random.default_rng(0))
        return np.mean(
            [np.bincount(labels[site_of == k]).max() / (site_of == k).sum() for k in range(5)]
        )

    assert top_share(100) < 0.15 < 0.3 < top_share(0.1)
