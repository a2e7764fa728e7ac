"""The runs, models, sweeps and federations that 0.1.0 stored. Its sites have their own file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import summary_of
from safetensors.numpy import load_file
from sites import answer_requests, cli, read_csv

import frugalfed
from frugalfed.core import formats
from frugalfed.deploy import certificates
from frugalfed.deploy.bundles import read_site_bundle
from frugalfed.protocol.weights import sha256_of

SMALL = ["device=cpu", "engine.workers=1", "dataset.size=8", "augment.padding=0", "train.epochs=2"]


def assert_ends_as_it_would_have(run, stored):
    head = load_file(f"{run}/model.safetensors")["head.weight"]
    np.testing.assert_allclose(head, stored[run], atol=1e-3)
    summary = summary_of(run)
    assert (summary["status"], len(summary["cycles"])) == ("finished", 2)
    rounds = [(line["cycle"], line["round"]) for line in frugalfed.resume(run).metrics]
    assert rounds == [(cycle, n + 1) for cycle in (1, 2) for n in range(len(rounds) // 2)]


@pytest.mark.parametrize("model", ["finished", "frozen.safetensors"])
def test_a_model_predicts_as_it_did(stored, model):
    cli("predict", model, "south-images", "--out", "now.csv")
    for now, then in zip(read_csv("now.csv"), stored[model], strict=True):
        assert (now["image"], now["label"]) == (then["image"], then["label"])
        assert [float(now[c]) for c in "abc"] == pytest.approx(
            [float(then[c]) for c in "abc"], abs=1e-4
        )


@pytest.mark.report
def test_a_finished_run_is_read_reported_scored_and_built_on(stored):
    before = Path("finished/summary.json").read_text()
    result = frugalfed.resume("finished")
    assert result.model_sha256 == sha256_of(load_file("finished/model.safetensors"))
    assert (result.labels, len(result.metrics)) == (25, 10)
    assert (
        "<td>north</td><td>8</td><td>7</td><td>7</td>" in Path("finished/report.html").read_text()
    )
    assert Path("finished/summary.json").read_text() == before
    (kept,) = Path("north/models").iterdir()
    of_the_run = cli("evaluate", "finished", "north", "--cycle", 1)
    assert cli("evaluate", kept, "north").startswith(of_the_run)
    cli(
        "simulate",
        "sites=[south]",
        *SMALL,
        "strategy=fedavg",
        "query=none",
        "cycles=1",
        "rounds=1",
        "start_from=finished",
    )


def test_a_run_that_waited_for_labels_goes_on(stored):
    assert "2 from north, 4 from south" in cli("resume", "waiting", status=3)
    assert sorted(answer_requests("north")) == sorted(stored["open"])
    answer_requests("south")
    cli("resume", "waiting")
    assert_ends_as_it_would_have("waiting", stored)


def test_a_run_that_waited_for_labels_can_end_with_its_first_cycle(stored):
    first = summary_of("waiting")["model_sha256"]
    cli("resume", "waiting", "--finish")
    assert sha256_of(load_file("waiting/model.safetensors")) == first


def test_a_run_stopped_in_mid_cycle_goes_on(stored):
    assert "no whole cycle's model" in cli("resume", "stopped", "--finish", status=2)
    cli("resume", "stopped")
    assert_ends_as_it_would_have("stopped", stored)


def test_a_sweep_finds_its_finished_job(stored):
    (job,) = Path("sweep").iterdir()
    sweep = "-m seed=1 strategy=fedavg query=random cycles=1 rounds=1 dataset.train_images=100"
    assert job.name in cli("simulate", *sweep.split(), *SMALL, "run_dir=sweep")
    assert list(Path("sweep").iterdir()) == [job]


def test_a_federation_keeps_its_members_and_takes_changes(stored):
    def sites():
        return json.loads(cli("status", "fed", "--json"))["sites"]

    # The archive holds no private key, so these stand in.
    certificates.make_authority(Path("other"))
    certificates.certify_server(Path("other"), Path("fed/server"), "fed.example.org")
    shutil.copy("other/ca.key", "fed/authority")
    certificates.make_site_key(Path("fed/sites/north/site.key"))
    assert sites() == {"north": "unknown", "south": "unknown", "west": "revoked"}
    cli("federation", "revoke", "fed", "south")
    cli("federation", "add", "fed", "east")
    assert sites() == {"east": "unknown", "north": "unknown", "south": "revoked", "west": "revoked"}
    assert read_site_bundle(Path("fed/sites/north")).address == "fed.example.org:9092"


def test_steps_run_in_order_from_the_stored_format():
    steps = {number: lambda old, n=number: {"by": [*old["by"], n]} for number in (3, 2)}
    found = [formats.migrated({"by": []}, written, steps, "it")["by"] for written in (1, 2, 3)]
    assert found == [[2, 3], [3], []]
    with pytest.raises(frugalfed.InputError, match="newer"):
        formats.migrated({}, 4, steps, "it")
