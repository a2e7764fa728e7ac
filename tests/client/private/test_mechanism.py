"""The accountant, the noise, and what one patient can do to a release."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import configured
from scipy import stats

from frugalfed.client.interface import SiteInputs, WeakLabels
from frugalfed.client.private import noise, requests
from frugalfed.client.private.clipping import clipped_sum
from frugalfed.client.private.objectives import Options, Work
from frugalfed.client.private.patients import Patients
from frugalfed.client.private.requests import independent_picks
from frugalfed.client.private.spending import Identities, Spending
from frugalfed.client.query.doubt import LEAST_DOUBT, weights_of
from frugalfed.protocol import privacy
from frugalfed.protocol.privacy import cost_of, epsilon_of
from frugalfed.protocol.private_counts import CensusColumns
from frugalfed.targets.labels import only_where


def patients_of(groups, labels, features=None, weak=None):
    ids = [f"image{at}" for at in range(len(labels))]
    rows = np.arange(len(labels))
    cases = SiteInputs(
        ids=ids, values=features, rows=rows, labels=labels, patients=groups, weak=weak
    )
    return Patients(cases, classes=3)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(("epsilon", "delta"), [(0.5, 1e-5), (8, 1e-5), (4, 1e-7)])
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


def test_more_cycles_have_a_budget_of_their_own_and_add_to_the_epsilon():
    first = configured("strategy=private", "privacy.epsilon=8", "cycles=3")
    more = privacy.with_more_cycles(first, 5, ended=None)
    periods = [tuple(vars(privacy.Period.of(more, cycle)).values()) for cycle in (3, 4, 5)]
    assert periods == [(0, 3, 3), (1, 1, 2), (1, 2, 2)]
    epsilons = privacy.run_epsilon(more, 3), privacy.run_epsilon(more)
    assert epsilons == pytest.approx((8, 12.3), abs=0.05)
    # Its sites were charged for the second budget, though the run was ended before it.
    again = privacy.with_more_cycles(more, 4, ended=2)
    assert privacy.Period.of(again, 3) == privacy.Period(2, 1, 2)
    assert privacy.run_epsilon(again) == pytest.approx(15.9, abs=0.05)


@pytest.mark.parametrize("sites", [1, 2, 3, 5, 50])
def test_all_sites_but_any_one_add_the_whole_noise(sites):
    run = configured("strategy=private", "privacy.epsilon=8")
    whole = privacy.whole_noise(run)
    assert whole == pytest.approx(0.600, abs=0.001)
    assert privacy.site_noise(run, sites, masked=False) == whole
    honest = sites - 1 if sites > 2 else 1
    assert honest * privacy.site_noise(run, sites, masked=True) ** 2 == pytest.approx(whole**2)


@pytest.mark.parametrize("deviation", [0.7, 2, 5.5])
def test_whole_numbers_come_with_the_discrete_gaussians_probabilities(deviation):
    drawn = noise.discrete_gaussian(100_000, deviation)
    reach = math.ceil(3 * deviation)
    values = np.arange(-10 * reach, 10 * reach + 1)
    weights = np.exp(-((values / deviation) ** 2) / 2)
    expected = np.bincount(values.clip(-reach, reach) + reach, weights / weights.sum())
    found = np.bincount(drawn.clip(-reach, reach) + reach)
    assert stats.chisquare(found, expected * len(drawn)).pvalue > 0.01


def test_noise_is_gaussian_and_on_the_grid():
    values = noise.noised(np.full(50_000, 1 / 3), 2.5)
    assert stats.kstest(values, "norm", (1 / 3, 2.5)).pvalue > 0.01
    assert not (values / noise.GRID % 1).any()


def releases(groups, labels, features, weak, wildness):
    """Every kind of sum, rounded as it leaves, with what it costs each patient."""
    patients, rng = patients_of(groups, labels, features, weak), np.random.default_rng(0)
    shapes = {"centre": 8, "scale": 8, "weights": (3, 8), "priors": 3}
    shapes |= {"axes": (2, 8), "teacher": (3, 8)}
    sent = {name: rng.normal(size=shape) * wildness for name, shape in shapes.items()}
    options = Options(labelled=0.25, unlabelled=0.25, reserve=0.25, weak=0.2, full_error=0.3)
    wanted = [patients.head_count(0.25), patients.census(0.025)]
    wanted += [patients.score(features[:, :3], 0.25)]
    wanted += [Work(name, options, sent, (0, 0)).over(patients) for name in privacy.OBJECTIVES]
    for each in wanted:
        (rows,) = each.parts
        total, costs = clipped_sum(rows, each.allowed(np.ones(patients.count)))
        yield np.rint(total / noise.GRID) * noise.GRID, costs


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    seed=st.integers(0, 2**32),
    others=st.integers(0, 40),
    own=st.lists(st.integers(-1, 2), min_size=1, max_size=60) | st.just([-1] * 200),
    scale=st.sampled_from([1, 1, 1e-30, 1e30, 0, np.inf, np.nan]),
    wildness=st.sampled_from([0, 0.3, 1, 50, 1e200]),
    findings=st.booleans(),
)
def test_a_patient_moves_no_release_by_more_than_they_pay_and_changes_no_others_cost(
    seed, others, own, scale, wildness, findings
):
    rng = np.random.default_rng(seed)
    labels = np.r_[rng.integers(-3, 3, others).clip(-1), own]
    weak = WeakLabels(rng.integers(-1, 3, len(labels)), rng.random(len(labels)))
    if findings:
        marks = rng.integers(-1, 2, (2, len(labels), 3))
        labels = only_where(labels >= 0, marks[0])
        weak = WeakLabels(only_where(weak.labels >= 0, marks[1]), weak.confidence)
    groups = np.r_[rng.integers(0, 12, others) * 2, [11] * len(own)]  # amid the others' numbers
    features = rng.normal(size=(len(labels), 8)).astype(np.float32)
    features[others:] *= np.float32(scale)
    place = np.unique(groups).tolist().index(11)
    rest = np.arange(others)
    without = releases(groups[rest], labels[rest], features[rest], weak.take(rest), wildness)
    moved = []
    for (before, costs), (after, with_them) in zip(
        without, releases(groups, labels, features, weak, wildness), strict=True
    ):
        moved.append(np.linalg.norm(after - before))
        assert moved[-1] ** 2 <= with_them[place] <= 0.25 + 1e-12
        np.testing.assert_allclose(np.delete(with_them, place), costs, atol=1e-12)
    assert moved[0] == pytest.approx(0.5, abs=1e-5)  # and the patient does count


def gradient_of(labels, weak=None):
    """The step of a head of zeros, and its costs, if each patient has one case along one axis."""
    width = len(labels)
    patients = patients_of(None, np.array(labels), np.eye(width, dtype=np.float32), weak)
    sent = {"centre": np.zeros(width), "scale": np.ones(width), "axes": np.zeros((0, width))}
    sent |= {"weights": np.zeros((3, width)), "priors": np.zeros(3)}
    options = Options(labelled=0.25, unlabelled=0, weak=0.09, full_error=0.1)
    wanted = Work(privacy.GRADIENT, options, sent, (3, width)).over(patients)
    return clipped_sum(next(iter(wanted.parts)), wanted.allowed(np.ones(width)))


def test_a_finding_that_nobody_could_tell_counts_neither_way():
    step, costs = gradient_of([[1, -1, 0], [-1, -1, -1]])
    assert step[:, 0] == pytest.approx([0.5**1.5, 0, -(0.5**1.5)], abs=1e-5)
    assert costs == pytest.approx([0.25, 0])


def test_a_weak_label_counts_and_costs_less_and_never_overrules_a_reader():
    weak = WeakLabels(np.array([1, 1, 1, -1]), np.array([1, 1, 0.5, 1]))
    step, costs = gradient_of([0, -1, -1, -1], weak)
    assert step.argmax(axis=0)[:3].tolist() == [0, 1, 1]
    assert np.linalg.norm(step, axis=0) == pytest.approx([0.5, 0.3, 0.15, 0], abs=1e-5)
    assert costs == pytest.approx([0.25, 0.09, 0.0225, 0])


def test_a_census_of_findings_tells_readers_weak_labels_and_unsure_findings_apart():
    labels = np.array([[1, 1, -1], [0, 1, -1], [-1] * 3, [-1] * 3])
    weak = WeakLabels(np.array([[0, 0, 1], [-1] * 3, [1, 0, 0], [-1] * 3]), np.full(4, 0.5))
    wanted = patients_of(np.array([0, 0, 1, 2]), labels, weak=weak).census(0.01)
    total, _ = clipped_sum(wanted.parts[0], wanted.allowed(np.ones(3)))
    read, weak, neither = CensusColumns(3, True).counts(total[0] / 0.1, deviation=0.01)
    found = [read.total, *read.per_class, *read.known, weak.total, *weak.per_class, neither]
    assert found == pytest.approx([1, 0.5, 1, 0, 1, 1, 0, 0.5, 0.5, 0, 0, 1], abs=1e-4)


def known_as(*patients):
    names = [name for each in patients for name in each]
    whose = np.repeat(np.arange(len(patients)), [len(each) for each in patients])
    return Identities.of(names, whose)


def test_what_a_patient_has_spent_follows_their_images_through_late_groups():
    record = Spending()
    record.charge(known_as("ab", "c"), np.array([0.25, 0.125]))
    record.charge(known_as("h"), np.array([0.5]))  # held out
    assert record.of(known_as("a", "b", "cx", "y")).tolist() == [0.25, 0.25, 0.125, 0]
    assert record.of(known_as("abh")).tolist() == [0.75]
    record.charge(known_as("abh"), np.array([0.125]))
    assert record.of(known_as("abh", "c")).tolist() == [0.875, 0.125]


def test_what_was_spent_follows_images_that_are_joined_into_a_case_or_divided():
    record = Spending()
    record.charge(known_as("abc", "d", "e"), np.array([0.25, 0.125, 0.5]))
    record.bequeath({"X": "ab", "Y": "de", "Z": "c", "W": "c", "N": "n"})
    assert record.of(known_as("X", "Y", "Z", "W", "N")).tolist() == [0.25, 0.625, 0.25, 0.25, 0]
    assert record.of(known_as("XZWa")).tolist() == [0.25]  # one patient pays once


def test_a_patients_picks_are_as_many_whatever_they_or_others_have():
    def picked(groups, rate, weights=None):
        patients = patients_of(groups, np.full(len(groups), -1))
        weights = np.ones(len(groups)) if weights is None else weights
        return np.bincount(groups[independent_picks(patients, weights, rate)], None, groups[-1] + 1)

    groups = np.r_[np.arange(4000), np.repeat(np.arange(4000, 8000), 5)]
    counts = picked(groups, 0.25)
    assert counts.max() == 1
    assert [counts[:4000].mean(), counts[4000:].mean()] == pytest.approx([0.25] * 2, abs=0.025)
    doubtful_others = picked(groups, 0.5, np.where(groups < 4000, 0.5, 1))
    assert doubtful_others[:4000].mean() == pytest.approx(0.25, abs=0.025)
    totals = [picked(np.arange(100), 0.5).sum() for _ in range(300)]
    assert np.var(totals) == pytest.approx(25, rel=0.25)  # a fixed number of picks would give 0
    assert picked(groups, 99).tolist() == [1] * 4000 + [requests.MOST_PICKS] * 4000


def test_doubt_is_the_squared_closeness_of_the_call_and_never_nothing():
    probs = np.array([[0.5, 0.5, 0], [0.7, 0.2, 0.1], [1, 0, 0], [np.nan] * 3])
    expected = [1, 0.25, LEAST_DOUBT, LEAST_DOUBT]
    assert weights_of(probs, False, None, None) == pytest.approx(expected)


def test_a_case_that_seems_to_have_a_rare_finding_is_likelier_to_be_asked():
    probs = np.array([[1, 0], [0, 1], [0.5, 0.5], [0, 0]])
    weights = weights_of(probs, True, np.array([4, 100]), None)
    assert weights == pytest.approx([1, 0.2, 1 / 16, LEAST_DOUBT])


def test_a_doubtful_weak_label_is_likelier_to_be_asked():
    weak = WeakLabels(np.array([0, 1, 0, -1]), np.array([1, 1, 0.6, 0]))
    assert weights_of(None, False, None, weak) == pytest.approx([0.25, 0.25, 0.4, 1])
    probs = np.array([[0.9, 0.1]] * 4)
    assert weights_of(probs, False, None, weak) == pytest.approx([0.04, 8 / 9, 0.4, 0.04])
