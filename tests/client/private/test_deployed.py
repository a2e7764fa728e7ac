"""Deployed private runs: a site that leaves while a cycle trains, and more cycles after the end."""

import json
import math
from pathlib import Path

import pytest
from federations import NAMES, STAND_IN, make_sites
from private_runs import WHOLE
from releases import unpack
from sites import cli
from unruly_grid import Network, answering, deploy
from unruly_grid import quick_federation as quick_federation

import frugalfed
from frugalfed.client.release import noised
from frugalfed.nn.blueprint import SavedModel
from frugalfed.results.run_folder import RunFolder
from frugalfed.server import further

pytestmark = pytest.mark.system

SHORT = "cycles=1 rounds=2 strategy.warmup_rounds=1 strategy.pictures=8 device=cpu"


def created(*overrides):
    unpack("0.2.0", only=["encoder"])
    words = "superlink=fed run_dir=run experiment=medical", SHORT, *STAND_IN, *overrides
    return RunFolder.create(frugalfed.configure(*words))


def spent(site):
    return json.loads(cli("site", "audit", site, "--json"))["privacy"]["spent"]


def test_when_a_site_leaves_in_mid_cycle_the_others_repeat_a_round_with_more_noise(watched):
    make_sites([*NAMES, "zoo"], labelled=True)
    cli("federation", "add", "fed", "zoo")
    created("query=none query.pool=null")

    def zoo_leaves(site, task, reply):
        if (site, task.kind) == ("west", "train") and task.round == 2 and "zoo" in grid.online:
            grid.online.remove("zoo")
            cli("federation", "revoke", "fed", "zoo")
            watched["before"] = len(watched["deviations"])

    grid = Network(zoo_leaves, [*NAMES, "zoo"])
    assert deploy(grid).summary().status == "finished"
    assert [site for site, _ in grid.approved[4:]] == list(NAMES)  # each confirms the new roster
    tasks = [task.parse() for task, reply in grid.traffic if reply.kind == "summed"]
    rounds = [(len(each.run.roster), each.round) for each in tasks if each.kind == "train"]
    assert list(dict.fromkeys(rounds)) == [(4, 1), (4, 2), (3, 2), (3, 3)]
    # Every reply had noise of its own, so no two totals differ by just what zoo had added.
    replies = sum(reply.kind in ("summed", "sizes") for _, reply in grid.traffic)
    assert len(watched["deviations"]) == replies
    assert watched["deviations"][0] == pytest.approx(WHOLE / math.sqrt(3), abs=1e-3)
    later = watched["deviations"][watched["before"] + 1 :]
    assert later == pytest.approx([WHOLE / math.sqrt(2)] * len(later), abs=1e-3)
    assert max(watched["most"]) <= 1 + 1e-12
    assert spent("east") == pytest.approx(8)


def test_more_cycles_are_approved_and_charged_anew_and_state_the_combined_epsilon(
    watched, monkeypatch
):
    monkeypatch.setattr(noised, "SECONDS_PER_LABEL", (0, 0))
    make_sites(labelled=True)
    folder = created()
    deploy(Network(answering))
    first = len(watched["most"])
    with further.ordered(folder, 2):
        summary = deploy(grid := Network(answering)).summary()
    assert [site for site, _ in grid.approved] == list(NAMES)
    assert "come to epsilon 12." in grid.approved[0][1]
    assert 0.9 < max(watched["most"][first:]) <= 1 + 1e-12
    assert [summary.privacy.epsilon, spent("east")] == pytest.approx([12.3] * 2, abs=0.05)
    models = folder.cycle_model(1), folder.model_file
    epsilons = [SavedModel.read(each).description.guarantee.epsilon for each in models]
    assert epsilons == [8, summary.privacy.epsilon]
    Path("east/privacy/budget.json").unlink()
    cli("site", "audit", "east", "--recharge")
    assert spent("east") == pytest.approx(12.3, abs=0.05)
