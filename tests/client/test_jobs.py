"""A resident worker behind its socket, with tasks that end when the test lets them."""

import json
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from kit import wait_until

from frugalfed.client import jobs, relay
from frugalfed.core.parallel import progress_bar
from frugalfed.protocol.messages import Collect, Done, Packet, SiteStatus


class Resident:
    def __init__(self, folder):
        self.socket = Path(folder, "w.sock")
        self.may_end = threading.Event()
        self.begun = []
        self.steps_ahead = 0
        self._is_over = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        with suppress(KeyboardInterrupt):
            relay.serve(self.socket, self._answer, self._work_ahead)

    def stop(self):
        self._is_over = True
        self.may_end.set()
        self._thread.join()

    def _answer(self, task):
        if task.kind == "glance":
            return Packet.of(SiteStatus(stage="computing"))
        self.begun.append(task.run_id)
        self.may_end.wait(60)
        return Packet.of(Done())

    def _work_ahead(self):
        if self._is_over:
            raise KeyboardInterrupt
        self.steps_ahead += 1
        return False

    def ask(self, kind, run="a"):
        return self._send(Packet(json.dumps({"kind": kind, "run": {"id": run}})))

    def collect(self, ticket):
        return self._send(Packet.of(Collect(ticket=ticket)))

    def _send(self, packet):
        patience = 30 if self.may_end.is_set() else 0.01
        return relay.ask(self.socket, packet, 100, starting=30, patience=patience).parse()


@pytest.fixture
def resident(monkeypatch):
    monkeypatch.setattr(jobs, "LULL_SECONDS", 0.01)
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        yield (found := Resident(folder))
        found.stop()


def test_a_long_task_holds_up_no_glance_and_is_done_once_though_it_is_sent_again(resident):
    first, other = resident.ask("train").ticket, resident.ask("train", run="b").ticket
    assert resident.ask("glance").stage == "computing"
    assert resident.ask("train").ticket == first != other
    assert resident.collect(first).kind == "working"
    resident.may_end.set()
    assert resident.collect(other).kind == resident.collect(first).kind == "done"
    assert resident.begun == ["a", "b"]
    assert "restarted" in resident.collect(first).reason
    assert resident.ask("train").kind == "done"
    assert resident.begun == ["a", "b", "a"]


def test_progress_starts_the_deadline_anew_and_without_it_the_worker_is_restarted(
    resident, monkeypatch
):
    ticket = resident.ask("request").ticket
    wait_until(lambda: resident.begun)
    clock = jobs.time.monotonic

    def later(seconds):
        for module in ("frugalfed.client.jobs", "frugalfed.core.parallel"):
            stopped = type("time", (), {"monotonic": lambda: clock() + seconds})
            monkeypatch.setattr(f"{module}.time", stopped)

    monkeypatch.setattr("frugalfed.core.parallel._advanced_at", 0.0)
    with progress_bar("Features", 10) as advance:
        for seconds in range(60, 601, 60):  # six times its deadline
            later(seconds)
            assert resident.collect(ticket).kind == "working"
            advance(1)
    assert not relay.hung_mark(resident.socket).exists()
    later(701)
    assert resident.collect(ticket).late
    assert relay.hung_mark(resident.socket).exists()


def test_a_worker_works_ahead_only_in_a_lull(resident):
    ticket = resident.ask("train").ticket
    wait_until(lambda: resident.begun)
    before = resident.steps_ahead
    for _ in range(5):
        resident.collect(ticket)
    assert resident.steps_ahead == before
    resident.may_end.set()
    wait_until(lambda: resident.steps_ahead > before)
