"""What a deployed round does when a site is wrong, late or gone."""

import re
from pathlib import Path

import numpy as np
import pytest
from federations import NAMES, make_sites
from sites import answer_requests
from unruly_grid import PLAIN, TRAIN, Network, deploy, left_out
from unruly_grid import quick_federation as quick_federation

import frugalfed
from frugalfed.deploy.server_state import ServerState
from frugalfed.deploy.status import status
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.results.absences import Absences, absent_from
from frugalfed.results.run_folder import RunFolder

pytestmark = pytest.mark.system


def from_round_2(changes, only="west"):
    """One change of that site's reply for each round in turn."""

    def tamper(site, task, reply):
        if site == only and isinstance(task, messages.Train) and 0 <= task.round - 2 < len(changes):
            reply.__dict__["terms"] = task.terms
            return changes[task.round - 2](reply)
        return None

    return tamper


def in_round_2(change, only="west"):
    return from_round_2([change], only)


def with_term(name, change):
    def changed(reply):
        sums = reply.sums(reply.terms)
        sums[name] = change(sums[name])
        return Packet(reply.header, messages.sums_record(reply.terms, sums))

    return changed


def with_floats(change):
    return with_term("all.change", change)


def failing(reply):
    return Packet.of(messages.Failure(reason="It raised\n\x1b[31mMemoryError."))


def test_a_bad_update_is_named_and_changes_nothing():
    make_sites(labelled=True)
    cases = {
        "NaN": with_floats(lambda floats: floats * np.nan),
        "wrong shape": with_floats(lambda floats: floats[1:]),
        "impossible counts": with_term("class_counts", lambda counts: counts + 3000),
        "negative count": with_term("class_counts", lambda counts: -counts),
        "out of range": with_term("all.weight", lambda weight: np.array(-1.0)),
    }
    overrides = [*TRAIN, "cycles=1", f"rounds={len(cases) + 1}"]
    expected = deploy(Network(from_round_2([failing] * len(cases))), *overrides, run="expected")
    assert "west is left out: It raised  [31mMemoryError." in expected.log_file.read_text()
    folder = deploy(Network(from_round_2(list(cases.values()))), *overrides)
    in_turn = "".join(f"west is left out: .*{reason}.*\n" for reason in cases)
    assert re.search(f"{in_turn}west is back", folder.log_file.read_text())
    assert left_out(folder) == [None, *[["west"]] * len(cases), None]
    assert folder.summary().model_sha256 == expected.summary().model_sha256


def test_a_reply_after_the_deadline_is_pulled_and_enters_no_round():
    make_sites(labelled=True)

    def late(reply):
        grid.delay = 1.7
        return with_floats(lambda floats: floats + 1000)(reply)

    grid = Network(in_round_2(late))
    overrides = [*TRAIN, "rounds=8", "deadline_seconds=1.5"]
    folder = deploy(grid, *overrides)
    assert "west is left out: It did not answer by the deadline" in folder.log_file.read_text()
    assert len(set(grid.pulled)) == len(grid.traffic)
    expected = deploy(Network(in_round_2(failing)), *overrides, run="other")
    assert folder.summary().model_sha256 == expected.summary().model_sha256


def test_below_quorum_the_run_waits_and_says_for_whom():
    make_sites(labelled=True)
    tries = []
    grid = Network(in_round_2(lambda r: tries.append(1) or (failing(r) if len(tries) < 4 else r)))
    folder = deploy(grid, *TRAIN, "quorum=null")
    assert folder.log_file.read_text().count("west is awaited, since 3 sites must answer") == 1
    assert left_out(folder) == [None] * 4
    unbroken = deploy(Network(), *TRAIN, run="unbroken")
    assert folder.summary().model_sha256 == unbroken.summary().model_sha256


def test_a_task_that_a_restarted_node_has_lost_is_sent_again_long_before_its_deadline():
    make_sites(labelled=True)

    def restart(reply):
        if grid.since == "monday":
            grid.since, grid.delay = "tuesday", 1e9

    grid = Network(in_round_2(restart))
    folder = deploy(grid, *TRAIN, "quorum=null", "deadline_seconds=60")
    assert "west is awaited, since 3 sites must answer: It is not" in folder.log_file.read_text()
    assert "deadline" not in folder.log_file.read_text()
    unbroken = deploy(Network(), *TRAIN, run="unbroken")
    assert folder.summary().model_sha256 == unbroken.summary().model_sha256


def test_a_site_that_comes_and_goes_does_not_fill_the_log():
    folder = RunFolder.create(frugalfed.configure("superlink=fed"))
    with folder.writing():
        absences = Absences(folder)
        for _ in range(30):
            absences.back("west")
            absences.missed("west", "It is not connected.")
        absences.missed("east", "It raised.", needed=2)
        assert {s: each["awaited"] for s, each in absent_from(folder).items()} == {
            "west": False,
            "east": True,
        }
    *west, east = folder.log_file.read_text().splitlines()
    assert len(west) == 20
    assert "comes and goes" in west[-1]
    assert "east is awaited" in east


def test_a_site_that_is_gone_joins_in_by_itself():
    make_sites(labelled=True)
    grid = Network(in_round_2(lambda _: grid.online.append("west"), only="east"), NAMES[:2])
    folder = deploy(grid, *TRAIN, "rounds=8")
    assert "west is left out: It is not connected" in folder.log_file.read_text()
    assert (left_out(folder)[0], left_out(folder)[-1]) == (["west"], None)


def test_while_a_site_is_down_the_others_labels_are_seen_and_no_cycle_begins(monkeypatch):
    make_sites()
    seen = []

    def west_labels_and_goes_down(site, task, reply):
        if task.kind == "request" and (site == "west" or "west" not in grid.online):
            answer_requests(site)
            if site == "west" and not reply.parse().owed and not seen:
                grid.online.remove("west")
        assert task.kind != "pin" or "west" in grid.online

    missed = Absences.missed

    def look(absences, site, *reason):
        missed(absences, site, *reason)
        seen.append(status(Path("fed")).as_json()["runs"][0])
        if not seen[-1]["owed"] and "west" not in grid.online:
            grid.online.append("west")

    monkeypatch.setattr(Absences, "missed", look)
    folder = RunFolder.create(frugalfed.configure("superlink=fed run_dir=run cycles=1", *PLAIN))
    ServerState(Path("fed")).submit(folder)
    deploy(grid := Network(west_labels_and_goes_down))
    assert seen[0]["owed"] == {"east": 12, "north": 12}
    assert (seen[-1]["owed"], seen[-1]["note"]) == ({}, "It waits for west.")
