"""The accountant, the noise, and what one patient can do to a release."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from frugalfed.client.interface import SiteImages
from frugalfed.client.private import mechanism, patients
from frugalfed.client.private.mechanism import Shares, clipped_sum, noised
from frugalfed.client.private.patients import Patients, independent_picks
from frugalfed.protocol.privacy import cost_of, epsilon_of


@pytest.fixture
def seeded_system(monkeypatch):
    """So that a test of the noise's distribution cannot fail by chance."""
    monkeypatch.setattr(mechanism.os, "urandom", np.random.default_rng(0).bytes)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(("epsilon", "delta"), [(0.5, 1e-5), (2, 1e-5), (8, 1e-5), (4, 1e-7)])
def test_the_accountant_agrees_with_opacus(epsilon, delta):
    from opacus.accountants import PRVAccountant

    # A run's releases: a census, four rounds for the centre, and sixteen steps.
    shares, theirs = [(0.04, 1), (0.06, 4), (0.045, 16)], PRVAccountant()
    cost = cost_of(epsilon, delta)
    theirs.history = [(1 / math.sqrt(share * cost), 1.0, steps) for share, steps in shares]
    # Opacus gives an upper bound, which is the estimate plus `eps_error`.
    assert theirs.get_epsilon(delta, eps_error=0.01) - 0.01 == pytest.approx(epsilon, abs=0.005)
    assert epsilon_of(cost, delta) == pytest.approx(epsilon)


@pytest.mark.parametrize("epsilon", [0.01, 50])
@pytest.mark.parametrize("delta", [1e-12, 0.01])
def test_the_accountant_covers_the_range_of_the_settings(epsilon, delta):
    assert epsilon_of(cost_of(epsilon, delta), delta) == pytest.approx(epsilon, rel=1e-4)


def test_noise_is_gaussian_and_on_the_grid(seeded_system):
    values = noised(np.full(50_000, 1 / 3), 2.5)
    assert stats.kstest(values, "norm", (1 / 3, 2.5)).pvalue > 0.01
    assert not (values / mechanism.GRID % 1).any()


def releases(labels, groups, features, shares, wildness):
    images = SiteImages([""] * len(labels), features, np.arange(len(labels)), labels, groups)
    rng = np.random.default_rng(0)
    centre, weights = rng.normal(size=4) * wildness, rng.normal(size=(3, 4)) * wildness
    with np.errstate(all="ignore"):
        folded = Patients.of(images, features).folded(rng.normal(size=8), np.arange(8) % 4, 4)
        kinds = (
            Patients.of(images).counts(3),
            folded.offsets(centre, 0.3),
            folded.gradients(centre, weights, rng.normal(size=3)),
        )
    return [clipped_sum(rows, shares) for rows in kinds]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    seed=st.integers(0, 2**32),
    others=st.integers(0, 40),
    own=st.lists(st.integers(-1, 2), min_size=1, max_size=60) | st.just([-1] * 200),
    scale=st.sampled_from([1, 1, 1e-30, 1e30, 0, np.inf, np.nan]),
    wildness=st.sampled_from([0, 0.3, 1, 50, 1e200]),
)
def test_a_patient_with_many_images_moves_no_release_by_more_than_its_sensitivity(
    seed, others, own, scale, wildness
):
    rng, shares = np.random.default_rng(seed), Shares(labelled=0.25, unlabelled=0.04)
    labels = np.r_[rng.integers(-1, 3, others), own]
    groups = np.r_[rng.integers(0, 12, others) * 2, [11] * len(own)]  # amid the others' numbers
    features = rng.normal(size=(len(labels), 8)).astype(np.float32)
    features[others:] *= np.float32(scale)
    order = rng.permutation(len(labels))
    without = releases(labels[:others], groups[:others], features[:others], shares, wildness)
    with_them = releases(labels[order], groups[order], features[order], shares, wildness)
    sensitivity = 0.5 if max(own) >= 0 else 0.2
    moved = [np.linalg.norm(a - b) for a, b in zip(without, with_them, strict=True)]
    assert all(each <= sensitivity * (1 + 1e-5) for each in moved)
    assert moved[0] >= sensitivity / math.sqrt(3) * 0.999  # and the patient does count


def test_a_patients_picks_are_as_many_whatever_they_or_others_have(seeded_system):
    patient = np.r_[np.arange(4000), np.repeat(np.arange(4000, 8000), 5)]
    picked = np.bincount(patient[independent_picks(patient, 0.25)], minlength=8000)
    assert picked.max() == 1
    assert [picked[:4000].mean(), picked[4000:].mean()] == pytest.approx([0.25] * 2, abs=0.025)
    totals = [len(independent_picks(np.arange(100), 0.5)) for _ in range(400)]
    assert np.var(totals) == pytest.approx(25, rel=0.25)  # a fixed number of picks would give 0
    most = np.bincount(patient[independent_picks(patient, 99)])
    assert most.tolist() == [1] * 4000 + [patients.MOST_PICKS] * 4000
