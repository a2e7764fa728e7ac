"""A federation from `federation init`, with TLS and keys, as real Flower processes on loopback."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from federations import NAMES, RUN, STAND_IN, make_sites, on_one_machine, waiting_in
from flower_processes import Lab, descendants, find_process
from kit import COMMAND, rounds_done, summary_of, wait_until
from releases import unpack
from sites import answer_requests, check, cli, edit_config

from frugalfed.deploy import certificates
from frugalfed.deploy.bundles import read_site_bundle
from frugalfed.deploy.child import free_port, is_listening
from frugalfed.flower.fleet import Disconnected, Fleet
from frugalfed.results.run_folder import RunFolder

pytestmark = pytest.mark.processes


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as started:
        yield started


def fleet_of(bundle):
    folder = Path(bundle)
    return Fleet(folder, read_site_bundle(folder), certificates.read_site_key(folder / "site.key"))


def status():
    return json.loads(cli("status", "fed", "--json"))


@pytest.mark.needs("ss", "tinyproxy")
def test_one_federation_from_its_first_day_to_a_sites_replacement(lab, monkeypatch):
    """Its parts share their processes, which take longer to start than the runs do."""
    make_sites([*NAMES, "zoo"])
    for name in NAMES:  # or so few held-out patients would score only the pilot
        edit_config("min_images: 5", "min_images: 1", name)
    lab.init(NAMES)
    connect_through_a_proxy_once_the_certificate_is_renewed(lab, monkeypatch)
    turn_strangers_away_with_the_reason(lab)
    wait_for_labels_through_a_restart_and_give_the_pilots_model_by_secure_sums(lab)
    leave_out_a_frozen_site_until_it_is_restarted(lab)
    run_privately_by_default_and_replace_a_site_between_cycles(lab)


def connect_through_a_proxy_once_the_certificate_is_renewed(lab, monkeypatch):
    from flwr.client.grpc_rere_client import node_auth_client_interceptor as signing

    certificates.certify_server(Path("fed/authority"), Path("fed/server"), "localhost", days=-0.5)
    assert "federation renew" in cli("status", "fed")
    proxy = free_port()
    config = f"Port {proxy}\nListen 127.0.0.1\nLogLevel Connect\nBasicAuth me secret\n"
    Path("proxy.conf").write_text(config)
    lab.start("proxy", "tinyproxy", "-d", "-c", "proxy.conf")
    lab.join("west")
    lab.says("west", "Cannot reach localhost")
    lab.start("server", *COMMAND, "federation", "start", "fed/server", "--hook", "cat >> events")
    lab.join("east", "--proxy", f"http://me:secret@127.0.0.1:{proxy}")
    lab.says("west", "certificate has expired")
    cli("federation", "renew", "fed")
    for name in ("east", "west"):
        lab.says(name, "Connected to")
    lab.says("proxy", f"CONNECT localhost:{lab.port}")
    for pid in (lab.running["east"].pid, *descendants(lab.running["east"].pid)):
        assert b"secret" not in Path(f"/proc/{pid}/cmdline").read_bytes()

    now = signing.now()
    with fleet_of("fed/sites/north") as fleet, monkeypatch.context() as patch:
        assert fleet.leave(fleet.join())
        patch.setattr(signing, "now", lambda: now.replace(year=now.year + 4))
        with pytest.raises(Disconnected, match="clocks differ"):
            fleet.join()


def turn_strangers_away_with_the_reason(lab):
    shutil.copytree("fed/sites/north", "unknown")
    certificates.make_site_key(Path("unknown/site.key"))
    shutil.copytree("fed/sites/north", "other")
    certificates.make_authority(Path("other"))
    for bundle, reason in (
        ("unknown", "does not know the key of north"),
        ("other", "not signed by this bundle's ca.crt"),
        ("fed/sites/west", "another machine is using this bundle"),
    ):
        with fleet_of(bundle) as fleet, pytest.raises(Disconnected, match=reason):
            fleet.join()
    assert status()["sites"] == {"east": "connected", "north": "not connected", "west": "connected"}
    listening = subprocess.check_output(["ss", "-Htlnp"], text=True).splitlines()
    ours = {
        f"pid={pid}," for name in ("server", "west") for pid in descendants(lab.running[name].pid)
    }
    addresses = [line.split()[3] for line in listening if any(pid in line for pid in ours)]
    assert len(addresses) == 2  # the Fleet and Control APIs; a site listens nowhere
    assert all("127.0.0.1" in address for address in addresses)
    lab.join("north")


def wait_for_labels_through_a_restart_and_give_the_pilots_model_by_secure_sums(lab):
    expected = on_one_machine(*RUN, "secure=true", "compare_alone=true")
    assert expected["cycles"][-1]["over_alone"]["gain"]["images"]
    assert all(line["pseudo_labels"] for line in RunFolder(Path("pilot")).metrics()[1::2])
    submit = lab.submit(*RUN, "secure=true", "compare_alone=true")
    lab.approve(NAMES)
    wait_until(lambda: waiting_in("run", 1))
    assert status()["sites"] == dict.fromkeys(NAMES, "connected")
    assert status()["runs"][0]["owed"] == dict.fromkeys(NAMES, 12)
    assert "12 from east, 12 from north, 12 from west" in cli("status", "fed")
    for name in NAMES:
        answer_requests(name)
    wait_until(lambda: waiting_in("run", 2), 300)
    answer_requests("east")

    lab.kill("server")
    wait_until(lambda: not is_listening(lab.port))
    shutil.rmtree("fed/server/state/flwr")
    lab.serve("--hook", "cat >> events")
    lab.says("submit", "waiting for labels: 12 from north, 12 from west")
    for name in NAMES:
        answer_requests(name)
    assert submit.wait(300) == 0, lab.log("submit")
    assert summary_of("run")["model_sha256"] == expected["model_sha256"]
    assert summary_of("run")["cycles"] == expected["cycles"]
    assert [check(name)["labelled"] for name in NAMES] == [24] * 3
    wait_until(lambda: Path("events").exists() and Path("events").read_text())
    assert json.loads(Path("events").read_text())["event"] == "finished"
    assert not [name for name in (*NAMES, "server") if "Traceback" in lab.log(name)]
    sent = [json.loads(line) for line in Path("west/sent.jsonl").read_text().splitlines()]
    assert sum("round" in line and bool(line["arrays"]) for line in sent) == 4


def leave_out_a_frozen_site_until_it_is_restarted(lab):
    config = Path("north/site.yaml")
    config.write_text(config.read_text().replace("name: north", "name: east"))
    rules = "query=none", "rounds=9999", "quorum=2", "deadline_seconds=15"
    submit = lab.submit(*RUN, *rules, "run_dir=second")
    lab.approve(NAMES)

    def left_out():
        *_, last, _ = Path("second/metrics.jsonl").read_bytes().split(b"\n")
        return json.loads(last).get("left_out")

    wait_until(lambda: rounds_done("second") and left_out() is None, 300)
    os.kill(find_process(lab.running["west"].pid, "site worker"), signal.SIGSTOP)
    wait_until(lambda: left_out() == ["west"])
    wait_until(lambda: left_out() is None, 300)
    lab.says("west", "missed a deadline, and is restarted")
    for text in ("west is left out", "west is back", "north, known by its key, calls itself"):
        lab.says("submit", text)
    submit.terminate()
    assert submit.wait(90) == 1
    config.write_text(config.read_text().replace("name: east", "name: north"))
    wait_until(lambda: status()["runs"][1]["status"] == "stopped")


def run_privately_by_default_and_replace_a_site_between_cycles(lab):
    unpack("0.2.0", only=["encoder"])
    submit = lab.submit("experiment=medical", *STAND_IN, "run_dir=third")
    lab.says("submit", "This run is private (epsilon 8")
    for name in NAMES:
        lab.says("submit", f"{name} is awaited")
        assert last_sent(name)["header"]["unapproved"]
        assert not check(name)["requested"]
    lab.approve(NAMES)

    def answer_until(condition, sites):
        def step():
            assert submit.poll() in (None, 0), lab.log("submit")
            for name in sites if waiting_in("third", 1) or "zoo" in sites else ():
                answer_requests(name)
            return condition()

        wait_until(step, 300, pause=0.5)

    answer_until(lambda: waiting_in("third", 2), NAMES)
    cli("federation", "revoke", "fed", "west")
    lab.says("west", "does not know the key of west")
    lab.stop("west")
    lab.says("submit", "asks for no label until another has joined")
    cli("federation", "add", "fed", "zoo")
    lab.join("zoo")
    lab.approve(now := ("east", "north", "zoo"))
    answer_until(lambda: submit.poll() is not None, now)

    summary = summary_of("third")
    assert (summary["status"], summary["privacy"]["epsilon"]) == ("finished", 8)
    # A handful of held-out patients gives noised counts, and too little for a percentage.
    assert [len(cycle["noised"]["right"]) for cycle in summary["cycles"]] == [3, 3, 3]
    assert "counted with noise" in lab.log("submit")
    assert status()["sites"]["west"] == "revoked"
    for name in now:
        assert "spent epsilon 8.00" in cli("site", "audit", name)
        assert last_sent(name)["secure"]
        assert not list(Path(name, "secure/runs").iterdir())
        assert "Traceback" not in lab.log(name)


def last_sent(site):
    """Apart from the site's stage, which the server asks for at any time."""
    lines = map(json.loads, Path(site, "sent.jsonl").read_text().splitlines())
    return [line for line in lines if line["asked"] != "glance"][-1]
