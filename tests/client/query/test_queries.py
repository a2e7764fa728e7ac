import math

import numpy as np
import pytest
import torch
from kit import config_names, configured, local_round, noise, site_data

from frugalfed import InputError
from frugalfed.client.query import logo
from frugalfed.client.query.entropy import entropy
from frugalfed.client.query.local_only import LocalOnly
from frugalfed.client.query.pool import Pool, choose
from frugalfed.client.query.selector import highest_first
from frugalfed.client.training.augment import Views
from frugalfed.client.training.local_round import SiteData
from frugalfed.core.registry import QUERIES
from frugalfed.nn.device import CPU, seeded
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network, Scores


def variants(name):
    """A query's overrides: by default, and with each other selector or base that it has."""
    options = configured(f"query={name}").query.options
    others = {"selector": "local", "base": "badge", "distance": "variant", "per_class": "false"}
    return [name, *(f"{name} query.{key}={others[key]}" for key in others if key in options)]


NAMES = [each for name in config_names("query") if name != "none" for each in variants(name)]
# With models that have learnt nothing from this noise, these draw as good as at random.
BY_CHANCE = ("random", "doubt", "alfa_mix query.selector=local")
QUICK = {"local_only": {"max_epochs": 2}, "steps": 5}


def pool_of(data, *overrides, **options):
    local = local_round(data, *overrides, **options)
    return Pool(data, local.network, local.settings)


def pick(name, data, budget, **options):
    pool = pool_of(data, f"query={name}", **options)
    wanted = pool.settings.query
    query = QUERIES.build(wanted.name, {k: QUICK.get(k, v) for k, v in wanted.options.items()})
    with seeded(0):  # not through `choose`, which would itself refuse a wrong answer
        return [int(position) for position in query(pool, budget, np.random.default_rng(0))]


def are_five_of(picks, size):
    return len(picks) == len(set(picks) & set(range(size))) == 5


@pytest.mark.parametrize("name", NAMES)
def test_the_budget_goes_to_distinct_images_that_repeat_and_depend_on_the_pool(name):
    assert are_five_of(pick(name, site_data(1, 6), 5), 6)
    data = site_data(6, 30)
    picks = pick(name, data, 5)
    assert are_five_of(picks, 30)
    assert picks == pick(name, data, 5)
    if name not in BY_CHANCE:
        other = SiteData(data.labelled, data.labels, ImageSet.on(CPU, noise(30, seed=2)))
        assert picks != pick(name, other, 5)


@pytest.mark.parametrize("name", NAMES)
def test_identical_images_of_two_classes(name):
    labelled, pool = (ImageSet.on(CPU, noise(1).repeat(count, axis=0)) for count in (4, 20))
    assert are_five_of(pick(name, SiteData(labelled, torch.arange(4) % 2, pool), 5, classes=2), 20)


@pytest.mark.parametrize("size", [0, 3, 5])
def test_a_pool_no_larger_than_the_budget_is_taken_whole(size):
    assert choose(None, pool_of(site_data(6, size)), 5, None) == list(range(size))


@pytest.mark.parametrize("name", [name for name in NAMES if "selector" in name])
def test_the_local_selector_ignores_the_global_model(name):
    assert pick(name, site_data(6, 30), 5) == pick(name, site_data(6, 30), 5, seed=1)
    by_global = name.split()[0]
    assert pick(by_global, site_data(6, 30), 5) != pick(by_global, site_data(6, 30), 5, seed=1)


@pytest.mark.parametrize("picks", [[0, 0], [0], [0, 9], [-1, 0], [0, 1, 1]])
def test_a_wrong_answer_from_a_query_is_refused(picks):
    with pytest.raises(InputError, match="2 distinct positions"):
        choose(lambda *_: picks, pool_of(site_data(2, 9)), 2, None)


def test_entropy_and_its_ties():
    scores = entropy(torch.tensor([[1.0, 0.0], [0.5, 0.5], [0.5, 0.5]]))
    assert scores.tolist() == pytest.approx([0, math.log(2), math.log(2)])
    assert highest_first(scores) == [1, 2, 0]


def test_entropy_takes_the_least_certain():
    pool = pool_of(site_data(2, 30))
    scores = entropy(pool.scores().probs)
    assert scores[pick("entropy", pool.data, 4)].tolist() == scores.topk(4).values.tolist()


def test_logos_embedding_is_the_predicted_class_block_of_the_gradient():
    head, features = torch.nn.Linear(4, 3), torch.randn(1, 4)
    logits = head(features)
    torch.nn.functional.cross_entropy(logits, logits.argmax(1)).backward()
    embedding = logo.gradient_embedding(Scores(logits.softmax(1), features))
    torch.testing.assert_close(embedding[0], -head.weight.grad[logits.argmax()])


def test_logo_visits_the_other_clusters_when_one_is_empty():
    clusters, scores = [0, 0, 0, 2, 2], torch.tensor([0.7, 0.9, 0.8, 0.1, 0.2])
    assert logo.best_per_cluster(clusters, scores, 2) == [1, 4]
    assert logo.best_per_cluster(clusters, scores, 4) == [1, 4, 2, 3]


def test_logo_clusters_by_the_local_model_and_ranks_by_the_global_one(monkeypatch):
    def scores(self, network=None, features=False):
        if network is None:  # least certain about images 1 and 2, then 0
            return Scores(torch.tensor([[0.7, 0.3], [0.5, 0.5], [0.6, 0.4], [0.9, 0.1]]), None)
        # Images 0 and 3 lie together, far from 1 and 2; the local model doubts 2 and 3 most.
        probs = torch.tensor([[0.6, 0.4], [0.6, 0.4], [0.5, 0.5], [0.5, 0.5]])
        return Scores(probs, torch.tensor([[9.0], [0.1], [0.2], [9.1]]))

    monkeypatch.setattr(Pool, "scores", scores)
    assert sorted(pick("logo", site_data(3, 4), 2)) == [0, 1]


def test_the_local_only_model_stops_once_it_fits_and_leaves_the_global_one_alone():
    pool = pool_of(site_data(6, 3), "augment.padding=0")
    before = pool.network.weights().floats
    local = LocalOnly().train(pool, np.random.default_rng(0))
    assert torch.equal(local.score(pool.data.labelled).probs.argmax(1), pool.data.labels)
    assert 0 < local.weights().integers[0] < 50  # batch norm counts the steps
    assert np.array_equal(pool.network.weights().floats, before)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("logo", "k_means_starts=10"),
        ("gcnal", "start_within=outputs"),
        ("alfa_mix query.selector=local", "global_head=true"),
    ],
)
def test_the_options_of_the_authors_code_change_the_picks(name, option):
    data = site_data(12, 120)
    assert pick(name, data, 9) != pick(f"{name} query.{option}", data, 9)


@pytest.mark.parametrize("augmented", [False, True])
def test_the_local_only_model_can_be_checked_on_augmented_images(augmented, monkeypatch):
    pool, scored, score = pool_of(site_data(6, 3)), [], Network.score
    monkeypatch.setattr(Network, "score", lambda own, x: scored.append(x) or score(own, x))
    LocalOnly(max_epochs=1, check_augmented=augmented).train(pool, np.random.default_rng(0))
    assert [isinstance(each, Views) for each in scored] == [augmented]
