"""The operator's page, of runs whose folders the test writes."""

import re
from contextlib import ExitStack
from pathlib import Path

import browsers
import pytest
from fastapi.testclient import TestClient
from flower_processes import Processes
from kit import COMMAND, wait_until
from playwright.sync_api import expect
from sites import cli

import frugalfed
from frugalfed.deploy.server_state import ServerState
from frugalfed.deploy.status_page.app import status_app
from frugalfed.protocol.messages import Requested
from frugalfed.protocol.transport import NOT_CONNECTED
from frugalfed.results.absences import Absences
from frugalfed.results.board import Board
from frugalfed.results.run_folder import RunFolder

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def run():
    """It is going, and waits for east's labels."""
    cli("federation", "init", "fed", "--host", "localhost", "--sites", "east,west", "--insecure")
    folder = RunFolder.create(frugalfed.configure("superlink=fed run_dir=eye project=eye"))
    ServerState(Path("fed")).submit(folder)
    with ExitStack() as writer:
        writer.enter_context(folder.writing())
        folder.update_summary(status="waiting")
        board = Board(folder)
        for site, owed in (("east", 7), ("west", 0)):
            labels = Requested(count=20, owed=owed, labelled=31)
            board.update(site, version="0.3.0", approval="given", stage=labels.stage, labels=labels)
        folder.stop = writer.close
        yield folder


def stored():
    return {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}


def test_it_needs_its_token_changes_nothing_and_has_the_terminals_rows(run):
    client = TestClient(status_app(Path("fed"), "secret"))
    for path in ("/", "/status", "/status?token=other"):
        assert (client.get(path).status_code, "east" in client.get(path).text) == (403, False)
    assert client.post("/status?token=secret").status_code == 405
    terminal = [re.split(r"\s\s+", line) for line in cli("status", "fed").splitlines()]
    before = stored()
    html = client.get("/status?token=secret").text
    assert stored() == before
    rows = [re.findall(r">([^<>]+)</t[hd]>", row) for row in html.split("<tr>")[1:]]
    assert ["east", "unknown", "given", "labelling", "13", "7", "31", "-"] in rows
    assert len(rows) == 6
    assert all(row in terminal for row in rows)
    assert "in the clear" in cli("status", "fed", "--serve", "--listen", "0.0.0.0", status=2)


def test_it_names_the_one_thing_that_a_run_waits_for_and_the_command(run):
    def says(*lines):
        assert "\n".join(lines) in cli("status", "fed")

    says("It waits for labels: 7 from east.", "At east: frugalfed site label SITE")
    absences = Absences(run)
    absences.missed("east", "Its policy.secure requires secure sums.", needed=2)
    says("It waits for east: Its policy.secure requires secure sums.")
    absences.missed("west", NOT_CONNECTED, needed=2)
    says("It waits for west.", "At west: frugalfed site start SITE --bundle BUNDLE")
    run.stop()
    says("It waits for the server.", "On the server: frugalfed federation start fed")
    ServerState(Path("fed")).retire(run.id)
    says("It was stopped.", f"On the server: frugalfed resume {run.path}")


@pytest.mark.processes
def test_in_a_browser_it_stays_fresh_fits_a_phone_and_says_when_it_is_not(run, tmp_path):
    with Processes(tmp_path) as processes, browsers.launched() as browser:
        processes.start("page", *COMMAND, "status", "fed", "--serve", "--port", 0)
        (link,) = wait_until(lambda: re.findall(r"http\S+", processes.log("page")))
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.goto(link)
        expect(page.locator(".wait")).to_contain_text("7 from east", timeout=60_000)
        Board(run).update("west", problem=MARKUP, stage="computing", features=(1200, 50000))
        expect(page.locator(".run")).to_contain_text(f"west: {MARKUP}", timeout=60_000)
        expect(page.get_by_text("1,200 of 50,000")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        processes.stop("page")
        expect(page.get_by_role("alert")).to_contain_text("What it shows is from", timeout=60_000)
