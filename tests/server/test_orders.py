"""What `resume` does to a deployed run that is going, and what `status` shows of one."""

import json
from itertools import groupby
from pathlib import Path

import pytest
from federations import NAMES, approve_once_asked, make_sites, waiting_in
from kit import summary_of, wait_until
from sites import answer_requests, cli
from unruly_grid import Network, going
from unruly_grid import quick_federation as quick_federation

from frugalfed.protocol.messages import Failure, Packet, SiteStatus
from frugalfed.results import orders
from frugalfed.server import further, quorum, waiting

pytestmark = pytest.mark.system


@pytest.fixture
def grid(monkeypatch):
    """Only glances tell of labels and approvals, as in a wait that has lasted."""
    monkeypatch.setattr(waiting, "POLL_SECONDS", (600, 600))
    monkeypatch.setattr(quorum, "RETRY_SECONDS", (600, 600))
    monkeypatch.setattr(quorum, "GATHER_SECONDS", 0.2)
    make_sites()
    return Network(approving=False)


def shown():
    return json.loads(cli("status", "fed", "--json"))["runs"][0]


def files():
    return sorted(path.name for path in Path("run/checkpoint").glob("[!.]*"))


def test_with_a_dead_site_the_run_refuses_to_go_on_and_can_still_be_finished(grid):
    reports = []
    with going(grid, write_report=lambda folder: reports.append(len(folder.summary().cycles))):
        approve_once_asked(NAMES[:1])
        wait_until(lambda: shown()["note"] == "It waits for approval at north, west.", pause=0.1)
        assert (shown()["where"], shown()["command"]) == (
            "At north, west",
            "frugalfed site approve SITE",
        )
        assert all(said.labels is None for _, said in grid.glances)
        approve_once_asked(NAMES[1:])
        wait_until(lambda: waiting_in("run", 1))
        assert "outside its hold-out" in cli("resume", "run", "--no-wait", status=2)
        for name in NAMES:
            answer_requests(name)
        wait_until(lambda: waiting_in("run", 2) and reports == [1])

        grid.online.remove("west")
        answer_requests("east", most=5)
        wait_until(lambda: shown()["owed"]["east"] == 7, pause=0.1)
        assert shown()["sites"]["east"]["done"] == 5
        wait_until(lambda: shown()["note"] == "It waits for west.", pause=0.1)
        before = files()
        assert "cannot go on without west" in cli("resume", "run", "--no-wait", status=2)
        assert files() == before
        answer_requests("east")
        answer_requests("north")
        wait_until(lambda: shown()["owed"] == {"west": 12}, pause=0.1)
        assert "will end" in cli("resume", "run", "--finish")
    assert (summary_of("run")["status"], len(summary_of("run")["cycles"])) == ("finished", 1)
    assert reports == [1, 1]
    sent = map(json.loads, Path("east/sent.jsonl").read_text().splitlines())
    logged = [SiteStatus(**line["header"]) for line in sent if line["asked"] == "glance"]
    said = (each for site, each in grid.glances if site == "east")
    assert logged == [each for each, _ in groupby(said)]  # all that it said, but for repeats


def test_a_site_that_has_only_just_died_is_found_before_the_order_is_taken(grid, monkeypatch):
    with going(grid, "cycles=1") as folder:
        approve_once_asked(NAMES)
        wait_until(lambda: waiting_in("run", 1))
        answer_requests("east")
        write = orders.write_bytes

        def dying(path, data):
            if path == folder.go_on_file(1):
                grid.online.remove("west")
            write(path, data)

        with monkeypatch.context() as patch:
            patch.setattr(orders, "write_bytes", dying)
            assert "cannot go on without west" in cli("resume", "run", "--no-wait", status=2)
        assert not [name for name in files() if "go-on" in name]
        grid.online.append("west")
        wait_until(lambda: not shown()["absent"], pause=0.1)
        assert "goes on" in cli("resume", "run", "--no-wait")
    assert summary_of("run")["labels"] == 12


def test_under_a_quorum_it_goes_on_without_a_dead_site(grid):
    with going(grid, "cycles=1", "quorum=2"):
        approve_once_asked(NAMES)
        wait_until(lambda: waiting_in("run", 1))
        grid.online.remove("west")
        answer_requests("east")
        assert "goes on" in cli("resume", "run", "--no-wait")
    assert list(summary_of("run")["cycles"][0]["label_counts"]) == ["east", "north"]


def test_a_masked_run_that_waits_takes_more_cycles_once_its_sites_approve_anew(grid):
    with going(grid, "cycles=1", "secure=true") as folder:
        approve_once_asked(NAMES)
        wait_until(lambda: waiting_in("run", 1))
        with further.ordered(folder, 2):
            assert folder.settings.cycles == 2
        for text in approve_once_asked(NAMES):
            assert "up to cycle 1, and now asks to go on to cycle 2" in text
        for cycle in (1, 2):
            wait_until(lambda cycle=cycle: waiting_in("run", cycle))
            for name in NAMES:
                assert len(answer_requests(name)) == 12
    assert [cycle["labels"] for cycle in summary_of("run")["cycles"]] == [36, 72]


def test_a_site_that_dies_just_before_the_end_need_not_be_awaited(grid):
    def dying(site, task, reply):
        if (site, task.kind) == ("west", "finish"):
            return Packet.of(Failure(reason="Its worker is not running."))
        return None

    grid.tamper = dying
    with going(grid, "cycles=1") as folder:
        approve_once_asked(NAMES)
        wait_until(lambda: waiting_in("run", 1))
        for name in NAMES:
            answer_requests(name)
        wait_until(lambda: folder.summary().cycles and orders.missing_sites(folder))
        assert "will end" in cli("resume", "run", "--finish")
    assert summary_of("run")["status"] == "finished"
