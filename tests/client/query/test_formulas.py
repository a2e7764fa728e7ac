"""Numbers that can be checked by hand, and agreement with scikit-activeml."""

from collections import Counter

import numpy as np
import pytest
import torch
from skactiveml.pool import k_greedy_center, uncertainty_scores
from torch.nn import functional

from frugalfed.client.query import alfa_mix, fairfal, gcnal
from frugalfed.client.query.badge import k_means_seeds
from frugalfed.client.query.geometry import Embedding, farthest_first
from frugalfed.client.query.rank_ensemble import merged_ranks
from frugalfed.core.registry import QUERIES
from frugalfed.nn.network import Scores


def scores(count=20, seed=0):
    generator = torch.Generator().manual_seed(seed)
    logits, features = torch.randn(count, 7, generator=generator).split([3, 4], dim=1)
    return Scores(logits.softmax(1), features)


@pytest.mark.parametrize(
    ("ours", "theirs", "by_hand"),
    [
        ("least_confidence", "least_confident", 0.5),
        ("margin", "margin_sampling", 0.75),
        ("entropy", "entropy", 1.5 * np.log(2)),
    ],
)
def test_uncertainty(ours, theirs, by_hand):
    score, probs = QUERIES.build(ours, {}).uncertainty, scores().probs
    assert score(torch.tensor([[0.25, 0.5, 0.25]])).item() == pytest.approx(by_hand)
    expected = uncertainty_scores(probs.numpy(), method=theirs)
    assert score(probs).numpy() == pytest.approx(expected, abs=1e-6)


def test_coreset():
    line = Embedding.plain(torch.tensor([[0.0], [1], [4], [10]]))
    assert farthest_first(line[1:], line[:1], 3) == [2, 1, 0]
    features, labelled = scores(400).features, 300  # more centres than are taken at once
    labels = np.where(np.arange(400) < labelled, 0, np.nan)
    expected, _ = k_greedy_center(features.numpy(), labels, batch_size=15, random_state=0)
    points = Embedding.plain(features)
    assert farthest_first(points[labelled:], points[:labelled], 15) == list(expected - labelled)


def test_badges_distance():
    pair = Scores(torch.tensor([[0.8, 0.2], [0.4, 0.6]]), torch.tensor([[1.0, 2], [2, 0]]))
    points = Embedding.gradients(pair)
    assert points.squared_distances(points, points.squared_norms())[0, 1] == pytest.approx(2.32)


def test_an_ensembles_embedding_is_the_mean_of_the_built_ones():
    points = Embedding.gradients(scores(seed=0), scores(seed=1))
    built = sum((r[:, :, None] * z[:, None]).flatten(1) for r, z in points.factors) / 2
    found = points.squared_distances(points, points.squared_norms())
    torch.testing.assert_close(found, torch.cdist(built, built).square())


def test_badge_starts_at_the_largest_norm_and_draws_by_squared_distance():
    points, rng = Embedding.plain(torch.tensor([[2.0], [3], [1]])), np.random.default_rng(0)
    drawn = Counter(tuple(k_means_seeds(points, 2, rng)) for _ in range(500))
    assert drawn.keys() == {(1, 0), (1, 2)}
    assert drawn[1, 2] / 500 == pytest.approx(4 / 5, abs=0.05)


def test_gcnals_propagation_is_the_normalised_adjacency():
    nodes, values = functional.normalize(scores().features.abs()), scores(seed=1).features
    adjacency = nodes @ nodes.T - torch.eye(20)
    adjacency = adjacency / adjacency.sum(dim=0) + torch.eye(20)
    torch.testing.assert_close(gcnal.propagate(nodes, values), adjacency @ values)
    torch.testing.assert_close(gcnal.propagate(torch.eye(2), values[:2]), values[:2])


def test_alfa_mix():
    features, weight = torch.tensor([[0.5], [3.0]]), torch.tensor([[1.0], [-1.0]])
    anchors = alfa_mix.class_anchors(torch.tensor([[1.0], [3.0]]), torch.tensor([0, 0]), 2)
    assert anchors.tolist() == [[2], [2]]
    found = Scores((features @ weight.T).softmax(1), features)
    # The first image is 1.5 from the anchor and 0.5 from the boundary; the second, 1 and 3.
    assert alfa_mix.flips(found, anchors, weight, 0.2).tolist() == [False, False]
    assert alfa_mix.flips(found, anchors, weight, 0.4).tolist() == [True, False]


def test_rank_ensemble():
    # 7 earns 2/22; 5 and 3 earn 1/20 each; 9 and 4 earn 1/21.
    assert merged_ranks([[5, 9, 7], [3, 4, 7]], 3) == [7, 3, 5]


def test_fairfals_statistics():
    first, second = torch.tensor([0.5, 0.3, 0.2]), torch.tensor([0.7, 0.2, 0.1])
    present = torch.arange(3)
    assert fairfal.prior_distance(first, second, present, False) == pytest.approx(0.2333, abs=1e-4)
    assert fairfal.prior_distance(first, second, present, True) == pytest.approx(0.3730, abs=1e-4)
    assert fairfal.global_ratio(first, present) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("sizes", "budget", "expected"),
    [([5, 9, 7], 7, [2, 3, 2]), ([0, 9, 7], 9, [0, 5, 4]), ([1, 9, 4], 12, [1, 7, 4])],
)
def test_fairfals_quotas(sizes, budget, expected):
    assert fairfal.quotas(sizes, budget) == expected
