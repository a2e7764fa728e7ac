"""The server's queue, with a SuperLink whose attempts do what the test says."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from kit import wait_until
from sites import cli

import frugalfed
from frugalfed.core.errors import InputError
from frugalfed.deploy import driver
from frugalfed.deploy.events import Events
from frugalfed.deploy.run_queue import RunQueue
from frugalfed.deploy.server_state import ServerState
from frugalfed.results.absences import Absences
from frugalfed.results.run_folder import RunFolder


class Attempts:
    """Each attempt is `behave(folder, number)`, and is seen running by one step of the queue."""

    def __init__(self, behave):
        self.behave, self.started = behave, []

    def start_run(self, path):
        self.started.append(path.name)
        self._new = RunFolder(path)
        return str(len(self.started))

    def has_ended(self, attempt):
        return True

    def stop_run(self, attempt):
        pass

    def run(self, state, between=lambda queue: None, events=None):
        queue = RunQueue(state, events or Events())
        for _ in range(100):
            self._new = None
            queue.step(self)
            if (folder := self._new) is not None:
                with folder.writing():
                    queue.step(self)
                    self.behave(folder, self.started.count(folder.path.name))
                between(queue)
        assert not state.wanted()


def crash(folder, number):
    folder.append_log("The server's process failed with MemoryError().")


def finish(folder, number):
    folder.update_summary(status="finished")


def crash_then_finish(folder, number):
    (finish if number == 7 else crash)(folder, number)


@pytest.fixture
def state():
    cli("federation", "init", "fed", "--host", "localhost", "--sites", "a", "--insecure")
    state = ServerState(Path("fed"))
    for name in ("first", "second"):
        state.submit(RunFolder.create(frugalfed.configure("superlink=fed", f"run_dir={name}")))
    return state


def status_of(run):
    return RunFolder(Path(run)).summary().status


def test_a_run_that_keeps_crashing_fails_and_the_next_one_starts(state):
    attempts = Attempts(lambda f, n: (crash if f.path.name == "first" else finish)(f, n))
    attempts.run(state)
    assert attempts.started == ["first"] * 4 + ["second"]
    assert (status_of("first"), status_of("second")) == ("failed", "finished")
    error = RunFolder(Path("first")).summary().error
    assert "4 attempts in a row finished no round" in error
    assert "MemoryError" in error


def test_a_round_that_is_done_again_and_again_is_no_progress(state):
    def redo(folder, number):
        folder.metrics_file.write_text(f'{{"round": 1, "seconds": {10**number}}}\n')

    attempts = Attempts(redo)
    attempts.run(state)
    assert attempts.started.count("first") == 5


def test_a_run_that_cannot_be_started_fails_with_flowers_reason(state, monkeypatch):
    def refuse(path):
        raise InputError("superlink=federation: no room.")

    monkeypatch.setattr(driver, "ASK_FLOWER_SECONDS", 0)
    attempts = Attempts(crash)
    attempts.start_run = refuse
    attempts.run(state)
    assert "no room" in RunFolder(Path("second")).summary().error


def test_crashes_between_finished_rounds_are_outlasted(state):
    def advance(folder, number):
        folder.append_metrics({"round": number})
        crash_then_finish(folder, number)

    Attempts(advance).run(state)
    assert status_of("first") == "finished"


def test_old_crashes_are_forgotten(state, monkeypatch):
    monkeypatch.setattr(driver, "FORGET_SECONDS", 0)
    Attempts(crash_then_finish).run(state)
    assert status_of("first") == "finished"


def test_the_operators_changes_do_not_count_against_a_run(state):
    Attempts(crash_then_finish).run(state, between=RunQueue.excuse)
    assert status_of("first") == "finished"


@pytest.mark.parametrize("waits_for", ["labels", "a site"])
def test_a_run_gives_way_only_while_it_waits_and_is_kept_going_beside_the_next(state, waits_for):
    attempts, queue = Attempts(None), RunQueue(state, Events())
    queue.step(attempts)
    with (first := RunFolder(Path("first"))).writing():
        first.update_summary(status="running")
        queue.step(attempts)
        assert attempts.started == ["first"]
        if waits_for == "labels":
            first.update_summary(status="waiting")
        else:
            Absences(first).missed("a", "It is not connected.", needed=1)
        queue.step(attempts)
        assert attempts.started == ["first", "second"]
    with RunFolder(Path("second")).writing():
        queue.step(attempts)
    assert attempts.started == ["first", "second", "first"]


def test_a_damaged_run_folder_does_not_block_the_queue(state, caplog):
    Path("first/summary.json").write_text("{")
    Attempts(finish).run(state)
    assert "summary.json is damaged" in caplog.text
    assert status_of("second") == "finished"


@pytest.fixture
def webhook(monkeypatch):
    """A URL that fails at its first call, and the events that it then takes."""
    monkeypatch.setattr("frugalfed.deploy.events.PAUSE_SECONDS", (0, 0))
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200 if len(calls) > 1 else 503)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/secret", calls
        server.shutdown()


def test_the_operator_is_told_how_each_run_ends(state, webhook, caplog):
    url, calls = webhook
    attempts = Attempts(lambda f, n: (crash if f.path.name == "first" else finish)(f, n))
    attempts.run(state, events=Events(webhook=url))
    wait_until(lambda: len(calls) == 3, 20)
    told = {Path(event["run"]).name: event for event in calls[1:]}
    assert (told["first"]["event"], told["second"]["event"]) == ("failed", "finished")
    assert "MemoryError" in told["first"]["text"]
    assert "it answered 503" in caplog.text
    assert "secret" not in caplog.text


def test_a_long_wait_for_a_site_is_told_once_and_the_sites_text_stays_text(state, caplog):
    caplog.set_level("INFO")
    folder, reason = RunFolder(Path("first")), "It raised $(touch mark)."
    with folder.writing():
        folder.update_summary(status="running")
        absences = Absences(folder)
        absences.missed("a", reason, needed=2)
        absences.missed("east", "It is only left out.")
        Events(patience_minutes=60).watch(folder)
        assert "has waited" not in caplog.text
        events = Events(hook="cat > new && mv new event", patience_minutes=0)
        events.watch(folder)
        events.watch(folder)
        assert json.loads(cli("status", "fed", "--json"))["runs"][0]["absent"]["a"]["awaited"]
        assert "a has been awaited for" in cli("status", "fed")
    assert caplog.text.count("has waited") == 1
    wait_until(Path("event").exists, 20)
    event = json.loads(Path("event").read_text())
    assert (event["event"], event["site"]) == ("waiting", "a")
    assert reason in event["text"]
    assert not Path("mark").exists()


def test_a_webhook_that_is_no_url_is_refused_at_the_start(state):
    assert "must be a URL" in cli("federation", "start", "fed", "--webhook", "chat", status=2)
