"""Folders of several projects behind one worker, and what each run learns of its own."""

from pathlib import Path

import pytest
from federations import NAMES, STAND_IN, make_sites
from releases import unpack
from sites import cli, edit_config, make_site
from unruly_grid import Network, answering, changed, deploy, stopped_at
from unruly_grid import quick_federation as quick_federation

import frugalfed
from frugalfed.client import activity
from frugalfed.client.by_project import projects_of
from frugalfed.client.routing import Projects
from frugalfed.nn import network as nn
from frugalfed.protocol.messages import Glance, Hello, Packet, RunSpec, SiteStatus
from frugalfed.results.run_folder import RunFolder
from frugalfed.server import further


def test_a_run_reaches_only_the_folder_of_its_project():
    for name in ("plain", "eye"):
        make_site(["a.png", "b.png"], name=name)
    assert "both have no project" in cli("site", "start", "plain", "eye", status=2)
    edit_config("project: null", "project: eye", "eye")
    worker = Projects(projects_of([Path("plain"), Path("eye")]))

    def greeted(project):
        settings = frugalfed.configure(f"project={project} device=cpu").for_sites()
        return worker(Packet.of(Hello(run=RunSpec(id="a" * 32, settings=settings)))).parse()

    assert greeted("eye").site == "eye"
    assert not Path("plain/sent.jsonl").exists()
    assert greeted("null").site == "plain"
    assert "no folder of this run's project" in greeted("lung").reason


@pytest.mark.system
def test_a_site_that_joins_is_held_to_the_runs_kind_of_label():
    make_sites([*NAMES, "zoo"])
    edit_config("findings: false", "findings: true", "zoo")
    stopped_at("publish")
    cli("federation", "add", "fed", "zoo")
    with pytest.raises(frugalfed.InputError, match="the run and zoo, one has findings"):
        deploy(Network(answering, [*NAMES, "zoo"]))


@pytest.mark.system
@pytest.mark.parametrize("private", [False, True])
def test_what_a_site_tells_of_its_features_and_is_told_of_more_cycles(private, monkeypatch):
    make_sites(labelled=True)
    unpack("0.2.0", only=["encoder"])
    run = "superlink=fed run_dir=run experiment=medical device=cpu query=none cycles=1"
    exact = [] if private else ["privacy.epsilon=null"]
    RunFolder.create(frugalfed.configure(run, *STAND_IN, *exact))
    seen, features = [], nn.Network.case_features

    def glancing(network, cases):
        if (job := activity.of(Path("west"))) is not None:
            glance = Packet.of(Glance(run=grid.last_task.parse().run, cycle=1))
            stranger = glance.parse().run.model_copy(update={"id": "b" * 32})
            assert grid.worker("west")(changed(glance, run=stranger)).parse() == SiteStatus()
            seen.append((job.total, grid.worker("west")(glance).parse()))
        return features(network, cases)

    monkeypatch.setattr(nn.Network, "case_features", glancing)
    folder = deploy(grid := Network())
    (total, said), *_ = seen
    counts = None if private else (0, total)
    assert said == SiteStatus(approval="given", stage="computing", features=counts)
    assert activity.of(Path("west")) is None

    with further.ordered(folder, 2):
        summary = deploy(grid := Network()).summary()
    assert (summary.status, len(summary.cycles), len(grid.approved)) == ("finished", 2, 3)
    if private:
        assert summary.privacy.epsilon == pytest.approx(12.3, abs=0.1)
        assert f"private at epsilon {summary.privacy.epsilon}" in grid.approved[0][1]
