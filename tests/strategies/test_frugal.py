import math

import numpy as np
import pytest
import torch
from kit import configured, local_round, network_for, site_data, tiny
from scipy.linalg import polar
from scipy.stats import dirichlet_multinomial

from frugalfed.client.interface import UNLABELLED
from frugalfed.client.training.gradient import Gradient, adjusted_loss, pseudo_labels
from frugalfed.protocol.census import CONCENTRATIONS, Census
from frugalfed.strategies import class_mix, muon
from frugalfed.strategies.frugal import Frugal, step_scale

PLAIN = {
    "label_prior": [0, 0, 0],
    "pseudo_prior": [0, 0, 0],
    "concentration": None,
    "smoothing": 0,
    "threshold": 0,
    "fixed_norm": True,
}


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
def test_an_orthogonalised_matrix_is_scipys_polar_factor(shape):
    matrix = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    found = muon.orthogonalised(torch.from_numpy(matrix))
    np.testing.assert_allclose(found, polar(matrix)[0], atol=1e-3)


def test_a_step_has_one_size_whatever_the_gradient_and_none_without_one():
    gradient = torch.tensor([[3.0, 0, 0], [0, 0.5, 0]])
    for scale in (1e-2, 1e3):
        np.testing.assert_allclose(muon.unit_step(scale * gradient, True), np.eye(2, 3), atol=1e-3)
    assert muon.unit_step(gradient, False)[1, 1] == pytest.approx(0.5 * math.sqrt(2 / 9.25))
    assert muon.unit_step(torch.tensor([2.0, -2]), True).tolist() == pytest.approx([1 / 3, -1 / 3])
    assert not muon.unit_step(torch.zeros(2, 3), True).any()
    assert not muon.unit_step(torch.zeros(3), True).any()


def test_the_step_is_level_then_falls_and_is_smaller_in_long_cycles():
    assert [step_scale(at, 100) for at in (1, 61, 81, 100)] == pytest.approx([1, 1, 0.5, 0.025])
    assert step_scale(1, 400) == 0.5


def concentration(counts):
    return Census.of(*((row, 0) for row in counts)).concentration


def test_the_concentration_is_the_most_likely_one():
    counts = [[9, 1, 0], [2, 2, 6], [0, 0, 0], [1, 7, 2]]
    likelihoods = [
        sum(dirichlet_multinomial.logpmf(row, [alpha] * 3, sum(row)) for row in counts if any(row))
        for alpha in CONCENTRATIONS
    ]
    assert concentration(counts) == CONCENTRATIONS[np.argmax(likelihoods)]
    assert concentration([[20, 0], [0, 20]]) == pytest.approx(0.1)
    assert concentration([[10, 10], [9, 11]]) == pytest.approx(300)
    assert concentration([[1, 0], [0, 1]]) == pytest.approx(300)  # single labels say nothing


def test_a_class_without_a_label_counts_as_an_average_one():
    counts = np.array([8, 1, 0])
    assert np.exp(class_mix.log_prior(counts, counts > 0)) == pytest.approx([9, 2, 4])


def test_a_model_that_knows_nothing_predicts_the_prior_and_smoothing_goes_towards_it():
    prior, labels = torch.tensor([[0.9, 0.1]] * 2).log(), torch.tensor([0, 1])
    plain = adjusted_loss(torch.zeros(2, 2), labels, prior, 0)
    assert plain.tolist() == pytest.approx([-math.log(0.9), -math.log(0.1)])
    smooth = adjusted_loss(torch.zeros(2, 2), labels, prior, 0.5)[0]
    assert smooth == pytest.approx(-0.95 * math.log(0.9) - 0.05 * math.log(0.1))


def test_the_mix_settles_doubts_and_never_overrules_a_confident_model():
    probs = torch.tensor([[0.4, 0.6], [0.15, 0.85], [0.001, 0.999], [0.9, 0.1]])
    assert pseudo_labels(probs, torch.tensor([50, 1]), 0.8).tolist() == [0, UNLABELLED, 1, 0]
    assert pseudo_labels(probs, torch.ones(2), 0.8).tolist() == [UNLABELLED, 1, 1, 0]


@pytest.mark.parametrize("batch_size", [2, 64])
def test_a_reply_is_minus_the_gradient_times_the_sites_weight(batch_size):
    data = site_data(5, 7)
    local = local_round(data, "augment.padding=0", f"train.batch_size={batch_size}")
    options = {"draws": (2, 1), "weights": (0.125 / 5, 0.375 / 7)}
    update = Gradient(**PLAIN | options)(local)
    assert (update.steps, update.arrays["pseudo_counts"].sum()) == (math.ceil(17 / batch_size), 7)
    assert update.arrays["descent.weight"] == pytest.approx(0.5)

    network = local.network
    network.load(local.received)
    network.module.eval()
    own, pool = (
        network.logits(x.batch(torch.arange(len(x)))) for x in (data.labelled, data.unlabelled)
    )
    entropy = torch.nn.functional.cross_entropy
    (0.25 * entropy(own, data.labels) + 0.75 * entropy(pool, pool.argmax(dim=1))).backward()
    expected = {name: 0 * each for name, each in network.layout.split(local.received).items()}
    for name, param in network.module.named_parameters():
        expected[name] -= param.grad.numpy()
    np.testing.assert_allclose(
        update.arrays["descent.change"] / 0.5, network.layout.join(expected).floats, atol=1e-5
    )


def test_a_site_that_is_sure_of_nothing_changes_nothing():
    local = local_round(site_data(0, 7))
    update = Gradient(**PLAIN | {"draws": (0, 1), "weights": (0, 1), "threshold": 1})(local)
    assert (update.steps, update.arrays["pseudo_counts"].sum()) == (0, 0)
    assert not update.arrays["descent.change"].any()


def test_a_task_that_failed_leaves_no_gradient_for_the_next():
    local = local_round(site_data(5, 0), "augment.padding=0")
    objective = Gradient(**PLAIN | {"draws": (1, 0), "weights": (0.2, 0)})
    clean = objective(local).arrays["descent.change"]
    local.network.logits(local.data.labelled.batch(torch.arange(5))).sum().backward()
    np.testing.assert_allclose(objective(local).arrays["descent.change"], clean, atol=1e-5)


def test_tied_weights_take_one_and_the_same_step():
    def tied(channels, size, classes):
        first, second = torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)
        second.weight = first.weight
        return torch.nn.Sequential(torch.nn.Flatten(), first, second, torch.nn.Linear(64, classes))

    network = network_for(configured("dataset.size=8"), factory=tied)
    start = network.weights()
    after = muon.stepped(network, start, np.full_like(start.floats, 100), 0.03, True)
    np.testing.assert_array_equal(after["1.weight"], after["2.weight"])
    moved = after["2.weight"] - network.layout.split(start)["2.weight"]
    assert np.linalg.norm(moved, axis=1) == pytest.approx(0.03, rel=0.01)


def test_draws_fill_fedavgs_batches():
    options = Frugal.options_from(configured("strategy=frugal"))
    sites = [(24, 1000), (8, 3000), (0, 0)]  # FedAvg takes 4 batches of 64 in two epochs
    assert options.draws(sites, 2, 64, uses_pools=False) == [(48, 0), (16, 0), (0, 0)]
    assert options.draws(sites, 2, 64, uses_pools=True) == [(48, 48), (16, 144), (0, 0)]
    assert options.draws([(64, 10)], 1, 64, uses_pools=True) == [(54, 10)]


@pytest.mark.system
def test_on_skewed_sites_it_beats_fedavg_in_no_more_steps():
    setting = "seed=10 dataset.train_images=600 dataset.validation_images=400 query=random cycles=1"
    setting += " partition=dirichlet_equal partition.sites=5 partition.alpha=0.1 query.budget=12"
    setting += " rounds=30 train.epochs=2 train.batch_size=32 augment.padding=0"
    ours, plain = (tiny(setting, f"strategy={name}") for name in ("frugal", "fedavg"))
    assert ours.accuracy > plain.accuracy + 0.03
    steps = [sum(line["steps"] for line in run.metrics) for run in (ours, plain)]
    assert steps[0] <= steps[1]
    assert 10 < min(line["round"] for line in ours.metrics if line["pseudo_labels"]) < 15
