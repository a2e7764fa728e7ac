"""A model at every cycle's end, and ending a run early."""

from datetime import date
from pathlib import Path

import pytest
from federations import RUN, make_sites
from kit import frozen_cnn, summary_of, tiny
from safetensors.numpy import load_file
from sites import answer_requests, check, cli, read_csv

from frugalfed.protocol.weights import sha256_of
from frugalfed.results.run_folder import RunFolder
from frugalfed.strategies.ridge import Ridge

pytestmark = pytest.mark.system

PILOT = ["simulate", "sites=[east]", *RUN, "cycles=3", "engine.workers=1", "run_dir=pilot"]


def predicted(*arguments, status=0):
    shown = cli("predict", *arguments, "east-images", "--out", "out.csv", status=status)
    return shown if status else read_csv("out.csv")


def hashes(folder):
    return [sha256_of(load_file(path)) for path in sorted(Path(folder).iterdir())]


@pytest.mark.report
def test_each_cycles_model_serves_while_people_label_and_a_run_can_end_with_it():
    make_sites(["east"])
    cli(*PILOT, "query.budget=10", status=3)
    assert "has no model yet" in predicted("pilot", status=2)
    assert "no whole cycle" in cli("resume", "pilot", "--finish", status=2)
    answer_requests("east")
    assert "models/cycle-1.safetensors" in cli("resume", "pilot", status=3)
    first = predicted("pilot")
    answer_requests("east")
    cli("resume", "pilot", status=3)
    assert predicted("pilot", "--cycle", 1) == first != predicted("pilot")
    assert "Choose from: 1, 2." in predicted("pilot", "--cycle", 3, status=2)
    assert "held-out cases" in cli("evaluate", "pilot", "east", "--cycle", 1)

    expected = [cycle["model_sha256"] for cycle in summary_of("pilot")["cycles"]]
    assert hashes("pilot/models") == hashes("east/models") == expected
    name = f"{date.today()}-cbafed-logo-{RunFolder(Path('pilot')).id[:8]}-cycle-2.safetensors"
    assert Path("east/models", name).exists()

    assert check("east")["requested"]
    Path("east").rename("away")
    cli("resume", "pilot", "--finish", status=2)
    Path("away").rename("east")
    cli("resume", "pilot", status=3)  # the order that failed is not left behind
    cli("resume", "pilot", "--finish")
    summary = summary_of("pilot")
    assert (summary["status"], len(summary["cycles"]), summary["waiting"]) == ("finished", 2, None)
    assert sha256_of(load_file("pilot/model.safetensors")) == summary["model_sha256"] == expected[1]
    assert not check("east")["requested"]
    assert not list(Path("east/state").iterdir())


def test_a_run_that_is_ended_in_mid_cycle_keeps_no_sums(monkeypatch):
    update = Ridge.update

    def told_to_finish(method, *given):
        if method.cycle == 2:
            RunFolder(Path("run")).ask_to_finish()
        return update(method, *given)

    monkeypatch.setattr(Ridge, "update", told_to_finish)
    result = tiny("strategy=ridge query=random run_dir=run", *frozen_cnn())
    assert len(result.cycles) == 1
    stored = [
        name for file in Path("run/checkpoint").glob("*.safetensors") for name in load_file(file)
    ]
    assert sorted(stored) == ["model/floats", "model/integers"]
