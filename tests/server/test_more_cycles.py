"""`resume --cycles` on this machine."""

from pathlib import Path

import pytest
from federations import RUN, make_sites
from kit import summary_of, tiny
from releases import unpack
from sites import answer_requests, check, cli, edit_config

import frugalfed
from frugalfed.nn.blueprint import SavedModel
from frugalfed.results.run_folder import RunFolder

SHORT = "strategy=fedavg", "query=margin", "rounds=1", "train.epochs=1"


@pytest.mark.system
@pytest.mark.parametrize("more", [(), ("secure=true", "partition.sites=3", "restart=false")])
def test_a_finished_simulation_goes_on_to_the_model_of_a_longer_one(more):
    tiny(*SHORT, *more, "cycles=1", "run_dir=run")
    further = frugalfed.resume("run", cycles=3, progress=False)
    longer = tiny(*SHORT, *more, "cycles=3")
    assert further.model_sha256 == longer.model_sha256 == SavedModel.read(Path("run")).sha256
    assert [line["cycle"] for line in further.metrics] == [1, 1, 2, 2, 3, 3]
    assert "For 2 more, give --cycles 5" in cli("resume", "run", "--cycles", 2, status=2)


def test_a_run_that_asks_for_no_labels_gets_no_more_cycles():
    tiny(*SHORT, "query=none", "cycles=1", "partition.labelled_share=0.2", "run_dir=run")
    assert "asks for no labels" in cli("resume", "run", "--cycles", 2, status=2)


@pytest.mark.system
def test_a_pilot_that_was_ended_early_asks_anew_and_a_refusal_changes_nothing():
    make_sites(["east"])
    start = "simulate", "sites=[east]", *RUN, "query=random", "query.budget=8", "engine.workers=1"
    cli(*start, "run_dir=pilot", status=3)
    answer_requests("east")
    cli("resume", "pilot", status=3)
    cli("resume", "pilot", "--finish")
    stored = [Path("pilot", name).read_bytes() for name in ("config.yaml", "summary.json")]
    edit_config("max_rounds: null", "max_rounds: 6", "east")
    assert "policy.max_rounds" in cli("resume", "pilot", "--cycles", 9, status=2)
    assert [Path("pilot", name).read_bytes() for name in ("config.yaml", "summary.json")] == stored

    cli("resume", "pilot", "--cycles", 2, status=3)
    assert check("east")["requested"] == 8
    answer_requests("east")
    cli("resume", "pilot", "--cycles", 3, status=3)  # while it is unfinished
    assert SavedModel.read(Path("pilot")).sha256 == summary_of("pilot")["model_sha256"]
    answer_requests("east")
    cli("resume", "pilot")
    assert [cycle["labels"] for cycle in summary_of("pilot")["cycles"]] == [8, 16, 24]


@pytest.mark.system
@pytest.mark.parametrize(
    ("run", "sites", "epsilon"),
    [
        ("finished/secure", ["east", "west", "centre"], None),
        ("finished/private", ["hill", "lake"], pytest.approx(6, abs=0.1)),  # it had 4
    ],
)
def test_a_run_that_the_last_release_finished_goes_on(run, sites, epsilon):
    unpack("0.2.0", only=[run, "encoder", *sites])
    (before,) = RunFolder(Path(run)).summary().cycles
    assert "asks for no labels" in cli("resume", run, "--cycles", 3, status=2)
    if epsilon is not None:
        assert "policy.epsilon allows 8" in cli("resume", run, "--cycles", 2, status=2)
        assert RunFolder(Path(run)).summary().privacy.epsilon == 4
        edit_config("epsilon: 8", "epsilon: 18", "hill")
    cli("resume", run, "--cycles", 2)
    summary = RunFolder(Path(run)).summary()
    assert (summary.status, len(summary.cycles), summary.cycles[0]) == ("finished", 2, before)
    assert summary.privacy.epsilon == epsilon
