"""Secure sums in simulations and pilots, and the traps of docs/privacy.md."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from federations import NAMES, RUN, make_sites
from kit import TINY, config_names, configured, frozen_vit, method_for, summary_of, tiny
from safetensors.numpy import load_file
from sites import cli
from traffic import Traffic

import frugalfed
from frugalfed.client import summing
from frugalfed.core.registry import STRATEGIES
from frugalfed.protocol import bookkeeping, messages
from frugalfed.protocol.messages import Packet
from frugalfed.results.run_folder import RunFolder

pytestmark = pytest.mark.system

SECURE = ["secure=true", "partition.sites=3", "query=random"]
# `private` draws new noise in each run: tests/client/private runs it under secure sums.
LINEAR = [name for name in config_names("strategy") if name not in ("rscfed", "private")]
PILOT = ["simulate", f"sites=[{','.join(NAMES)}]", *RUN, "query=none", "cycles=1", "rounds=3"]
PILOT += ["engine.workers=1", "secure=true"]


def overrides_for(name):
    known = configured(f"strategy={name}").strategy.options
    eager = [f"strategy.{key}={v}" for key, v in (("tau", 0), ("threshold", 0.1)) if key in known]
    rounds = ["rounds=11"] * (name == "frugal") + ["strategy.warmup_rounds=2"] * (name == "fedirm")
    return [
        f"strategy={name}",
        "cycles=1",
        "dataset.train_images=120",
        "train.epochs=1",
        *eager,
        *rounds,
    ]


@pytest.fixture
def secrets(monkeypatch):
    """Each array that a site computes for a sum, before it is masked."""
    found, declared = [], summing.declared

    def noting(*given):
        found.append(arrays := declared(*given))
        return arrays

    monkeypatch.setattr(summing, "declared", noting)
    return found


def assert_hidden(secrets, traffic, run):
    stored = [p for p in Path(run).rglob("*") if p.is_file() and "sites" not in p.parts]
    assert {"summary.json", "metrics.jsonl", "server.safetensors"} <= {p.name for p in stored}
    packets = [packet for pair in traffic for packet in pair]
    texts = [p.header.encode() for p in packets] + [p.read_bytes() for p in stored]
    seen = b"".join([*texts, *(a.data for p in packets for a in (p.arrays or {}).values())])
    compact = b"".join(b"".join(texts).split())
    searched = 0
    for name, array in (item for arrays in secrets for item in arrays.items()):
        values = array.ravel()
        if len(set(values.tolist())) > 2 and name != "pseudo_counts":  # else it is found by chance
            start = np.flatnonzero(values)[0] * (len(values) > 200)
            assert values[start : start + 64].tobytes() not in seen, name
            if array.size < 200:
                assert json.dumps(array.tolist(), separators=",:").encode() not in compact, name
            searched += 1
    assert searched >= 9
    replies = [reply.parse() for _, reply in traffic]
    assert {reply.kind for reply in replies} <= {
        "introduction",
        "requested",
        "sizes",
        "summed",
        "needs",
        "done",
    }


@pytest.mark.parametrize("name", LINEAR)
def test_the_server_learns_the_plain_model_and_no_sites_values(name, secrets, monkeypatch):
    overrides = [*SECURE, *overrides_for(name)]
    if name == "ridge":
        overrides += ["model.frozen=true", f"start_from={tiny('strategy=fedavg cycles=1').run_dir}"]
        secrets.clear()
    if name == "tuned":
        overrides += [*frozen_vit(), "model.adapter=4", "strategy.warmup_rounds=2"]
    traffic = Traffic(monkeypatch)
    result = tiny(*overrides)
    assert_hidden(secrets, traffic, result.run_dir)
    assert list(result.cycles[0].label_counts) == ["all sites"]
    tasks = [task.parse() for task, _ in traffic.of("train")]
    if name not in ("ridge", "tuned"):  # whose head is frozen; a deployed test has it
        fresh = method_for(*TINY, *overrides, classes=10)
        for task in tasks:
            unranged = {
                key: term.model_copy(update={"low": None, "high": None})
                if term.change_times
                else term
                for key, term in task.terms.items()
            }
            assert unranged == fresh.terms(task.round) | bookkeeping.TERMS
    used = {task.objective for task in tasks}
    assert used == set(vars(STRATEGIES.find(name))["objectives"]) - {"finding_moments"}

    secrets.clear()
    traffic.clear()
    plain = tiny(*overrides, "secure=false")
    with pytest.raises(AssertionError, match="label_counts"):
        assert_hidden(secrets, traffic, plain.run_dir)
    ours, theirs = (
        load_file(run.run_dir / "model.safetensors")["head.weight"] for run in (result, plain)
    )
    # frugal scales each step to one size, and with it the rounding.
    np.testing.assert_allclose(ours, theirs, atol=0.03 if name == "frugal" else 1e-3)
    assert [line["sites"] for line in result.metrics] == [line["sites"] for line in plain.metrics]


@pytest.mark.report
def test_a_pilot_hides_tallies_and_reports_their_total(secrets, monkeypatch):
    make_sites(labelled=True)
    for name in NAMES:
        config = Path(name, "site.yaml")
        config.write_text(config.read_text().replace("min_images: 5", "min_images: 1"))
    traffic = Traffic(monkeypatch)
    cli(*PILOT, "run_dir=pilot")
    assert sum("confusion" in arrays for arrays in secrets) == 3
    assert_hidden(secrets, traffic, "pilot")
    cli(*PILOT, "secure=false", "run_dir=plain")
    ours, plain = (summary_of(run)["cycles"][0] for run in ("pilot", "plain"))
    assert (ours["per_site"], ours["evaluated_on"]) == ({}, list(NAMES))
    assert ours["evaluation"]["confusion"] == plain["evaluation"]["confusion"]
    assert "all sites" in Path("pilot/report.html").read_text()


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("partition.sites=2", "3 or more sites, and this run has 2"),
        ("quorum=2", "waits for all 3 sites"),
        ("site_fraction=0.5", "every site in every round"),
        ("strategy=rscfed", "needs each site's own model"),
        ("query=fairfal", "a number from each site"),
        ("query=none cycles=1 partition.labelled_sites=2", "labels at 3 or more sites, and 2 have"),
    ],
)
def test_what_would_show_a_site_is_refused_before_round_1(overrides, reason, monkeypatch):
    traffic = Traffic(monkeypatch)
    with pytest.raises(frugalfed.InputError, match=reason):
        tiny(*SECURE, overrides)
    assert not traffic.of("train")


def test_an_idle_site_sends_masked_zeros(secrets, monkeypatch):
    traffic = Traffic(monkeypatch)
    setting = "strategy=fedavg query=none cycles=1 partition.sites=4 partition.labelled_sites=3"
    assert {line["sites"] for line in tiny(*SECURE, setting).metrics} == {3}
    replies = [reply.arrays["sums"].data for _, reply in traffic.of("train")]
    assert len(set(replies)) == 4 * 3
    assert max(data.count(0) / len(data) for data in replies) < 0.01


def changed(packet, **fields):
    return Packet.of(packet.parse().model_copy(update=fields), packet.arrays)


def test_a_retry_gets_the_same_bytes_and_a_changed_or_older_task_is_refused(monkeypatch):
    asked, checked = {}, []

    def before(worker, task):
        past = asked.setdefault(worker, [])
        if task.kind == "finish":
            older, (last, reply) = past[-2], next(pair for pair in traffic if pair[0] is past[-1])

            def answer(packet):
                return traffic.unwatched(worker, packet)

            again = answer(changed(last, checkpointed=1))
            assert (again.header, dict(again.arrays)) == (reply.header, dict(reply.arrays))
            for other in (
                changed(last, epochs=9),
                changed(last, accepted=None),
                Packet(last.header, older.arrays),
            ):
                assert "another task for this step" in answer(other).parse().reason
            assert "never goes back" in answer(older).parse().reason
            run = last.parse().run
            two = run.model_copy(update={"roster": run.roster[:2], "id": "b" * 32})
            assert "3 or more sites" in answer(changed(last, run=two)).parse().reason
            assert "own model" in answer(changed(last, step=9, models=1)).parse().reason
            answer(task)
            assert answer(last).parse() == messages.Needs(what="roster")  # its key is gone
            checked.append(worker)
        elif task.kind == "train":
            past.append(task)

    traffic = Traffic(monkeypatch, before)
    tiny(*SECURE, "strategy=fedavg cycles=1")
    assert len(checked) == 3


def test_a_site_that_is_singled_out_spoils_the_sum(monkeypatch):
    def before(worker, task):
        if task.kind == "train" and worker._open[0].site.name == "site1":
            return changed(task, lr_scale=0.0)
        return None

    Traffic(monkeypatch, before)
    with pytest.raises(frugalfed.FrugalfedError, match="masks did not cancel"):
        tiny(*SECURE)


def test_a_failure_that_depends_on_one_sites_data_leaves_only_as_a_count(monkeypatch):
    declared = summing.declared

    def failing_at_site1(task, offered, *header):
        if task.kind == "train" and len(traffic.of("train")) == 1:
            offered = {**offered, "all.weight": -1}
        return declared(task, offered, *header)

    monkeypatch.setattr(summing, "declared", failing_at_site1)
    traffic = Traffic(monkeypatch)
    with pytest.raises(frugalfed.InputError, match="At 1 of the 3 sites"):
        tiny(*SECURE, "run_dir=run")
    assert not RunFolder(Path("run")).metrics()
    assert len({reply.header for _, reply in traffic.of("train")}) == 1


def stop_once(patch, place):
    append, places = RunFolder.append_metrics, [place]

    def stopping(folder, line):
        if places and places[0] == (line["cycle"], line["round"]):
            places.clear()
            raise KeyboardInterrupt
        append(folder, line)

    patch.setattr(RunFolder, "append_metrics", stopping)


@pytest.mark.parametrize(
    ("place", "erased"), [((1, 3), True), ((2, 1), False), ((2, 1), True), ((2, 3), False)]
)
def test_a_resumed_run_gives_the_same_model_also_without_its_replies(place, erased, monkeypatch):
    unbroken = tiny(*SECURE, "restart=false train.epochs=1 train.batch_size=32")
    stop_once(monkeypatch, place)
    with pytest.raises(KeyboardInterrupt):
        tiny(*SECURE, "restart=false train.epochs=1 train.batch_size=32", "run_dir=run")
    if erased:
        shutil.rmtree("run/checkpoint/sites/site1/replies")
    resumed = frugalfed.resume("run", progress=False)
    assert (resumed.model_sha256, len(resumed.metrics)) == (unbroken.model_sha256, 6)
    assert RunFolder(Path("run")).attempt() == erased


def test_forgetting_a_patient_starts_the_cycle_again_under_new_masks(monkeypatch):
    make_sites(labelled=True)
    traffic = Traffic(monkeypatch)
    stop_once(monkeypatch, (1, 3))
    cli(*PILOT, "run_dir=pilot", status=1)
    before = {reply.arrays["sums"].data for _, reply in traffic if reply.arrays}
    cli("site", "forget", "north", "--group", "mrn-14")
    traffic.clear()
    assert "north has erased images" in cli("resume", "pilot")
    assert [(t.parse().attempt, t.parse().round) for t, _ in traffic.of("train")[::3]] == [
        (1, n) for n in (1, 2, 3, 4)
    ]
    assert not before & {reply.arrays["sums"].data for _, reply in traffic.of("train")}
    cli(*PILOT, "run_dir=without")
    assert summary_of("pilot")["model_sha256"] == summary_of("without")["model_sha256"]


def test_a_site_that_is_copied_goes_on_and_so_does_one_that_has_lost_its_key(monkeypatch):
    make_sites(labelled=True)
    cli(*PILOT, "run_dir=unbroken")
    stop_once(monkeypatch, (1, 2))
    cli(*PILOT, "run_dir=pilot", status=1)
    shutil.copytree("north", "backup")
    shutil.rmtree("north")
    Path("backup").rename("north")
    stop_once(monkeypatch, (1, 3))
    cli("resume", "pilot", status=1)
    assert RunFolder(Path("pilot")).attempt() == 0
    shutil.rmtree("west/secure/runs")
    cli("resume", "pilot")
    assert RunFolder(Path("pilot")).attempt() == 1
    assert summary_of("pilot")["model_sha256"] == summary_of("unbroken")["model_sha256"]
