import numpy as np
from kit import configured, frozen_cnn, requests, tiny

from frugalfed.client.interface import UNLABELLED, SiteImages
from frugalfed.client.sample import by_seed
from frugalfed.nn.network import Network


def cases(ids, labelled=()):
    labels = np.array([0 if key in labelled else UNLABELLED for key in ids])
    return SiteImages(ids=ids, labels=labels, source=None, rows=np.arange(len(ids)))


def drawn(ids, cycle, overrides="", labelled=()):
    sample = by_seed(configured(f"query.pool=100 query.budget=4 {overrides}"))
    return set(np.array(ids)[sample(cases(ids, labelled), cycle)].tolist())


def test_the_sample_grows_by_cycle_keeps_every_label_and_goes_by_the_seed_alone():
    ids = [f"case{at}" for at in range(1000)]
    first, second = drawn(ids, 1), drawn(ids, 2)
    assert (len(first), len(second), len(drawn(ids, 10))) == (100, 200, 1000)
    assert first < second
    assert drawn(ids[::-1], 1) == first != drawn(ids, 1, "seed=1")
    assert drawn(ids, 1, labelled=ids[:50]) == first | set(ids[:50])


def test_a_large_request_has_a_sample_to_choose_from():
    assert len(drawn([f"case{at}" for at in range(1000)], 1, "query.budget=0.1")) == 500


def test_a_run_computes_the_features_of_its_sample_alone(monkeypatch):
    encoder = frozen_cnn()
    seen, compute = [], Network.case_features

    def counting(network, cases, *rest, **options):
        features = compute(network, cases, *rest, **options)
        seen.append(len(features))
        return features

    monkeypatch.setattr(Network, "case_features", counting)
    words = "strategy=ridge strategy.warmup_rounds=0 query=variance query.budget=4 query.pool=20"
    result = tiny(*encoder, words, "partition=equal")
    test_images = result.cycles[-1].evaluation.images
    assert sum(seen) - test_images == 2 * 2 * 20  # of 200, at two sites in two cycles
    assert [len(each["images"]) for each in requests(result).values()] == [4] * 4
    assert 0 < result.metrics[-1]["pseudo_labels"] == 80 - 16
