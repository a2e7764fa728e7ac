"""Private runs at real sites: people, scores, the record of the budget, and erasures."""

import json
import math
import shutil
from pathlib import Path

import pytest
from federations import NAMES, approve_waiting, make_sites
from kit import frozen_cnn, rounds_done, summary_of
from private_runs import PRIVATE, WHOLE, stop_at
from sites import answer_requests, cli, edit_config, groups, held_out
from traffic import Traffic

from frugalfed.client import worker
from frugalfed.client.private import budget
from frugalfed.client.private.ledger import Ledger
from frugalfed.client.release import noised
from frugalfed.client.release.exact import Outlet
from frugalfed.client.site import projects
from frugalfed.protocol.privacy import WEAK_WEIGHT, cost_of
from frugalfed.results.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("encoder_first")

SMALL = "dataset.size=8 dataset.channels=1 cycles=1 rounds=2 strategy.warmup_rounds=1 query=none"


def pilot(overrides="", status=0, names=NAMES):
    start = ["simulate", f"sites=[{','.join(names)}]", "device=cpu", "engine.workers=1"]
    words = f"{PRIVATE} {SMALL} {overrides}".split()
    return cli(*start, *frozen_cnn(), *words, status=status)


def alone(overrides="", status=0):
    return pilot(overrides, status, ["north"])


@pytest.mark.report
def test_a_pilot_asks_people_tells_only_when_they_have_finished_and_is_scored(monkeypatch):
    make_sites()
    sides = [own[0] in held_out(name) for name in NAMES for own in groups(name)]  # per patient
    Path("north-images/broken.png").write_text("no image")
    edit_config("approval: false", "approval: true", "north")
    monkeypatch.setattr(budget, "noised", lambda values, _: values.round(6))
    asking = "query=random query.budget=300 privacy.epsilon=50 run_dir=pilot"
    assert "names problems" not in pilot(asking, status=3)
    assert "private at epsilon 50 and delta 1e-05" in approve_waiting("north")
    assert "300 from east, 300 from north" in cli("resume", "pilot", status=3)
    for name in NAMES:
        answer_requests(name)
    cli("resume", "pilot")
    (cycle,) = RunFolder(Path("pilot")).summary().cycles
    assert cycle.noised.patients == sum(sides) > 0
    assert sum(cycle.noised_labels.patients) == pytest.approx(sides.count(False), abs=0.01)
    assert (cycle.labels, cycle.evaluation.images, cycle.per_site) == (len(sides), 0, {})
    assert cycle.accuracy == cycle.noised.accuracy.value
    audit = cli("site", "audit", "north")
    assert "A sum over its patients, with noise (3 times, masked)" in audit
    assert "held-out patients, per class, with noise (once, masked)" in audit
    assert "spent epsilon 50.00, at delta 1e-05. The policy sets no budget." in audit


def test_too_few_patients_are_named_before_anybody_is_asked(monkeypatch):
    make_sites(["north"])
    traffic = Traffic(monkeypatch)
    shown = alone("query=random query.budget=40 privacy.epsilon=1 run_dir=pilot", status=3)
    assert "too few patients for epsilon 1" in shown
    kinds = [task.kind for task, _ in traffic]
    assert kinds.index("count") < kinds.index("request")


def test_patients_with_weak_labels_are_counted_apart_and_pay_for_training(monkeypatch, watched):
    make_sites(["north"])
    rows = (f"mrn-{n // 3}/img-{'abc'[n % 3]}{n}.png,{'abc'[n // 3 % 3]}" for n in range(39))
    Path("reports.csv").write_text("\n".join(["image,label", *rows]))
    cli("site", "import", "north", "reports.csv", "--weak")
    monkeypatch.setattr(budget, "noised", lambda values, _: values.round(6))
    alone("privacy.epsilon=50 run_dir=pilot")
    (cycle,) = RunFolder(Path("pilot")).summary().cycles
    training = sum(own[0] not in held_out("north") for own in groups("north"))
    assert sum(cycle.noised_labels.weak) == pytest.approx(training, abs=0.01)
    assert (cycle.labels, cycle.noised.patients) == (0, 0)
    *_, before_the_step, after_it, _, _ = watched["most"]  # then the confidence, and the scores
    assert after_it - before_the_step == pytest.approx(WEAK_WEIGHT**2, abs=0.01)


def test_a_policy_can_demand_the_whole_noise(watched):
    make_sites(labelled=True)
    edit_config("whole_noise: false", "whole_noise: true", "north")
    pilot()
    shared = WHOLE / math.sqrt(2)
    assert watched["deviations"] == pytest.approx([shared, WHOLE, shared] * 6, abs=1e-3)


def test_an_empty_request_is_not_done_at_once_in_a_deployment(monkeypatch):
    make_sites(["north"], labelled=True)
    monkeypatch.setattr(worker, "Outlet", lambda **parts: Outlet(**parts | {"remote": True}))
    monkeypatch.setattr(noised.requests, "choose", lambda *_: ([], "random"))
    assert "60 from north" in alone("query=random query.budget=60 run_dir=pilot", status=3)
    later = noised.time.time() + 60 * noised.SECONDS_PER_LABEL[1]
    monkeypatch.setattr(noised, "time", type("Clock", (), {"time": lambda: later}))
    cli("resume", "pilot")


def test_a_sites_budget_holds_over_all_runs_and_outlasts_an_erasure():
    make_sites(["north"], labelled=True)
    edit_config("epsilon: null", "epsilon: 3", "north")
    assert "would bring that to 8.00" in alone(status=2)
    assert "One more run may have epsilon 3." in cli("site", "approve", "north")
    alone("privacy.epsilon=2")
    cli("site", "forget", "north", "--group", "mrn-4")
    assert "2.00 of this site's 3, at delta 1e-05. One more run may have epsilon 2.0" in cli(
        "site", "audit", "north"
    )
    assert "policy.epsilon allows 3 over all runs" in alone("privacy.epsilon=2.1", status=2)
    alone("privacy.epsilon=2")
    spent = json.loads(cli("site", "audit", "north", "--json"))["privacy"]["spent"]
    assert cost_of(spent, 1e-5) == pytest.approx(2 * cost_of(2, 1e-5))


def test_folders_of_one_node_share_one_budget_unless_their_patients_are_distinct():
    make_sites(labelled=True)
    for name in NAMES:
        edit_config("epsilon: null", "epsilon: 3", name)
        pilot("privacy.epsilon=2", names=[name])
    north, *others = map(Path, NAMES)
    with (others[1] / "site.yaml").open("a") as file:
        file.write("distinct_patients: true\n")
    projects.tie([north, *others])
    Ledger.share(north)
    shutil.rmtree(others[0])  # what it spent before they were tied is not lost with it
    assert "with other projects', have spent epsilon 2.95" in cli("site", "audit", north)
    assert "allows 3 over all runs" in pilot("privacy.epsilon=2", 2, [north.name])
    pilot("privacy.epsilon=2", names=[others[1].name])


def test_a_site_whose_log_shows_more_than_its_record_serves_no_private_run():
    make_sites(["north"], labelled=True)
    alone("privacy.epsilon=2")
    record = Path("north/privacy/budget.json")
    assert json.loads(record.read_text())["format"] == 2
    record.write_text("{")
    assert "budget.json, is damaged" in alone(status=2)
    record.write_text('{"format": 3, "runs": {}}')
    assert "newer frugalfed" in alone(status=2)
    record.unlink()
    assert "log shows private runs that its record" in alone(status=2)
    assert "site audit --recharge" in cli("site", "audit", "north")
    assert "spent epsilon 2.00" in cli("site", "audit", "north", "--recharge")
    alone()


def test_a_record_without_a_format_moves_and_keeps_what_was_spent():
    spent = {"1": {"labelled": 1, "unlabelled": 0.9}, "2": {"labelled": 0.01, "unlabelled": 0.01}}
    account = {"epsilon": 4, "delta": 1e-5, "cycles": 2, "spent": spent}
    (old := Path("site/secure/privacy.json")).parent.mkdir(parents=True)
    old.write_text(json.dumps({"runs": {"a": account}}))
    with Ledger.changing(Path("site")):
        pass
    ledger = Ledger.read(Path("site"))
    assert not old.exists()
    assert (ledger.epsilon(1e-5), ledger.runs["a"].spent_before) == pytest.approx((4, 0.505))


def test_an_older_record_of_what_patients_have_spent_is_refused(monkeypatch):
    make_sites(["north"], labelled=True)
    stop_at(monkeypatch, (1, 1), (1, 2))
    alone("run_dir=pilot", status=1)
    (record,) = Path("north/state").glob("*/spending.safetensors")
    shutil.copy(record, "backup")
    cli("resume", "pilot", status=1)
    shutil.copy("backup", record)
    assert "older than its log" in cli("resume", "pilot", status=2)


@pytest.mark.parametrize("secure", ["false", "true"])
def test_after_an_erasure_a_run_repeats_one_round_within_the_budget(secure, monkeypatch, watched):
    make_sites(labelled=True)
    stop_at(monkeypatch, (1, 2))
    pilot(f"run_dir=pilot secure={secure}", status=1)
    assert rounds_done("pilot") == 1
    cli("site", "forget", "north", "--group", "mrn-14")
    traffic = Traffic(monkeypatch)
    cli("resume", "pilot")
    assert summary_of("pilot")["status"] == "finished"
    assert {task.parse().round for task, _ in traffic.of("train")} == {2, 3}
    assert 0.9 < max(watched["most"]) <= 1 + 1e-12


def test_a_sites_own_limits_that_would_show_a_patient_are_refused():
    make_sites(["north"], labelled=True)
    edit_config("policy:", "max_requests: 10\npolicy:", "north")
    assert "north: Its max_requests would" in alone("query=random", status=2)
    edit_config("min_labels: 0", "min_labels: 2", "north")
    assert "north: Its policy.min_labels would" in alone(status=2)


def test_late_groups_give_nobody_a_budget_on_each_side(monkeypatch, watched):
    make_sites(["north"], labelled=True)

    def before(_, task):
        if task.kind == "request" and task.parse().cycle == 2:
            rows = (f"mrn-{n // 3}/img-{'abc'[n % 3]}{n}.png,all" for n in range(39))
            Path("groups.csv").write_text("\n".join(["image,group", *rows]))
            cli("site", "import", "north", "groups.csv")
            watched["before"] = len(watched["most"])

    Traffic(monkeypatch, before)
    monkeypatch.setattr(noised.requests, "choose", lambda *_: ([], "random"))
    alone("cycles=2 query=random")
    # The one person who they turn out to be is far beyond a budget, and so gives nothing more.
    later = [most for most in watched["most"][watched["before"] :] if most]
    assert min(later) == max(later) > 2
