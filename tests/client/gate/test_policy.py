"""A site's policy, approvals and audit, in pilots."""

import json
import re
from pathlib import Path

import pytest
from federations import RUN, make_sites
from kit import summary_of
from sites import cli
from traffic import Traffic

from frugalfed.client.gate.policy import COMMENTS, Policy
from frugalfed.client.site.config import SiteConfig
from frugalfed.protocol.messages import Packet

PILOT = ["simulate", "sites=[east,north]", *RUN, "query=none", "cycles=1", "engine.workers=1"]


@pytest.fixture(autouse=True)
def _sites():
    make_sites(["east", "north"], labelled=True)


def set_policy(key, value, site="east"):
    file = Path(site, "site.yaml")
    text, count = re.subn(rf"(?m)^  {key}: .*  #", f"  {key}: {value}  #", file.read_text())
    assert count == 1
    file.write_text(text)


def test_a_new_site_has_the_default_policy_and_explains_every_key():
    assert SiteConfig.read(Path("east")).policy == Policy()
    assert list(COMMENTS) == list(Policy.model_fields)
    set_policy("min_labels", "many")
    assert re.search(r"line \d+: policy.min_labels=many", cli("site", "check", "east", status=2))


@pytest.mark.parametrize(
    ("key", "refusing", "allowing"),
    [
        ("secure", "true", "false"),
        ("strategies", "[frugal, fedavg]", "cbafed"),
        ("queries", "[]", "[logo, none]"),
        ("encoders", "[cnn3]", "null"),
        ("max_rounds", 1, 2),
        ("min_labels", 30, 5),
    ],
)
def test_a_refusal_names_its_rule_and_no_sum_leaves(key, refusing, allowing, monkeypatch):
    set_policy(key, refusing)
    traffic = Traffic(monkeypatch)
    assert f"east: Its policy.{key} " in cli(*PILOT, "run_dir=run", status=2)
    assert not any(reply.arrays for _, reply in traffic)
    assert f"Not answered, once: Its policy.{key}" in cli("site", "audit", "east")
    set_policy(key, allowing)
    cli("resume", "run")


def test_an_encoder_is_allowed_by_its_name_or_its_hash():
    cli(*PILOT, "run_dir=first")
    frozen = [*PILOT, "model.frozen=true", "start_from=first"]
    set_policy("encoders", "[resnet18]")
    assert "policy.encoders" in cli(*frozen, status=2)
    set_policy("encoders", "cnn3")
    cli(*frozen)
    (file,) = Path("east/models").glob("encoders/*")
    set_policy("encoders", file.stem)
    cli(*frozen)


@pytest.mark.parametrize(
    ("key", "value", "change"),
    [("strategies", "cbafed", {"objective": "gradient"}), ("max_rounds", 5, {"step": 3})],
)
def test_a_task_cannot_do_other_than_its_settings_say(key, value, change, monkeypatch):
    def before(worker, task):
        return task.kind == "train" and Packet.of(
            task.parse().model_copy(update=change), task.arrays
        )

    set_policy(key, value)
    Traffic(monkeypatch, before)
    assert "east: The run's s" in cli(*PILOT, status=2)


def test_a_pilot_waits_for_approval_of_exactly_what_it_is():
    for site in ("east", "north"):
        set_policy("approval", "true", site)
    assert "No run is waiting" in cli("site", "approve", "east")
    assert cli(*PILOT, "run_dir=run", status=3).count("awaits `frugalfed site approve`") == 2
    assert summary_of("run")["status"] == "waiting"
    shown = cli("site", "approve", "east")
    for words in ("strategy cbafed, for 2 rounds", "in each class", "Nothing is masked", "a, b, c"):
        assert words in shown
    assert "No run has asked" in cli("site", "approve", "east", "0123", status=2)
    for site in ("east", "north"):
        cli("site", "approve", site, shown.split()[-1], "--by", "Data protection")

    config = Path("run/config.yaml")
    approved = config.read_text()
    config.write_text(approved.replace("\nrounds: 1\n", "\nrounds: 50\n"))
    cli("resume", "run", status=3)
    again = cli("site", "approve", "east")
    assert "for 51 rounds" in again
    for site in ("east", "north"):
        cli("site", "approve", site, again.split()[-1], "--by", "Data protection")
    config.write_text(approved)
    cli("resume", "run", status=3)
    for site in ("east", "north"):
        cli("site", "approve", site, shown.split()[-1], "--by", "Data protection")
    cli("resume", "run")
    assert "Data protection approved it" in cli("site", "audit", "east")


def test_the_audit_says_what_left_and_notices_a_changed_log():
    assert "has sent nothing" in cli("site", "audit", "east")
    log = Path("east/sent.jsonl")
    old = {"at": "2026-01-01T10:00:00+00:00", "run": "f" * 32, "header": {"kind": "trained"}}
    log.write_text(json.dumps(old | {"arrays": {}}) + '\n{"at": "2026-01-01T1')
    cli(*PILOT)
    shown = cli("site", "audit", "east")
    assert "The result of a round of training (2 times, not masked)" in shown
    assert "Run from frugalfed 0.1.0 (ffffffff)" in shown
    assert "cannot be read, as after a crash: 2." in shown
    seal, lines = re.search(r"seal is (\w+)", shown)[1], log.read_text().splitlines(keepends=True)
    assert json.loads(cli("site", "audit", "east", "--json"))["runs"][1]["sent"]["train"] == 2
    assert (
        sum(json.loads(lines[3])["sums"]["label_counts"])
        == json.loads(lines[3])["header"]["labelled"]
    )

    for damaged in (
        lines[:4] + lines[5:],
        [*lines[:3], lines[3].replace('"pin"', '"hello"'), *lines[4:]],
    ):
        log.write_text("".join(damaged))
        assert "just before line 5" in cli("site", "audit", "east", status=1)
    log.write_text("".join(lines[:-1]))
    assert "never had that seal" in cli("site", "audit", "east", "--seal", seal, status=1)
    log.write_text("".join(lines))
    cli(*PILOT)
    cli("site", "audit", "east", "--seal", seal)
