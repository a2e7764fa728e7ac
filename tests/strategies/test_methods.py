"""Strategies on models of one number, whose results can be checked by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from kit import config_names, method_for, scalar

from frugalfed.core.registry import STRATEGIES
from frugalfed.protocol import averaging, messages
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Total
from frugalfed.protocol.weights import Layout, Slot
from frugalfed.rounds.own_models import Contribution
from frugalfed.strategies import fedirm, rscfed
from frugalfed.strategies.fedavg import mean_of, mean_terms

LABELLED, UNLABELLED = ([3, 1, 0], 0), ([0, 0, 0], 9)
ONE_NUMBER = Layout((Slot("w", (1,), True),))


def strategy(*overrides, classes="abc"):
    method = method_for(*overrides, classes=len(classes))
    method.network.layout = ONE_NUMBER
    return method


def plans(method, round_, sites=(LABELLED, UNLABELLED)):
    """One for each site that takes part."""
    plan = method.plan(round_, census := Census.of(*sites))
    schedule = {"epochs": method.epochs(round_, census), "lr_scale": method.lr_scale(round_)}
    return [SimpleNamespace(**vars(plan), **schedule)] * sum(
        map(plan.employs, census.sizes.values())
    )


def sent(value, labelled=0, pseudo=0, counts=(0, 0, 0)):
    report = messages.Trained(
        digest="",
        labelled=labelled,
        pseudo_labelled=pseudo,
        class_counts=counts,
        steps=0,
        loss_sum=0,
        kept_state=False,
    )
    return Contribution("site", report, [scalar(value)])


def summed(terms, previous, updates):
    total = Total(terms)
    for each in updates:
        own = each.report
        means = averaging.of_model(terms, each.weights, previous, own.images, own.labelled)
        total.add(
            means | {"class_counts": own.class_counts, "pseudo_labelled": own.pseudo_labelled}
        )
    return total.sums


def updated(method, round_, previous, updates):
    terms = method.plan(round_, Census.of(LABELLED)).terms
    return method.update(round_, previous, summed(terms, previous, updates))


def trajectory(method, rounds):
    """The global weight after each round, if the one site always adds 10."""
    values = [0.0]
    for round_ in range(1, rounds + 1):
        update = sent(values[-1] + 10, labelled=4, counts=(3, 1, 0))
        values.append(updated(method, round_, scalar(values[-1]), [update])[0].floats.item())
    return values[1:]


def average(updates, labelled_weight=None):
    sums = summed(mean_terms(ONE_NUMBER, labelled_weight), scalar(5), updates)
    return mean_of(scalar(5), sums, labelled_weight)


def test_the_average_counts_images():
    updates = [sent(0, labelled=1), sent(8, pseudo=3), sent(99)]
    assert average(updates).floats == 6
    assert average(updates, labelled_weight=0.5).floats == 4
    assert average(updates[:1], labelled_weight=0.5).floats == 0
    assert average(updates[2:]) is None


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("strategy=fedavg_plus", [10, 4, 14, 8]),  # 0.8 * 0 + 0.2 * 20, then 0.8 * 4 + 0.2 * 24
        ("strategy=cbafed", [10, 4, 14, 14]),  # after the warm-up, 0.5 * 4 + 0.5 * 24
        ("strategy=cbafed strategy.first_global_mix=1", [10, 4, 9, 19]),
        ("strategy=cbafed strategy.first_global_mix=3", [10, 4, 14, 24]),
        ("strategy=cbafed strategy.global_residual=false", [10, 20, 30, 40]),
    ],
)
def test_global_residual(overrides, expected):
    method = strategy(overrides, "strategy.warmup_rounds=2 strategy.residual_every=2")
    assert trajectory(method, 4) == pytest.approx(expected)


def test_unlabelled_sites_join_after_the_warm_up():
    method = strategy("strategy=cbafed strategy.warmup_rounds=2 train.epochs=11")
    trajectory(method, 1)
    assert [(plan.objective, plan.epochs) for plan in plans(method, 2)] == [("supervised", 1)]
    assert [(plan.objective, plan.epochs) for plan in plans(method, 3)] == [
        ("fixed_pseudo_labels", 11)
    ] * 2


def test_several_labelled_sites_warm_up_with_full_rounds():
    method = strategy("strategy=cbafed train.epochs=11")
    assert [plan.epochs for plan in plans(method, 1, [LABELLED] * 2)] == [11, 11]


def test_thresholds_come_from_the_last_round_alone_and_survive_an_empty_one():
    method = strategy("strategy=cbafed strategy.warmup_rounds=0 strategy.tau_h=0.85")
    updated(method, 1, scalar(0), [sent(1, labelled=900, counts=(0, 0, 900))])
    updated(method, 2, scalar(0), [sent(1, 3, counts=(3, 0, 0)), sent(1, 0, 1, (0, 1, 0))])
    weights, _ = updated(method, 3, scalar(7), [sent(1)])
    options = plans(method, 4)[0].options
    assert weights.floats == 7
    # q = 0.3 * (0.75, 0.25, 0), whose std is 0.1146; the first is capped
    assert options["thresholds"] == pytest.approx([0.85, 0.8004, 0.7254], abs=1e-4)
    assert options["is_tail"] == [False, False, True]


@pytest.mark.parametrize(("setting", "expected"), [("null", False), ("true", True)])
def test_two_classes_have_no_second_choices_unless_asked(setting, expected):
    method = strategy(f"strategy.warmup_rounds=0 strategy.second_choices={setting}", classes="ab")
    updated(method, 1, scalar(0), [sent(1, labelled=100, counts=(99, 1))])
    assert plans(method, 2)[0].options["is_tail"] == [False, expected]


@pytest.mark.parametrize(
    "name", sorted({*config_names("strategy")} - {"rscfed", "frugal", "ridge", "tuned", "private"})
)
def test_small_semi_gives_every_strategy_300_labelled_epochs(name):
    """Those that are left out have no epochs; test_frugal.py counts the steps of `frugal`."""
    method = strategy(f"experiment=small_semi strategy={name}")
    assert sum(plans(method, round_)[0].epochs for round_ in range(1, method.rounds + 1)) == 300


def test_small_active_drops_the_rate_for_the_last_quarter():
    method = strategy("experiment=small_active")
    assert [plans(method, round_)[0].lr_scale for round_ in (1, 75, 76, 100)] == [1, 1, 0.1, 0.1]


@pytest.mark.parametrize(
    ("number", "epochs", "local", "mixed"),
    [(1, 1, 0, 0), (2, 1, 0, 1), (3, 11, 1, 1), (4, 11, 0, 0), (5, 11, 1, 0), (6, 11, 0, 1)],
)
def test_the_six_warm_ups(number, epochs, local, mixed):
    method = strategy(f"warmup={number} strategy.warmup_rounds=5")
    first = plans(method, 1, [LABELLED] * 2)[0]
    assert (first.epochs, bool(first.options["residual"])) == (epochs, local)
    assert trajectory(method, 5)[-1] == pytest.approx(10 if mixed else 50)
    assert plans(method, 6)[0].options["residual"]


def test_without_its_other_parts_cbafed_is_fed_consist_plus():
    off = "fixed_threshold=0.9 second_choices=false local_residual=false warmup_rounds=1"
    ablated = strategy(*(f"strategy.{each}" for each in off.split()))
    trajectory(ablated, 1)
    plain = plans(strategy("strategy=fed_consist_plus strategy.warmup_rounds=1"), 2)[1]
    assert plans(ablated, 2)[1].options == plain.options | {"residual": None}


def test_fedirms_ramp_and_mean():
    assert [fedirm.ramp(done, 30) for done in (15, 30, 99)] == [pytest.approx(np.exp(-1.25)), 1, 1]
    matrices = np.array([[[0.8, 0.2], [0, 0]], [[0.6, 0.4], [0.1, 0.9]]])
    assert fedirm.mean_relation(matrices.sum(axis=0)).ravel() == pytest.approx([0.7, 0.3, 0.1, 0.9])


def test_rscfeds_group_model():
    options, layout = strategy("strategy=rscfed").options, Layout((Slot("w", (1,), True),))

    def model(labelled):
        sizes, models = np.array([100.0, 200]), [scalar(0), scalar(4)]
        return rscfed.group_model(models, sizes, np.array(labelled), layout, options).floats.item()

    # u = (600, 200), so the centre is 1 and d = (1, 3); v = (3600 / e, 200 / e^1.5)
    assert model([True, False]) == pytest.approx(4 / (1 + 18 * np.exp(0.5)))
    # d / n = (2 / 75, 1 / 150), times 10,000: all but the nearer one vanish
    assert model([False, False]) == 4


def test_rscfed_trains_a_model_for_each_place_in_a_group():
    method = strategy("strategy=rscfed strategy.warmup_rounds=0")
    sites = [f"site{index}" for index in range(10)]
    first, second = (list(method.copies(round_, sites).values()) for round_ in (1, 2))
    assert sum(first) == sum(second) == 15
    assert first != second
    assert 1 < max(first) <= 3


def test_only_rscfed_needs_each_sites_model():
    names = config_names("strategy")
    assert [name for name in names if STRATEGIES.find(name).needs_each_site] == ["rscfed"]


@pytest.mark.parametrize("name", ["fed_consist", "fixmatch", "flexmatch"])
def test_the_unlabelled_weight_and_ratio_reach_the_sites(name):
    given = "strategy.warmup_rounds=0 strategy.unlabelled_weight=0.5 strategy.unlabelled_ratio=7"
    options = plans(strategy(f"strategy={name}", given), 1)[0].options
    assert (options["weight"], options["ratio"]) == (0.5, 7)
