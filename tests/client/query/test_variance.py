import numpy as np
import torch
from kit import configured, network_for
from torch import nn

from frugalfed.client.query import variance
from frugalfed.client.query.pool import Pool, choose
from frugalfed.client.training.local_round import SiteData
from frugalfed.nn.device import CPU
from frugalfed.nn.encoder import Encoder, Head
from frugalfed.nn.image_set import ImageSet


def clusters_picked(budget, known=(), sure_of=None, size=100):
    """Of five tight clusters, each along an axis of its own."""
    rng, clusters = np.random.default_rng(0), np.arange(size) % 5
    features = (np.eye(5)[clusters] + rng.normal(size=(size, 5)) / 100).astype(np.float32)
    head = Head(Encoder(network_for(configured(), 2, factory=lambda *_: nn.Linear(5, 2))))
    nn.init.zeros_(head.head.weight)
    if sure_of is not None:
        head.head.weight.data[0, sure_of] = 20
    labelled = ImageSet.on(CPU, features, np.array(known, int))
    data = SiteData(labelled, torch.zeros(len(known)).long(), ImageSet.on(CPU, features))
    pool = Pool(data, head, configured(), trained=sure_of is not None)
    return clusters[choose(variance.Variance(), pool, budget, rng)].tolist()


def test_it_covers_what_has_no_label_and_what_the_model_doubts():
    assert len(set(clusters_picked(4))) == 4
    assert set(clusters_picked(3, known=[0, 1, 5, 6])) == {2, 3, 4}
    assert set(clusters_picked(2, known=[0, 5], sure_of=[1, 2])) == {3, 4}


def test_a_pool_and_a_budget_beyond_the_shortlist(monkeypatch):
    monkeypatch.setattr(variance, "SHORTLIST", 30)
    monkeypatch.setattr(variance, "PICKS_PER_SHORTLIST", 4)
    assert set(clusters_picked(14, known=[0], sure_of=[0, 1], size=500)) == {2, 3, 4}
    assert len(clusters_picked(39, size=40)) == 39


def test_each_pick_leaves_the_least_weighted_variance():
    torch.manual_seed(0)
    features, weights, noise = torch.randn(12, 6), torch.rand(10), 0.3
    candidates, known = features[:10], features[10:]
    covariance = variance.remaining_covariance(candidates, known, noise)

    def left(picks):
        rows = torch.cat([features, torch.ones(12, 1)], dim=1)
        seen = rows[[10, 11, *picks]]
        posterior = torch.linalg.inv(torch.eye(7) + seen.T @ seen / noise)
        return weights @ (rows[:10] @ posterior @ rows[:10].T).diagonal()

    picks = variance.most_informative(covariance, weights, 3, noise)
    for turn, pick in enumerate(picks):
        free = set(range(10)) - set(picks[:turn])
        assert pick == min(free, key=lambda each: left([*picks[:turn], each]))
