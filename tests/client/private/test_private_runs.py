"""Private simulations: what leaves, what it costs, and what is refused."""

import math
import os

import numpy as np
import pytest
from kit import configured, frozen_cnn, requests, tiny
from private_runs import PRIVATE, WHOLE, private, same_noise, stop_at
from torch import nn
from traffic import Traffic
from unruly_grid import changed

import frugalfed
from frugalfed.client.local_run import LocalRun
from frugalfed.client.private import budget, noise
from frugalfed.client.private.spending import Spending, file_of
from frugalfed.core.settings import PrivacySettings
from frugalfed.data.images import content_id
from frugalfed.nn.blueprint import SavedModel
from frugalfed.protocol.sums import Term
from frugalfed.rounds.noised import shortage

pytestmark = pytest.mark.usefixtures("encoder_first")


def test_medical_switches_to_what_is_permitted_and_keeps_what_was_given():
    def chosen(*overrides):
        settings = configured("experiment=medical model.pretrained=false", *overrides)
        return settings.strategy.name, settings.query.name, settings.cycles, settings.query.budget

    assert chosen() == ("ridge", "variance", 3, 20)
    assert chosen("privacy.epsilon=2") == ("private", "doubt", 3, 20)
    assert chosen("privacy.epsilon=2 cycles=1 query=none") == ("private", "none", 1, 20)


@pytest.mark.report
def test_it_learns_with_shared_noise_within_each_budget_and_says_what_is_outside(watched):
    setting = "partition.sites=3 dataset.train_images=900 query.budget=100 rounds=6"
    result = private(setting, "strategy.warmup_rounds=3")
    assert result.accuracy > 0.5
    assert (result.run_dir / "report.html").exists()
    assert 0.95 < max(watched["most"]) <= 1 + 1e-12
    # What a site acts on alone, the size of each request, has the whole noise.
    deviations, counts = np.unique(watched["deviations"], return_counts=True)
    assert deviations == pytest.approx([WHOLE / math.sqrt(2), WHOLE], abs=1e-3)
    assert counts[1] == 3 * 2
    guarantee = SavedModel.read(result.run_dir / "model.safetensors").description.guarantee
    assert (guarantee.epsilon, guarantee.delta) == (8, 1e-5)
    assert "the model that its run started from" in str(guarantee)
    assert not list(result.run_dir.rglob("spending.safetensors"))


def test_patients_with_no_label_spend_their_budget_on_a_student(monkeypatch, watched):
    traffic = Traffic(monkeypatch)
    setting = "partition.sites=1 dataset.train_images=1200 query.budget=120 cycles=1 rounds=12"
    result = private(setting, "strategy.warmup_rounds=3")
    objectives = [task.parse().objective for task, _ in traffic.of("train")]
    assert objectives[-7:] == ["private_guesses", *["private_student"] * 5, "private_confidence"]
    assert result.accuracy > 0.5
    assert max(watched["most"]) <= 1 + 1e-12


def test_the_seed_does_not_decide_the_noise_or_the_requests(monkeypatch):
    monkeypatch.setattr(noise, "os", os)
    first, second = private("cycles=1"), private("cycles=1")
    assert first.model_sha256 != second.model_sha256
    assert requests(first) != requests(second)


def test_all_that_leaves_or_goes_into_the_model_is_noised_or_constant(monkeypatch):
    """With every release forced to fixed values, nothing may tell two data sets apart."""

    def fixed(values, deviation):
        assert deviation == pytest.approx(WHOLE, abs=1e-3)  # two sites share no noise
        return 3 + np.arange(values.size).reshape(values.shape) % 7.0

    monkeypatch.setattr(budget, "noised", fixed)
    traffic, seen = Traffic(monkeypatch), []
    for images in (200, 50):
        traffic.clear()
        result = private(f"dataset.train_images={images} strategy.warmup_rounds=2")
        replies = [reply for _, reply in traffic if reply.kind != "needs"]  # of the encoder
        sent = [(r.header, [a.data for a in (r.arrays or {}).values()]) for r in replies]
        description = SavedModel.read(result.run_dir / "model.safetensors").description
        seen.append((sent, result.model_sha256, description.model_dump(exclude={"origin"})))
    assert seen[0] == seen[1]
    assert seen[0][2]["familiar"] is not None
    assert not (result.run_dir / "partition.json").exists()


def test_it_serves_fifty_classes_and_a_site_with_all_labels_beside_one_with_none():
    rng = np.random.default_rng(0)
    labels = np.arange(1500) % 50
    images = rng.integers(200, size=(50, 1, 8, 8))[labels] + rng.integers(20, size=(1500, 1, 8, 8))
    data = frugalfed.Dataset.from_arrays(images.astype(np.uint8), labels)
    sites = "partition=equal partition.labelled_sites=1 dataset.train_images=null"
    result = private(sites, "query=none cycles=1 rounds=6 strategy.warmup_rounds=3", dataset=data)
    assert result.accuracy > 5 / 50


def findings_of(count):
    """Each of three findings brightens a strip of the image. One is rare, and often unsure."""
    rng = np.random.default_rng(0)
    labels = (rng.random((count, 3)) < [0.4, 0.3, 0.08]) * 1
    strips = np.repeat(labels, [3, 3, 2], axis=1)[:, None, :, None]
    images = (120 * strips + rng.integers(100, size=(count, 1, 8, 8))).astype(np.uint8)
    labels[rng.random(count) < 0.2, 2] = -1
    return images, labels


class Pixels(nn.Sequential):
    """A frozen model whose features are the pixels."""

    def __init__(self, channels, size, classes):
        same = nn.Conv2d(channels, channels, 1, bias=False)
        super().__init__(same, nn.Flatten(), nn.Linear(channels * size**2, classes))

    @staticmethod
    def pretrained(file, *shape):
        return {name: 0 * each + 1 for name, each in Pixels(*shape).state_dict().items()}


def test_it_learns_findings_seeks_the_rare_one_and_knows_how_common_each_is(watched):
    images, labels = findings_of(2000)
    data = frugalfed.Dataset.from_arrays(images, labels, classes=("a", "b", "rare"))
    words = "dataset.train_images=null partition=equal query.budget=100 strategy.warmup_rounds=3"
    frozen = "model.frozen=true model.pretrained=true rounds=6"
    result = tiny(PRIVATE, words, frozen, dataset=data, model=Pixels)
    last = result.cycles[-1]
    assert last.auc > 0.95
    assert last.balanced_accuracy > 0.85
    assert 0.9 < max(watched["most"]) <= 1 + 1e-12
    label_of = {content_id(x.tobytes()): y for x, y in zip(images, labels, strict=True)}
    asked = [], []
    for (_, name), request in requests(result).items():
        asked[name == "request-2"].extend(label_of[key] for key in request["images"])
    first, second = map(np.array, asked)
    assert (second[:, 2] == 1).mean() > 2 * (first[:, 2] == 1).mean()
    known = np.ma.masked_less(np.vstack(asked), 0)
    prevalences = SavedModel.read(result.run_dir).description.decision.prevalences
    assert prevalences == pytest.approx(known.mean(axis=0).tolist(), abs=0.06)


def test_it_learns_a_class_that_only_the_difference_between_two_parts_shows():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    images = rng.integers(60, 190, size=(400, 8, 8))
    shifts = np.where(labels, 30, -30)[:, None, None]
    pairs = np.stack([images + shifts, images - shifts], axis=1).astype(np.uint8)
    data = frugalfed.Dataset.from_arrays([{"ed": a, "es": b} for a, b in pairs], labels)
    words = "dataset.train_images=null cycles=1 query.budget=100 strategy.warmup_rounds=3"
    frozen = "model.frozen=true model.pretrained=true rounds=6"
    assert tiny(PRIVATE, words, frozen, dataset=data, model=Pixels).accuracy > 0.9


def test_a_large_pool_is_sampled_by_a_secret_and_grows_with_each_cycle(monkeypatch, watched):
    seen = []
    inputs = LocalRun.inputs

    def noting(run, cases):
        seen.append(set(cases.ids))
        return inputs(run, cases)

    monkeypatch.setattr(LocalRun, "inputs", noting)
    for _ in range(2):  # with one seed
        private("partition.sites=1 dataset.train_images=1200 query.pool=150")
    first, _, second, again, *_ = seen  # each run trains, requests and trains
    assert [len(first), len(second)] == pytest.approx([150, 300], rel=0.25)
    assert len(first & second) > 0.95 * len(first)
    assert len(first & again) < 0.3 * len(first)
    assert max(watched["most"]) <= 1 + 1e-12


def test_in_a_simulation_a_group_is_one_patient(monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(300, 1, 8, 8), dtype=np.uint8)
    groups = np.arange(300) // 10
    data = frugalfed.Dataset.from_arrays(images, groups % 2, groups=groups)
    monkeypatch.setattr(budget, "noised", lambda values, _: values + 1e-6)
    result = private("cycles=1 dataset.train_images=null query.budget=99", dataset=data)
    assert result.labels == 24
    group_of = {content_id(x.tobytes()): g for x, g in zip(images, groups, strict=True)}
    asked = [group_of[key] for each in requests(result).values() for key in each["images"]]
    assert np.unique(asked, return_counts=True)[1].tolist() == [3] * 24


@pytest.mark.parametrize("secure", ["false", "true"])
def test_a_resumed_run_gives_the_same_model_and_draws_no_new_noise(secure, monkeypatch):
    same_noise(monkeypatch)
    unbroken = private(f"partition.sites=3 secure={secure}")
    same_noise(monkeypatch)
    stop_at(monkeypatch, (1, 1), (2, 3))
    with pytest.raises(KeyboardInterrupt):
        private(f"partition.sites=3 secure={secure} run_dir=run")
    with pytest.raises(KeyboardInterrupt):
        frugalfed.resume("run", progress=False)
    assert frugalfed.resume("run", progress=False).model_sha256 == unbroken.model_sha256


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("model.frozen=false", "needs a frozen encoder"),
        ("query=margin", "forbids query=margin"),
        ("query.budget=0.1", "cannot be a share"),
        ("dataset.keep_groups=false", "needs their groups"),
        ("privacy.epsilon=null", "needs a budget"),
        ("privacy.epsilon=0", "privacy.epsilon=0"),
        ("privacy.delta=0.5", "privacy.delta=0.5"),
    ],
)
def test_what_would_break_the_guarantee_is_refused_before_any_task(overrides, reason, monkeypatch):
    traffic = Traffic(monkeypatch)
    with pytest.raises(frugalfed.InputError, match=reason):
        private(overrides)
    assert not traffic


def test_another_strategy_is_refused():
    with pytest.raises(frugalfed.InputError, match="cannot cover what strategy=fedavg sends"):
        tiny(*frozen_cnn(), "strategy=fedavg query=random privacy.epsilon=8")


def test_a_site_keeps_the_guarantee_whatever_the_task_says(monkeypatch, watched):
    last_of, checked = {}, []

    def before(worker, task):
        if task.kind == "train":
            last_of[worker] = task
        if task.kind != "finish":
            return
        last = last_of[worker]
        run = last.parse().run
        first = next(reply for sent, reply in traffic if sent is last)

        def answer(**fields):
            return traffic.unwatched(worker, changed(last, **fields))

        def with_settings(**values):
            return run.model_copy(update={"settings": run.settings.model_copy(update=values)})

        assert dict(answer().arrays) == dict(first.arrays)
        everything = {"labelled": 1, "unlabelled": 1, "reserve": 1}
        for attempt in range(1, 6):  # each has new noise, and there is nothing left to show
            greedy = answer(attempt=attempt, options=everything)
            assert dict(greedy.arrays) != dict(first.arrays)
        spent = Spending.read(file_of(worker._open[1].outlet.replies.parent, 0)).spent
        assert 0.999 < spent.max() <= 1 + 1e-12
        more = PrivacySettings(epsilon=50, delta=1e-5)
        other = run.settings.strategy.model_copy(update={"name": "fedavg"})
        for reason, fields in [
            ("labelled=2", {"options": {"labelled": 2, "unlabelled": 0}}),
            ("no budget for", {"cycle": 0}),
            ("does not cover", {"objective": "supervised"}),
            ("wrong arrays", {"objective": "private_centre"}),
            ("wrong terms", {"terms": {"noised": Term(shape=(10, 64), high=0)}}),
            ("no models", {"models": 1}),
            ("have changed", {"run": with_settings(privacy=more)}),
            ("have changed", {"run": with_settings(cycles=2), "cycle": 2}),
            ("cannot cover", {"run": with_settings(strategy=other)}),
        ]:
            assert reason in answer(**fields).parse().reason
        traffic.unwatched(worker, task)
        assert "is lost" in answer(attempt=9).parse().reason  # a finished run has no new budget
        checked.append(worker)

    traffic = Traffic(monkeypatch, before)
    private("cycles=1")
    assert len(checked) == 2
    assert max(watched["most"]) <= 1 + 1e-12


def test_too_few_patients_are_named_with_what_to_do():
    def said(overrides, labelled, unlabelled):
        settings = configured("strategy=private privacy.epsilon=2 cycles=1", overrides)
        return shortage(settings, 3, 3, 2, labelled, unlabelled)  # three classes need 90

    assert said("query.budget=30", 0, 5000) is said("query=none", 90, 0) is None
    assert "query.budget=30, or accept privacy.epsilon=8" in said("query.budget=10", 0, 5000)
    assert "About 60 will have" in (few := said("query.budget=50", 10, 50))
    assert "add patients or sites, or accept privacy.epsilon=4, or merge" in few
