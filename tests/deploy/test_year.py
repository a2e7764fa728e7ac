"""A study's year on one federation with TLS: two projects at three sites, as real processes.

`skin` has classes and is private. `chest` has findings and is exact.
"""

import json
import os
import re
import time
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from federations import NAMES, STAND_IN, approve_waiting, make_sites, waiting_in
from flower_processes import Lab
from kit import COMMAND, summary_of, wait_until
from releases import unpack
from sites import answer_requests, check, cli, edit_config, labels, put, read_csv, truth, write_csv

import frugalfed
from frugalfed.deploy.server_state import ServerState
from frugalfed.deploy.status_page.app import status_app
from frugalfed.results.run_folder import RunFolder

pytestmark = pytest.mark.processes

CHEST = {name: f"{name}-chest" for name in NAMES}
FINDINGS = {"a": "edema", "b": "edema|nodule", "c": "none"}  # by the digit that an image shows
BUDGET = 8
FRESH_SECONDS = 10


class Page:
    """The operator's page, held against the sites' folders."""

    def __init__(self):
        self._client = TestClient(status_app(Path("fed"), "token"))
        self.lags = []

    def section(self, run):
        html = self._client.get("/status?token=token").raise_for_status().text
        return re.search(rf'data-run="{run}">.*?</section>', html, re.DOTALL)[0]

    def column(self, run, heading):
        rows = rf'<th scope="row">(\w+)<.*?data-heading="{heading}" data-value="(.*?)"'
        return dict(re.findall(rows, self.section(run), re.DOTALL))

    def comes_to_show(self, run, heading, values):
        """Within ten seconds, or as many times that as there are processes for each core."""
        began = time.monotonic()
        while (shown := self.column(run, heading)) != values:
            load = max(1, os.getloadavg()[0] / os.cpu_count())
            assert time.monotonic() - began < FRESH_SECONDS * load, (run, heading, shown, values)
            time.sleep(0.3)
        self.lags.append(time.monotonic() - began)

    def agrees(self, chest="chest", unheard=None):
        """`unheard` is what sites that are down still owed when they were last seen."""
        owed = {name: check(CHEST[name])["requested"] for name in NAMES} | (unheard or {})
        self.comes_to_show(chest, "Labels owed", {name: str(n) for name, n in owed.items()})
        self.comes_to_show(chest, "Labels done", {k: str(BUDGET - n) for k, n in owed.items()})
        if summary_of("skin")["status"] != "finished":
            stages = {name: "labelling" if check(name)["requested"] else "done" for name in NAMES}
            self.comes_to_show("skin", "Stage", stages)
            assert "Labels" not in self.section("skin")


class Readers:
    def __init__(self):
        self.given = {name: {} for name in NAMES}

    def answer(self, name, most=None):
        cli("site", "export", CHEST[name], "--out", f"{name}-open.csv")
        images = [row["image"] for row in read_csv(f"{name}-open.csv")][:most]
        self.say(name, {image: FINDINGS[truth(image)] for image in images}, "--by", "first")
        return images

    def say(self, name, answers, *flags):
        write_csv("said.csv", [{"image": image, "label": e} for image, e in answers.items()])
        cli("site", "import", CHEST[name], "said.csv", *flags)
        if "--weak" not in flags:
            self.given[name] |= answers

    @property
    def count(self):
        return sum(map(len, self.given.values()))


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as started:
        yield started


def submit(run, *overrides):
    """As `frugalfed submit`, without a process that follows the run."""
    common = "superlink=fed", "experiment=medical", *STAND_IN, "cycles=1", f"run_dir={run}"
    folder = RunFolder.create(frugalfed.configure(*common, *overrides))
    ServerState(Path("fed")).submit(folder)


def has_finished(run):
    summary = summary_of(run)
    assert summary["status"] != "failed", summary["error"]
    return summary["status"] == "finished" and not RunFolder(Path(run)).is_running()


def test_a_year_of_two_projects(lab):
    readers, page = set_up_with_weak_labels(lab)
    approve_both_projects(lab, page)
    label_and_settle_a_dispute(readers, page)
    outlast_a_site_that_is_down(lab, readers, page)
    add_a_finding(lab, readers, page)
    go_on_for_two_more_cycles(lab, readers, page)

    for name in NAMES:
        standing = {image: set(label.split("|")) for image, label in labels(CHEST[name]).items()}
        kept = {image: found - {"?mass"} or {"none"} for image, found in standing.items()}
        assert kept == {image: set(e.split("|")) for image, e in readers.given[name].items()}
        assert "spent epsilon 8.00" in cli("site", "audit", CHEST[name])  # one record for both
        for folder, runs in ((name, ["skin"]), (CHEST[name], ["chest", "chest2"])):
            sent = map(json.loads, Path(folder, "sent.jsonl").read_text().splitlines())
            assert {line["run"] for line in sent} == {RunFolder(Path(run)).id for run in runs}
    assert not [name for name in (*NAMES, "server", "resume") if "Traceback" in lab.log(name)]
    cli("predict", "chest2", "east-chest-images", "--out", "predicted.csv")
    assert {"edema", "nodule", "mass"} < read_csv("predicted.csv")[0].keys()
    print(f"The page was at most {max(page.lags):.1f} s behind.")


def set_up_with_weak_labels(lab):
    readers = Readers()
    unpack("0.2.0", only=["encoder"])
    lab.init(NAMES)
    lab.start("server", *COMMAND, "federation", "start", "fed/server")
    make_sites()
    for at, name in enumerate(NAMES):
        edit_config("project: null", "project: skin", name)
        images = [f"p{n}/{'abc'[n % 3]}{n}.png" for n in range(48)]
        for index, image in enumerate(images, 50 * at):
            put(Path(f"{name}-chest-images", image), truth(image), index)
        form = "--findings", "edema,nodule", "--groups", "folder", "--project", "chest"
        cli("site", "init", CHEST[name], "--name", name, "--images", f"{name}-chest-images", *form)
        reports = {e: FINDINGS[truth(e) if n % 4 else "c"] for n, e in enumerate(images)}
        readers.say(name, reports, "--weak")
        lab.join(name, CHEST[name])
    # So large a request is never empty, which a private site would hide for a while.
    submit("skin", "project=skin", "query.budget=30")
    submit("chest", "project=chest", "privacy.epsilon=null", f"query.budget={BUDGET}")
    return readers, Page()


def approve_both_projects(lab, page):
    """The second run asks while the first still waits."""
    for text in lab.approve(CHEST.values()):
        assert "of the project chest, learns which of these findings a case has" in text
    page.comes_to_show("chest", "Approval", dict.fromkeys(NAMES, "given"))
    page.comes_to_show("skin", "Approval", dict.fromkeys(NAMES, "awaited"))
    assert "frugalfed site approve SITE" in page.section("skin")
    lab.approve(NAMES)
    page.comes_to_show("skin", "Approval", dict.fromkeys(NAMES, "given"))
    wait_until(lambda: waiting_in("chest", 1) and waiting_in("skin", 1))
    page.agrees()


def label_and_settle_a_dispute(readers, page):
    disputed, *_ = readers.answer("east", most=5)
    answer_requests("east")
    page.agrees()
    right = readers.given["east"][disputed]
    readers.say("east", {disputed: "nodule" if right == "edema" else "edema"}, "--by", "second")
    assert labels("east-chest")[disputed] != right
    page.agrees()
    readers.say("east", {disputed: right}, "--by", "chief", "--settle")
    page.agrees()


def outlast_a_site_that_is_down(lab, readers, page):
    lab.stop("west")
    states = {"east": "connected", "north": "connected", "west": "not connected"}
    page.comes_to_show("chest", "State", states)
    for name in NAMES:  # west's people label all the same
        readers.answer(name)
    answer_requests("north")
    page.agrees(unheard={"west": BUDGET})
    assert "cannot go on without west" in cli("resume", "chest", "--no-wait", status=2)
    assert "It waits for west." in page.section("skin")
    answer_requests("west")
    lab.join("west", CHEST["west"])
    wait_until(lambda: has_finished("chest") and has_finished("skin"), pause=0.2)
    assert summary_of("chest")["labels"] == readers.count
    assert summary_of("chest")["cycles"][0]["weak"]
    assert summary_of("skin")["privacy"]["epsilon"] == 8


def add_a_finding(lab, readers, page):
    for folder in CHEST.values():
        cli("site", "classes", folder, "--add", "mass")
    exact = "project=chest", "privacy.epsilon=null", f"query.budget={BUDGET}"
    submit("chest2", *exact, "start_from=chest")

    def approved_and_finished():  # its first cycle has its labels
        for folder in CHEST.values():
            approve_waiting(folder)
        return Path("chest2/summary.json").exists() and has_finished("chest2")

    wait_until(approved_and_finished, pause=0.5)
    assert summary_of("chest2")["classes"] == ["edema", "nodule", "mass"]
    assert "finished after 1 of 1 cycles" in page.section("chest2")


def go_on_for_two_more_cycles(lab, readers, page):
    resume = lab.start("resume", *COMMAND, "resume", "chest2", "--cycles", 3)
    for text in lab.approve(CHEST.values()):
        assert "now asks to go on to cycle 3" in text
    for cycle in (2, 3):
        wait_until(lambda cycle=cycle: waiting_in("chest2", cycle))
        readers.answer("east")
        readers.answer("north", most=3)
        page.agrees("chest2")
        assert Path("chest2/report.html").exists()
        readers.answer("north")
        readers.answer("west")
    assert resume.wait(180) == 0, lab.log("resume")
    assert [each["labels"] for each in summary_of("chest2")["cycles"]] == [24, 48, readers.count]
    assert "finished after 3 of 3 cycles" in page.section("chest2")
