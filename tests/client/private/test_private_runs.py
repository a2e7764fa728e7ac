"""Private runs in simulations and pilots: what leaves, what is refused, and the budget."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from federations import NAMES, make_sites
from kit import configured, frozen_cnn, requests, rounds_done, summary_of, tiny
from sites import answer_requests, cli, edit_config
from traffic import Traffic

import frugalfed
from frugalfed.client.private import answers, mechanism
from frugalfed.core.settings import Method, PrivacySettings
from frugalfed.data.images import content_id
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.privacy import cost_of
from frugalfed.results.run_folder import RunFolder

PRIVATE = ["strategy=private", "query=random", "privacy.epsilon=8"]


@pytest.fixture(autouse=True)
def encoder_first():
    """Its training is a run too, which no test should watch."""
    frozen_cnn()


def private(*overrides, **parts):
    return tiny(*frozen_cnn(), *PRIVATE, *overrides, **parts)


def pilot(*overrides, status=0):
    start = ["simulate", f"sites=[{','.join(NAMES)}]", "device=cpu", "engine.workers=1"]
    small = [
        "dataset.size=8",
        "dataset.channels=1",
        "cycles=1",
        "rounds=2",
        "strategy.warmup_rounds=1",
    ]
    return cli(*start, *frozen_cnn(), *PRIVATE, *small, "query=none", *overrides, status=status)


def same_noise(patch):
    patch.setattr(mechanism, "os", type("System", (), {"urandom": np.random.default_rng(0).bytes}))


def stop_at(patch, *places):
    append, places = RunFolder.append_metrics, list(places)

    def stopping(folder, line):
        if places and places[0] == (line["cycle"], line["round"]):
            places.pop(0)
            raise KeyboardInterrupt
        append(folder, line)

    patch.setattr(RunFolder, "append_metrics", stopping)


def changed(packet, **fields):
    return Packet.of(packet.parse().model_copy(update=fields), packet.arrays)


def test_medical_switches_to_what_is_permitted_and_keeps_what_was_given():
    def chosen(*overrides):
        settings = configured("experiment=medical model.pretrained=false", *overrides)
        return settings.strategy.name, settings.query.name, settings.cycles, settings.query.budget

    assert chosen() == chosen("privacy.epsilon=null") == ("ridge", "variance", 3, 20)
    assert chosen("privacy.epsilon=2") == ("private", "random", 1, 60)
    assert chosen("privacy.epsilon=2 cycles=2 query=none") == ("private", "none", 2, 60)


@pytest.mark.report
def test_it_learns_the_same_model_with_and_without_secure_sums(monkeypatch):
    setting = "partition.sites=3 dataset.train_images=900 query.budget=200 cycles=1 rounds=6"
    results = []
    for secure in ("false", "true"):
        same_noise(monkeypatch)
        results.append(private(setting, f"strategy.warmup_rounds=3 secure={secure}"))
    assert results[0].model_sha256 == results[1].model_sha256
    assert results[0].accuracy > 0.5
    assert (results[0].run_dir / "report.html").exists()


def test_the_seed_does_not_decide_the_noise_or_the_requests():
    first, second = private("cycles=1"), private("cycles=1")
    assert first.model_sha256 != second.model_sha256
    assert requests(first) != requests(second)


def test_all_that_leaves_is_noised_or_constant_and_costs_no_more_than_epsilon(monkeypatch):
    """With every release forced to one value, nothing in a reply may tell two data sets apart."""
    shares, deviations, clipped_sum = [], set(), answers.clipped_sum
    monkeypatch.setattr(answers, "clipped_sum", lambda r, s: shares.append(s) or clipped_sum(r, s))
    monkeypatch.setattr(answers, "noised", lambda v, d: deviations.add(d) or np.full(v.shape, 3.0))
    traffic, sent = Traffic(monkeypatch), []
    for images in (200, 50):
        traffic.clear()
        shares.clear()
        result = private(f"dataset.train_images={images}")
        replies = [reply for _, reply in traffic if reply.kind != "needs"]  # of the encoder
        sent.append([(r.header, [a.data for a in (r.arrays or {}).values()]) for r in replies])
    assert sent[0] == sent[1]
    assert not (result.run_dir / "partition.json").exists()
    (deviation,) = deviations
    of_one_site = sum(share.labelled for share in shares) / 2
    assert of_one_site / deviation**2 == pytest.approx(cost_of(8, 1e-5))
    assert sum(share.unlabelled for share in shares) / 2 <= of_one_site + 1e-9


def test_in_a_simulation_a_group_is_one_patient(monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(300, 1, 8, 8), dtype=np.uint8)
    groups = np.arange(300) // 10
    data = frugalfed.Dataset.from_arrays(images, groups % 2, groups=groups)
    monkeypatch.setattr(answers, "noised", lambda values, _: values + 1e-6)
    result = private("cycles=1 dataset.train_images=null query.budget=99", dataset=data)
    assert result.labels == 24
    group_of = {content_id(x.tobytes()): g for x, g in zip(images, groups, strict=True)}
    asked = [group_of[key] for each in requests(result).values() for key in each["images"]]
    assert np.unique(asked, return_counts=True)[1].tolist() == [2] * 24


@pytest.mark.parametrize("secure", ["false", "true"])
def test_a_resumed_run_gives_the_same_model_and_draws_no_new_noise(secure, monkeypatch):
    same_noise(monkeypatch)
    unbroken = private(f"partition.sites=3 secure={secure}")
    same_noise(monkeypatch)
    stop_at(monkeypatch, (1, 2), (2, 3))
    with pytest.raises(KeyboardInterrupt):
        private(f"partition.sites=3 secure={secure} run_dir=run")
    with pytest.raises(KeyboardInterrupt):
        frugalfed.resume("run", progress=False)
    assert frugalfed.resume("run", progress=False).model_sha256 == unbroken.model_sha256


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("model.frozen=false", "needs a frozen encoder"),
        ("strategy=fedavg", "cannot cover what strategy=fedavg sends"),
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


def test_a_site_keeps_the_guarantee_whatever_the_task_says(monkeypatch):
    checked = []

    def before(worker, task):
        if task.kind != "finish":
            return
        last, reply = next(pair for pair in traffic.of("train")[::-1] if pair[0] is seen[worker])
        run = last.parse().run

        def refusal(**fields):
            return traffic.unwatched(worker, changed(last, **fields)).parse().reason

        def with_settings(**values):
            return run.model_copy(update={"settings": run.settings.model_copy(update=values)})

        assert dict(traffic.unwatched(worker, last).arrays) == dict(reply.arrays)
        assert "another task for this round" in refusal(options={"labelled": 0, "unlabelled": 0})
        assert "more than its privacy.epsilon" in refusal(round=9)
        assert "labelled=-1" in refusal(round=9, options={"labelled": -1, "unlabelled": 0})
        assert "no budget for" in refusal(cycle=0)
        assert "does not cover" in refusal(objective="supervised")
        assert "wrong arrays" in refusal(objective="private_centre")
        assert "no models" in refusal(models=1)
        assert "have changed" in refusal(run=with_settings(privacy=PrivacySettings(epsilon=50)))
        assert "have changed" in refusal(run=with_settings(cycles=2), cycle=2)
        assert "cannot cover" in refusal(run=with_settings(strategy=Method(name="fedavg")))
        scoring = Packet.of(messages.Evaluate(run=run, cycle=1, terms={}), last.arrays)
        assert "no scores" in traffic.unwatched(worker, scoring).parse().reason
        checked.append(worker)

    def noting(worker, task):
        before(worker, task)
        if task.kind == "train":
            seen[worker] = task

    seen, traffic = {}, Traffic(monkeypatch, noting)
    private("cycles=1")
    assert len(checked) == 2


@pytest.mark.report
def test_a_pilot_asks_people_and_tells_only_when_they_have_finished():
    make_sites()
    Path("north-images/broken.png").write_text("no image")
    edit_config("approval: false", "approval: true", "north")
    asking = ["query=random", "query.budget=40", "privacy.epsilon=50", "secure=true"]
    assert "names problems" not in pilot(*asking, "run_dir=pilot", status=3)
    shown = cli("site", "approve", "north")
    assert "private at epsilon 50 and delta 1e-05" in shown
    cli("site", "approve", "north", shown.split()[-1])
    assert "40 from east, 40 from north" in cli("resume", "pilot", status=3)
    for name in NAMES:
        answer_requests(name)
    cli("resume", "pilot")
    assert summary_of("pilot")["cycles"][0]["evaluation"]["images"] == 0
    assert Path("pilot/report.html").exists()
    audit = cli("site", "audit", "north")
    assert "A sum over its patients, with noise (3 times, masked)" in audit
    assert "spent epsilon 50.00, at delta 1e-05. The policy sets no budget." in audit


def test_a_sites_budget_holds_over_all_runs_and_outlasts_an_erasure():
    make_sites(labelled=True)
    edit_config("epsilon: null", "epsilon: 3", "north")
    plain = pilot("privacy.epsilon=null", "strategy=fedavg", status=2)
    assert "north: Its policy.epsilon allows only private runs" in plain
    assert "would bring that to 8.00" in pilot(status=2)
    assert "One more run may have epsilon 3." in cli("site", "approve", "north")
    pilot("privacy.epsilon=2")
    cli("site", "forget", "north", "--group", "mrn-14")
    assert "2.00 of this site's 3, at delta 1e-05. One more run may have epsilon 2.0" in cli(
        "site", "audit", "north"
    )
    assert "policy.epsilon allows 3 over all runs" in pilot("privacy.epsilon=2.1", status=2)
    pilot("privacy.epsilon=2")
    spent = json.loads(cli("site", "audit", "north", "--json"))["privacy"]["spent"]
    assert cost_of(spent, 1e-5) == pytest.approx(2 * cost_of(2, 1e-5))
    assert 2 * math.sqrt(2) < spent < 3
    Path("north/secure/privacy.json").write_text("{")
    assert "privacy.json, is damaged" in pilot("privacy.epsilon=0.01", status=2)


@pytest.mark.parametrize("secure", ["false", "true"])
def test_a_reply_that_an_erasure_deleted_is_never_computed_again(secure, monkeypatch):
    make_sites(labelled=True)
    stop_at(monkeypatch, (1, 2))
    pilot("run_dir=pilot", f"secure={secure}", status=1)
    assert rounds_done("pilot") == 1
    cli("site", "forget", "north", "--group", "mrn-14")
    assert "north: Its saved reply is gone" in cli("resume", "pilot", status=2)


def test_an_erasure_between_two_rounds_ends_the_cycle(monkeypatch):
    make_sites(labelled=True)

    def before(worker, task):
        if task.kind == "train" and task.parse().round == 2 and worker._run.site.name == "north":
            cli("site", "forget", "north", "--group", "mrn-14")

    Traffic(monkeypatch, before)
    assert "changed in the middle of a private cycle" in pilot(status=2)


def test_a_sites_own_limits_that_would_show_a_patient_are_refused():
    make_sites(labelled=True)
    edit_config("policy:", "max_requests: 10\npolicy:", "north")
    assert "north: Its max_requests would" in pilot("query=random", status=2)
    edit_config("min_labels: 0", "min_labels: 2", "north")
    assert "north: Its policy.min_labels would" in pilot(status=2)
