"""What holds for every strategy and query in `conf/`."""

import dataclasses

import numpy as np
import pytest
from every_method import PAIRS, QUERIES, STRATEGIES, brief, overrides_for, parts_for
from kit import CBAFED, noise, requests, tiny

import frugalfed
from frugalfed.data.images import content_id
from frugalfed.results.run_folder import RunFolder
from frugalfed.server import loop
from frugalfed.simulation.shares import Shares


def shuffle_labels(patch, chosen):
    deal = Shares.deal

    def deal_then_shuffle(dataset, settings):
        shares = deal(dataset, settings)
        rows, labels = (
            [chosen(content_id(x.tobytes())) for x in shares.frames.pixels],
            shares.labels.copy(),
        )
        labels[rows] = np.random.default_rng(0).permutation(labels[rows])
        assert (labels != shares.labels).sum() > 40
        return dataclasses.replace(shares, labels=labels)

    patch.setattr(Shares, "deal", deal_then_shuffle)


def asked_in(result):
    return {key for each in requests(result).values() for key in each["images"]}


def test_the_pairs_cover_everything():
    assert [set(column) for column in zip(*PAIRS, strict=True)] == [set(STRATEGIES), set(QUERIES)]


@pytest.mark.parametrize(("strategy", "query"), PAIRS)
def test_seeded_resumable_and_blind_to_hidden_labels(strategy, query, monkeypatch):
    overrides = overrides_for(strategy, query)
    parts = parts_for(strategy)
    honest = tiny(*overrides, **parts)
    assert honest.labels == 40
    asked = asked_in(honest)
    shuffle_labels(monkeypatch, lambda key: key not in asked)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    append, stops = RunFolder.append_metrics, [(2, honest.metrics[-1]["round"]), (2, 1)]

    def stopping(folder, line):
        if stops and stops[-1] == (line["cycle"], line["round"]):
            stops.pop()
            raise KeyboardInterrupt
        append(folder, line)

    monkeypatch.setattr(RunFolder, "append_metrics", stopping)
    with pytest.raises(KeyboardInterrupt):
        tiny(*overrides, "run_dir=other", **parts)
    with pytest.raises(KeyboardInterrupt):
        frugalfed.resume("other", progress=False, **parts)
    assert frugalfed.resume("other", progress=False, **parts).model_sha256 == honest.model_sha256


@pytest.mark.system
def test_the_labels_that_were_requested_do_matter(monkeypatch):
    honest = tiny(*CBAFED)
    assert 0 < honest.metrics[-1]["pseudo_precision"] < 1
    shuffle_labels(monkeypatch, asked_in(honest).__contains__)
    assert tiny(*CBAFED).model_sha256 != honest.model_sha256


@pytest.mark.system
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_two_classes_with_a_site_that_has_no_labels_and_one_that_has_no_pool(strategy):
    labels = np.arange(150) % 2
    data = frugalfed.Dataset.from_arrays(
        noise(150) // 2 + np.uint8(labels * 120)[:, None, None, None], labels
    )
    setting = "cycles=1 partition=equal partition.labelled_sites=1 strategy.warmup_rounds=3"
    if strategy == "ridge":  # an encoder for these classes
        setting += " start_from=encoder"
        tiny(*overrides_for("fedavg", "random"), "cycles=1 run_dir=encoder", dataset=data)
    result = tiny(*overrides_for(strategy), setting, dataset=data, **parts_for(strategy))
    uses_unlabelled = strategy not in ("fedavg", "fedavg_plus", "fedprox")
    last = 2 if strategy == "tuned" else -1  # after its warm-up, it trains on the labels alone
    assert result.metrics[last]["sites"] == 1 + uses_unlabelled
    assert result.accuracy > 0.9


def test_fairfals_consensus_is_the_sites_mean_and_stays_frozen(monkeypatch):
    from frugalfed.client.query.fairfal import FairFAL

    surveys, seen = iter([0.2, 0.6]), []
    monkeypatch.setattr(FairFAL, "survey", lambda self, pool: next(surveys))
    monkeypatch.setattr(
        FairFAL,
        "__call__",
        lambda self, pool, budget, rng: seen.append(pool.consensus) or range(budget),
    )
    brief(*overrides_for("fedavg", "fairfal"), "cycles=3")
    assert seen == [pytest.approx(0.4)] * 4
