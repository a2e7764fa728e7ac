"""What 0.2.0 stored opens whole. `make_0_2_0.py` says what that is."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from kit import summary_of
from releases import unpack
from safetensors.numpy import load_file
from sites import answer_requests, check, cli, held_out, labels, read_csv

import frugalfed
from frugalfed.deploy import certificates

SITES = {
    "plain": ["north", "south"],
    "secure": ["east", "west", "centre"],
    "private": ["hill", "lake"],
    "recommended": ["bay"],
}
STOPPED = "cbafed fed_consist fedavg_plus fedirm frugal private ridge rscfed secure"
SMALL = "device=cpu engine.workers=1 dataset.size=8 augment.padding=0 train.epochs=2"


def stored(*folders):
    return unpack("0.2.0", only=folders)


def assert_ends_as_it_would_have(run, expected):
    summary = summary_of(run)
    assert (summary["status"], len(summary["cycles"])) == ("finished", 2)
    if "private" not in run:  # whose noise never repeats
        head = load_file(f"{run}/model.safetensors")["head.weight"]
        np.testing.assert_allclose(head, expected["heads"][run], atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        "finished/plain",
        "finished/secure",
        "finished/private",
        "calibrated.safetensors",
        "screening.safetensors",
    ],
)
def test_a_model_predicts_as_it_did(model):
    expected = stored(model, "new-images")["predictions"][model]
    cli("predict", model, "new-images", "--out", "now.csv")
    for now, then in zip(read_csv("now.csv"), expected, strict=True):
        assert (now["image"], now["label"]) == (then["image"], then["label"])
        probabilities = [float(then[name]) for name in "abc"]
        assert [float(now[name]) for name in "abc"] == pytest.approx(probabilities, abs=1e-3)


@pytest.mark.report
@pytest.mark.parametrize("kind", ["plain", "secure", "private"])
def test_a_finished_run_is_read_and_reported(kind):
    run = f"finished/{kind}"
    stored(run, *SITES[kind])
    before = summary_of(run)
    result = frugalfed.resume(run, progress=False)
    assert (result.model_sha256, result.labels) == (before["model_sha256"], before["labels"])
    assert "medical" in Path(run, "report.html").read_text()


@pytest.mark.system
@pytest.mark.parametrize("kind", SITES)
def test_a_run_that_waited_for_labels_goes_on(kind):
    run = f"waiting/{kind}"
    expected = stored(run, "encoder", *SITES[kind])
    cli("resume", run, status=3)
    for site in SITES[kind]:
        assert sorted(answer_requests(site)) == sorted(expected["open"][site])
    cli("resume", run)
    assert_ends_as_it_would_have(run, expected)


@pytest.mark.system
@pytest.mark.parametrize("name", STOPPED.split())
def test_a_run_stopped_in_mid_cycle_goes_on(name):
    run = f"stopped/{name}"
    expected = stored(run, "encoder")
    frugalfed.resume(run, progress=False)
    assert_ends_as_it_would_have(run, expected)


@pytest.mark.parametrize("site", ["north", "south", "east", "hill", "spent"])
def test_a_site_keeps_its_labels_its_hold_out_and_its_audit(site):
    expected = stored(site)["sites"][site]
    with closing(sqlite3.connect(f"{site}/labels.sqlite")) as db:
        held = {
            path for (path,) in db.execute("SELECT last_path FROM images WHERE role != 'train'")
        }
    assert held <= held_out(site)
    assert held
    found = labels(site)
    found.pop("a0-copy.png", None)  # which came after the site's last scan
    by_majority = {"a24.png": "a"} if site == "spent" else {}  # where the latest answer had won
    assert found == expected["labels"] | by_majority
    counts = ["images", "labelled", "requested"]
    now = check(site)
    assert [now[key] for key in counts] == [expected["check"][key] for key in counts]
    cli("site", "audit", site, "--seal", expected["seal"])


def test_a_site_keeps_its_approvals_and_its_annotators():
    stored("north")
    assert "officer approved it" in cli("site", "audit", "north")
    assert cli("site", "invite", "north") == "second\n"


def test_a_spent_budget_stays_spent():
    stored("spent", "encoder")
    assert "Nothing is left" in cli("site", "audit", "spent")
    settings = "experiment=medical model.pretrained=encoder query=none cycles=1 privacy.epsilon=1"
    refused = cli("simulate", "sites=[spent]", *settings.split(), *SMALL.split(), status=2)
    assert "policy.epsilon" in refused


def test_a_sweep_finds_its_finished_job():
    stored("sweep")
    (job,) = Path("sweep").iterdir()
    sweep = "-m seed=1 strategy=fedavg query=random cycles=1 rounds=1 dataset.train_images=100"
    assert job.name in cli("simulate", *sweep.split(), *SMALL.split(), "run_dir=sweep")
    assert list(Path("sweep").iterdir()) == [job]


def test_a_federation_keeps_its_members_and_takes_changes():
    stored("fed")
    # The archive holds no key of TLS, so these stand in.
    certificates.make_authority(Path("other"))
    certificates.certify_server(Path("other"), Path("fed/server"), "fed.example.org")
    for name in ("ca.key", "ca.crt"):
        shutil.copy(Path("other", name), "fed/authority")
    cli("federation", "upgrade", "fed")
    cli("federation", "revoke", "fed", "west")
    cli("federation", "add", "fed", "north")
    sites = json.loads(cli("status", "fed", "--json"))["sites"]
    assert {name for name in sites if sites[name] == "revoked"} == {"gone", "west"}
    assert set(sites) == {"centre", "east", "gone", "north", "west"}
