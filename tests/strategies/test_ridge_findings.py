"""`ridge` on findings and on weak labels, with the sites' objectives and no federation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from kit import configured
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from torch import nn

from frugalfed.client.interface import UNLABELLED, SiteInputs, WeakLabels
from frugalfed.client.query.pool import Pool
from frugalfed.client.query.variance import Variance
from frugalfed.client.training.local_round import LocalRound, SiteData
from frugalfed.core.registry import OBJECTIVES
from frugalfed.data.cases import Form
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.device import CPU
from frugalfed.nn.encoder import Encoder, Head
from frugalfed.nn.network import Network
from frugalfed.protocol import sums
from frugalfed.protocol.census import Census
from frugalfed.protocol.messages import Sizes
from frugalfed.strategies.method import Setup
from frugalfed.strategies.ridge import Ridge
from frugalfed.targets.labels import class_counts, only_where

WIDTH = 60
SHARES = np.array([0.4, 0.15, 0.04])
MARKS = np.random.default_rng(0).normal(size=(3, WIDTH)) * 0.4


def with_findings(count, seed):
    rng = np.random.default_rng(seed)
    labels = (rng.random((count, 3)) < SHARES).astype(np.int64)
    return (labels @ MARKS + rng.normal(size=(count, WIDTH)) + 5).astype(np.float32), labels


def of_classes(count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count)
    return (0.6 * MARKS[labels] + rng.normal(size=(count, WIDTH))).astype(np.float32), labels


class Fitted:
    """A head from one site, whose first cases have a reader's label."""

    def __init__(self, features, labels, known, weak=None, overrides=""):
        self.settings = configured(f"strategy=ridge model.frozen=true rounds=4 {overrides}")
        rows = np.arange(len(labels))
        shown = only_where(np.isin(rows, known if np.ndim(known) else rows[:known]), labels)
        inputs = SiteInputs(ids=[], labels=shown, weak=weak, values=features, rows=rows)
        self.data = data = SiteData.on(CPU, inputs)
        blueprint = Blueprint.of(self.settings, tuple("abc"), Form(findings=labels.ndim == 2))
        self.head = Head(Encoder(Network(blueprint, factory=lambda *_: nn.Linear(WIDTH, 3))))
        pool = len(data.unlabelled)
        own = Sizes(labelled=len(data.labels), unlabelled=pool, held_out=0, weak=pool * bool(weak))
        census = Census({"site": own}, class_counts(shown, 3), np.zeros(1))
        weights, state = self.head.weights(), {}
        local = LocalRound(self.head, weights, data, self.settings, 1, 1, None, {})
        for round_ in range(1, self.settings.rounds + 1):
            method = Ridge(Setup(self.settings, self.head))  # as if resumed before every round
            method.load_state(state)
            plan = method.plan(round_, census)
            assert plan.terms == Ridge(Setup(self.settings, self.head)).terms_with(
                round_, plan.options
            )
            objective = OBJECTIVES.build(plan.objective, plan.options)
            arrays = objective(replace(local, received=weights, given=plan.given)).arrays
            weights, _ = method.update(round_, weights, sums.declared(plan.terms, arrays))
            state = method.state()
        self.head.load(weights)
        self.decision = method.description(census).decision

    def logits(self, features):
        return self.head.module(torch.from_numpy(features)).detach().numpy()

    def request(self, budget):
        pool = Pool(self.data, self.head, self.settings)
        return Variance()(pool, budget, np.random.default_rng(0))


def test_each_finding_is_cut_where_it_is_found_as_often_as_it_is_cleared():
    features, labels = with_findings(4000, seed=2)
    logits = Fitted(*with_findings(900, seed=1), 500).logits(features)
    assert min(roc_auc_score(labels, logits, average=None)) > 0.93
    for found, present in zip(logits.T >= 0, labels.T == 1, strict=True):
        assert found[present].mean() == pytest.approx(1 - found[~present].mean(), abs=0.12)


def test_probabilities_follow_the_pool_though_the_labels_are_rich_in_a_rare_finding():
    features, labels = with_findings(3000, seed=1)
    known = np.union1d(np.arange(200), np.flatnonzero(labels[:, 2])[:60])
    fitted = Fitted(features, labels, known)
    assert labels[known, 2].mean() > 0.2
    shown = expit(fitted.logits(features) + fitted.decision.calibration.offsets)
    assert shown.mean(axis=0) == pytest.approx(labels.mean(axis=0), abs=0.03)


def test_a_finding_that_a_reader_cannot_tell_counts_neither_way():
    features, labels = with_findings(400, seed=1)
    unsure, absent = labels.copy(), labels.copy()
    unsure[300:, 0] = UNLABELLED
    absent[300:, 0] = 0
    new = with_findings(500, seed=2)[0]
    without, *others = (
        Fitted(features, each, known).logits(new)[:, 0]
        for each, known in ((labels, 300), (unsure, 400), (absent, 400))
    )
    if_unsure, if_absent = (np.abs(each - without).mean() for each in others)
    assert 4 * if_unsure < if_absent


def test_a_finding_that_no_label_has_is_never_answered():
    features, labels = with_findings(200, seed=1)
    labels[:, 2] = 0
    assert Fitted(features, labels, 100).logits(features)[:, 2].max() < -5


def test_the_query_seeks_out_a_rare_finding():
    features, labels = with_findings(1200, seed=1)
    picks = Fitted(features, labels, 200).request(50)
    assert labels[200:][picks, 2].mean() > 3 * SHARES[2]


def noisy(labels, confidence=1.0):
    rng = np.random.default_rng(5)
    wrong = rng.random(labels.shape) < 0.25
    others = 1 - labels if labels.ndim == 2 else (labels + rng.integers(1, 3, len(labels))) % 3
    return WeakLabels(np.where(wrong, others, labels), np.full(len(labels), confidence))


def accuracy(fitted):
    features, labels = of_classes(3000, seed=2)
    return np.mean(fitted.logits(features).argmax(axis=1) == labels)


def test_weak_labels_and_experts_together_beat_either_and_no_confidence_adds_nothing():
    features, labels = of_classes(400, seed=1)
    both = accuracy(Fitted(features, labels, 120, noisy(labels)))
    experts = accuracy(Fitted(features, labels, 120))
    assert both > max(experts, accuracy(Fitted(features, labels, 0, noisy(labels)))) + 0.01
    unsure = Fitted(features, labels, 120, noisy(labels, confidence=0))
    assert accuracy(unsure) < both - 0.01


def test_a_class_that_only_weak_labels_have_is_learnt():
    features, labels = of_classes(600, seed=1)
    fitted = Fitted(features, labels, np.flatnonzero(labels != 2)[:60], noisy(labels))
    assert np.mean(fitted.logits(features[labels == 2]).argmax(axis=1) == 2) > 0.6


def test_weak_findings_help_a_few_labels():
    features, labels = with_findings(1500, seed=1)
    new, truth = with_findings(2000, seed=2)
    areas = [
        roc_auc_score(truth, Fitted(features, labels, 30, weak).logits(new))
        for weak in (None, noisy(labels))
    ]
    assert areas[1] > areas[0] + 0.03


def test_the_query_seeks_out_wrong_weak_labels():
    features, labels = of_classes(1000, seed=1)
    weak = noisy(labels)
    picks = Fitted(features, labels, 100, weak).request(50)
    assert (weak.labels != labels)[100:][picks].mean() > 0.4
