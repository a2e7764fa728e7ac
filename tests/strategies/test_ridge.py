"""`ridge` from plan to update, with the sites' objectives and no federation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from kit import configured, network_for
from scipy.special import softmax
from torch import nn

from frugalfed import InputError
from frugalfed.client.training.local_round import LocalRound, SiteData
from frugalfed.core.registry import OBJECTIVES
from frugalfed.nn.device import CPU
from frugalfed.nn.encoder import Encoder, Head
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.temperature import TEMPERATURES, left_out_losses
from frugalfed.protocol import sums
from frugalfed.protocol.census import Census
from frugalfed.strategies import ridge, ridge_classes, ridge_system
from frugalfed.strategies.method import Setup

WIDTH = 40


def blobs(count, classes, seed, apart=0.6):
    """Features that are far from 0, and of unlike scales."""
    centres = np.random.default_rng(0).normal(size=(classes, WIDTH)) * apart
    rng = np.random.default_rng(seed)
    labels = rng.permutation(count) % classes
    features = (centres[labels] + rng.normal(size=(count, WIDTH)) + 30) * np.geomspace(1, 9, WIDTH)
    return features.astype(np.float32), labels


def site(features, labels, known):
    halves = (ImageSet.on(CPU, each) for each in (features[:known], features[known:]))
    return SiteData(next(halves), torch.from_numpy(labels[:known]), next(halves))


def fit(sites, classes, overrides="", seen=None, described=None):
    """The head as a function from features to logits."""
    settings = configured(f"strategy=ridge model.frozen=true {overrides}")
    head = Head(
        Encoder(network_for(settings, classes, factory=lambda *_: nn.Linear(WIDTH, classes)))
    )
    census = Census.of(
        *((np.bincount(s.labels, minlength=classes), len(s.unlabelled)) for s in sites)
    )
    weights, state = head.weights(), {}
    for round_ in range(1, settings.rounds + 1):
        method = ridge.Ridge(Setup(settings, head))  # as if resumed before every round
        method.load_state(state)
        plan = method.plan(round_, census)
        total, objective = sums.Total(plan.terms), OBJECTIVES.build(plan.objective, plan.options)
        local = LocalRound(head, weights, None, settings, 1, 1, None, {}, plan.given)
        for data in sites:
            total.add(sums.declared(plan.terms, objective(replace(local, data=data)).arrays))
        weights, state = method.update(round_, weights, total.sums)[0], method.state()
        if seen is not None:
            seen.append(plan)
    if described is not None:
        described.append(method.description(census))
    tensors = head.layout.split(weights)
    return lambda features: features @ tensors["weight"].T + tensors["bias"]


def test_round_one_is_balanced_ridge_regression_on_standardised_features():
    features, labels = blobs(90, 3, seed=1)
    labels[:12] = 0
    variance = features.var(axis=0, dtype=float)
    scaled = (features - features.mean(axis=0)) / np.sqrt(variance + 1e-3 * np.median(variance))
    rows = np.c_[scaled / WIDTH**0.5, np.ones(90)]
    weighted = rows[:30].T * (10 / np.bincount(labels[:30]))[labels[:30]]
    system = weighted @ rows[:30] + 0.5 * np.eye(WIDTH + 1)
    expected = rows @ np.linalg.solve(system, weighted @ np.eye(3)[labels[:30]])
    plain = "rounds=1 strategy.penalty=0.5 strategy.balance=1"
    logits = fit([site(features, labels, 30)], 3, f"{plain} strategy.equal_rows=false")(features)
    np.testing.assert_allclose(logits, ridge_classes.LOGIT_SCALE * expected, atol=2e-3)

    head = np.linalg.lstsq(rows, fit([site(features, labels, 30)], 3, plain)(features))[0]
    assert np.linalg.norm(head[:-1], axis=0) == pytest.approx(
        [np.linalg.norm(head[:-1, 0])] * 3, 1e-3
    )


def test_a_sketch_of_few_labels_is_smaller_than_their_products_and_gives_the_same_head(monkeypatch):
    features, labels = blobs(60, 2, seed=1)
    sites = [site(features[k::3], labels[k::3], 1 + (k == 0)) for k in range(3)]
    monkeypatch.setattr(ridge_system, "SPARE_COLUMNS", 2)
    sketched = fit(sites, 2, "rounds=3", seen := [])(features)
    monkeypatch.setattr(ridge_system, "SPARE_COLUMNS", WIDTH)
    np.testing.assert_allclose(sketched, fit(sites, 2, "rounds=3", seen)(features), atol=2e-3)
    assert 3 * seen[0].terms["sketch"].size < seen[3].terms["products"].size


def test_fifty_sites_of_which_some_have_all_labels_or_none_fit_as_one_would():
    features, labels = blobs(500, 4, seed=1)
    known = np.repeat([10, 0, 3, 0, 1], 10)
    many = [site(features[k::50], labels[k::50], known[k]) for k in range(50)]
    order = np.argsort(np.arange(500) // 50 >= np.tile(known, 10), kind="stable")
    one = [site(features[order], labels[order], known.sum())]
    both = (fit(sites, 4, "rounds=3 strategy.site_mix=0")(features) for sites in (many, one))
    np.testing.assert_allclose(*both, atol=2e-3)


def accuracy(known, classes, overrides, count=1200, apart=0.6):
    head = fit([site(*blobs(count, classes, 1, apart), known)], classes, overrides)
    features, labels = blobs(2000, classes, 2, apart)
    return np.mean(head(features).argmax(axis=1) == labels)


def test_unlabelled_images_help_a_few_labels():
    assert accuracy(12, 4, "rounds=4") > accuracy(12, 4, "rounds=1") + 0.05


@pytest.mark.parametrize(("classes", "apart"), [(2, 0.15), (100, 0.6)])
def test_it_goes_on_improving_with_thousands_of_labels(classes, apart):
    scores = [accuracy(known, classes, "rounds=4", 5000, apart) for known in (20, 200, 5000)]
    assert scores[0] < scores[1] < scores[2] > 0.7


def test_a_class_with_no_label_is_never_predicted_and_a_constant_feature_does_no_harm():
    features, labels = blobs(60, 2, seed=1)
    features[:, 0] = 7
    logits = fit([site(features, labels * 2, 20)], 3, "rounds=3")(features)
    assert (logits.argmax(axis=1) == labels * 2).mean() > 0.9
    assert 1 not in logits.argmax(axis=1)


def test_sites_get_no_products_and_send_no_whole_covariance_of_their_pools():
    plans = []
    fit([site(*blobs(60, 2, seed=1), 20)], 2, "rounds=3 strategy.directions=3", plans)
    assert [set(plan.given) for plan in plans[:2]] == [{"weights"}, {"weights", "directions"}]
    directions = plans[1].given["directions"]
    np.testing.assert_allclose(directions.T @ directions, np.eye(3), atol=1e-9)
    assert sum(term.size for term in plans[1].terms.values()) == 2 + (2 + 3) * WIDTH
    assert max(array.size for array in plans[2].given.values()) == directions.size


@pytest.mark.parametrize(("classes", "apart"), [(2, 0.15), (10, 0.6)])
def test_the_temperature_mends_a_head_that_is_too_sure_or_too_unsure(classes, apart):
    sites = [site(*blobs(300, classes, seed, apart), 100) for seed in (1, 2, 3)]
    logits = fit(sites, classes, "rounds=4", described=(described := []))
    features, labels = blobs(5000, classes, 9, apart)

    def gap(temperature):
        probs = softmax(logits(features) / temperature, axis=1)
        return abs(probs.max(axis=1).mean() - (probs.argmax(axis=1) == labels).mean())

    assert gap(described[0].decision.calibration.temperature) < 0.04 < 0.08 < gap(1)


def test_the_probabilities_assume_an_even_mix_of_the_classes_with_labels():
    fit([site(*blobs(90, 3, seed=1), 30)], 4, "rounds=1", described=(described := []))
    assert described[0].decision.mix == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])


def test_with_its_own_leverage_a_label_is_scored_as_by_a_head_that_never_saw_it():
    rows, labels = np.random.default_rng(0).normal(size=(3, 5)), np.arange(3)
    hat = rows @ np.linalg.solve(rows.T @ rows + np.eye(5), rows.T)
    expected = 0
    for at in labels:
        others = np.delete(rows, at, 0)
        head = np.linalg.solve(
            others.T @ others + np.eye(5), others.T @ np.delete(np.eye(3), at, 0)
        )
        expected -= np.log(softmax(8 * rows[at] @ head / TEMPERATURES[0])[at])
    assert left_out_losses(8 * hat, labels, hat.diagonal(), 8, 0)[0] == pytest.approx(expected)


def test_a_matrix_of_low_rank_is_recovered_from_a_few_products():
    rows, directions = torch.randn(2, 9).double(), torch.randn(9, 4).double()
    factor = ridge_system.low_rank_factor(rows.T @ rows @ directions, directions)
    torch.testing.assert_close(factor @ factor.T, rows.T @ rows)


def test_it_needs_a_frozen_model():
    with pytest.raises(InputError, match=r"model\.frozen=true"):
        ridge.Ridge.options_from(configured("strategy=ridge"))
