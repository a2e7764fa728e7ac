"""The roster of a deployed run: who vouches for it, and how it changes between cycles."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from federations import NAMES, approve_waiting, make_sites
from releases import unpack
from safetensors.numpy import load_file
from sites import answer_requests, check, cli
from unruly_grid import Network, answering, changed, deploy, stopped_at
from unruly_grid import quick_federation as quick_federation

from frugalfed import FrugalfedError
from frugalfed.client.gate import credentials
from frugalfed.client.gate.keys import RunKey
from frugalfed.protocol.roster import Member, fingerprint
from frugalfed.results.run_folder import RunFolder

pytestmark = pytest.mark.system

MASKED = ["secure=true", "query=random"]


def enrolled_sites():
    make_sites(labelled=True)
    cli("federation", "init", "tls", "--host", "localhost", "--sites", ",".join(NAMES))
    for name in NAMES:
        cli("site", "enrol", name, "--bundle", f"tls/sites/{name}")


def invented(bundle, run):
    """An entry for east with an identity and a key that the holder of that bundle has made."""
    credentials.enrol(Path(bundle), Path(bundle))
    return credentials.signed(Path(bundle, "secure"), run, Member(name="east", key=RunKey().public))


def test_neither_the_server_nor_the_operator_can_swap_a_sites_key():
    enrolled_sites()
    grid, pin = stopped_at("pin", *MASKED)
    run = pin.parse().run
    east, *others = run.roster

    def reply_with(member):
        forged = run.model_copy(update={"roster": (member, *others)})
        return grid.worker("west")(changed(pin, run=forged, attempt=1)).parse()

    cli("federation", "init", "other", "--host", "localhost", "--sites", "east")
    of_another_run = credentials.signed(Path("east/secure"), "b" * 32, east)
    for member, reason in (
        (east.model_copy(update={"key": RunKey().public}), "has not signed its masking key"),
        (of_another_run, "has not signed its masking key"),
        (east.model_copy(update={"name": "south"}), "authority does not vouch"),
        (east.model_copy(update={"certificate": None}), "authority does not vouch"),
        (invented("other/sites/east", run.id), "authority does not vouch"),
    ):
        assert reason in reply_with(member).reason
    # The operator holds site.key, so this one is certified. Its fingerprint gives it away.
    assert reply_with(invented("tls/sites/east", run.id)).unapproved
    assert fingerprint(run.roster) in dict(grid.approved)["west"]
    shown = cli("site", "approve", "west")
    assert f"last confirmed here: east, north, west ({fingerprint(run.roster)})" in shown
    # Even approved, a cycle is never served under two rosters.
    approve_waiting("west")
    assert "under another roster" in reply_with(invented("tls/sites/east", run.id)).reason


def test_each_run_has_keys_of_its_own_which_end_with_it():
    enrolled_sites()
    Path("west/secure/key.json").write_text("{}")
    first, second = (
        deploy(Network(), *MASKED, "query=none", "cycles=1", run=run).roster() for run in "ab"
    )
    assert fingerprint(first) == fingerprint(second)
    assert len({member.key for member in (*first, *second)}) == 6
    assert not list(Path().glob("*/secure/**/key.json")) + list(Path().glob("*/secure/runs/*"))


def test_a_bundle_without_a_certificate_is_told_how_to_get_one():
    make_sites(["east"])
    cli("federation", "init", "tls", "--host", "localhost", "--sites", "east")
    Path("tls/sites/east/site.crt").unlink()
    enrol = "site", "enrol", "east", "--bundle", "tls/sites/east"
    assert "federation upgrade" in cli(*enrol, status=2)
    with pytest.raises(FrugalfedError, match="federation upgrade"):
        credentials.signed(Path("east/secure"), "b" * 32, Member(name="east"))
    cli("federation", "upgrade", "tls")
    cli(*enrol)


def test_a_dead_site_is_replaced_while_a_cycle_waits_for_labels(monkeypatch):
    make_sites([*NAMES, "zoo"])
    append_log = RunFolder.append_log

    def add_when_told(folder, text):
        append_log(folder, text)
        if "asks for no label until another has joined" in text:
            cli("federation", "add", "fed", "zoo")
            grid.online.append("zoo")

    def west_dies(site, task, reply):
        if (site, task.kind) == ("west", "request") and task.cycle == 2:
            grid.online.remove("west")
            cli("federation", "revoke", "fed", "west")
        elif task.kind == "request" and (task.cycle == 1 or "zoo" in grid.online):
            answer_requests(site)

    monkeypatch.setattr(RunFolder, "append_log", add_when_told)
    grid = Network(west_dies)
    folder = deploy(grid, *MASKED)
    assert "The roster is now east, north, zoo." in folder.log_file.read_text()
    assert [site for site, _ in grid.approved] == [*NAMES, "east", "north", "zoo"]
    assert "subtract the totals over two rosters" in grid.approved[3][1]
    assert [check(site)["labelled"] for site in ("east", "north", "zoo")] == [24, 24, 12]
    assert [cycle.labels for cycle in folder.summary().cycles] == [36, 60]


@pytest.mark.parametrize("secure", ["true", "false"])
def test_a_new_site_joins_at_the_next_cycle_once_every_site_has_confirmed(secure):
    make_sites([*NAMES, "zoo"])
    asked = []

    def add_a_site(site, task, reply):
        if task.kind == "train" and "zoo" not in grid.online:
            cli("federation", "add", "fed", "zoo")
            grid.online.append("zoo")
        if task.kind == "request" and len(task.run.roster) == 4:
            asked.append(len(grid.approved))
        answering(site, task, reply)

    grid = Network(add_a_site)
    folder = deploy(grid, *MASKED, f"secure={secure}")
    assert set(asked) == {3 + 4}
    assert [cycle.labels for cycle in folder.summary().cycles] == [36, 84]


def test_a_site_that_leaves_in_mid_cycle_stops_an_exact_run_until_it_is_back():
    make_sites(labelled=True)
    stopped_at("train", *MASKED, "query=none", "cycles=1", round=2)
    cli("federation", "revoke", "fed", "west")
    with pytest.raises(FrugalfedError, match="west left in the middle of cycle 1"):
        deploy(grid := Network())
    assert {task.kind for task, _ in grid.traffic} <= {"hello"}
    cli("federation", "add", "fed", "west")
    shutil.rmtree("west/secure/runs")  # nor does a lost masking key need anybody's word
    assert deploy(grid := Network()).summary().status == "finished"
    assert not grid.approved


def test_a_deployed_secure_run_of_the_last_release_finishes_once_its_sites_have_approved():
    names = ["centre", "east", "west"]
    expected = unpack("0.2.0", only=["waiting/secure", "encoder", *names])
    cli("federation", "init", "tls", "--host", "localhost", "--sites", ",".join(names))
    for name in names:
        cli("site", "enrol", name, "--bundle", f"tls/sites/{name}")  # as `site start` does
    cli("federation", "add", "fed", "centre")
    file = Path("waiting/secure/config.yaml")
    as_deployed = {"superlink": str(Path("fed").absolute()), "sites": names}
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | as_deployed))
    folder = deploy(grid := Network(answering, names), run="waiting/secure")
    assert [site for site, _ in grid.approved] == names
    assert "north is in the federation, but not in this run's" in folder.log_file.read_text()
    head = load_file(folder.model_file)["head.weight"]
    np.testing.assert_allclose(head, expected["heads"]["waiting/secure"], atol=1e-3)
