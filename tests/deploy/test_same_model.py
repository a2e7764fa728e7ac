"""One run gives one model, however it is run."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from flower_processes import Processes
from kit import CBAFED, COMMAND, ROOT, TINY, rounds_done, run_command, summary_of, tiny, wait_until
from sites import cli
from tracing import addresses, outside

from frugalfed.deploy.child import environment

pytestmark = pytest.mark.processes
RUN = [*TINY, *CBAFED]


@pytest.fixture
def expected(tmp_path_factory):
    """Computed by the first test that asks, in whichever of pytest's workers."""
    own = tmp_path_factory.getbasetemp()
    kept = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "same-model"
    with FileLock(f"{kept}.lock"):
        if not kept.exists():
            result = tiny(*CBAFED)
            assert any(line["pseudo_labels"] and "residual_keep" in line for line in result.metrics)
            kept.write_text(result.model_sha256)
    return kept.read_text()


@pytest.fixture
def processes():
    # A Unix socket's path is limited to about 100 bytes, which pytest's folders can exceed.
    with tempfile.TemporaryDirectory() as folder, Processes(folder) as started:
        yield started


@pytest.fixture
def fleet(processes, monkeypatch):
    address, home = processes.superlink()
    monkeypatch.setenv("FLWR_HOME", str(home))
    return address


@pytest.fixture
def federation(processes, fleet):
    for index in range(2):
        processes.node(index, fleet, processes.virtual_worker(index))
    return processes


def flwr(*arguments):
    done = subprocess.run(
        ["flwr", *map(str, arguments)],
        env=environment(),
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_each_engine_which_tries_no_outside_address(engine, expected):
    command = [*COMMAND, "simulate", *RUN, f"engine={engine}", "engine.workers=2", "run_dir=run"]
    assert not outside(addresses(shlex.join(command)))
    assert summary_of("run")["model_sha256"] == expected


def test_killed_and_resumed(processes, expected, tmp_path):
    run = tmp_path / "run"
    processes.start("run", *COMMAND, "simulate", *RUN, "engine.workers=2", f"run_dir={run}")
    wait_until(lambda: rounds_done(run) >= 4)
    processes.kill("run")
    assert summary_of(run)["status"] == "running"
    assert "Going on after" in run_command("resume", run).stderr
    assert summary_of(run)["model_sha256"] == expected


def test_over_grpc_with_a_stop_and_a_killed_worker(federation, expected, tmp_path):
    run, home = tmp_path / "run", str(federation.folder / "operator")
    submit = federation.start(
        "submit", *COMMAND, "submit", "superlink=test", *RUN, f"run_dir={run}", FLWR_HOME=home
    )
    wait_until(lambda: rounds_done(run) >= 2 or submit.poll() is not None)
    federation.kill("worker1")  # first, or the run would end before it could be stopped
    submit.terminate()
    assert submit.wait(60) == 1, federation.log("submit")
    assert summary_of(run)["status"] == "stopped"
    federation.virtual_worker(1)
    done = run_command("resume", run, timeout=400)
    assert done.returncode == 0, done.stderr
    assert "Going on after" in done.stderr
    assert not any("Traceback" in federation.log(name) for name in ("node0", "node1", "worker0"))
    assert summary_of(run)["model_sha256"] == expected


def test_a_stock_supernode_beside_ours_with_submit_and_a_users_own_server_app(processes, fleet):
    processes.supernode(0, fleet, processes.virtual_worker(0))
    processes.node(1, fleet, processes.virtual_worker(1))
    overrides = [*RUN, "query=none", "cycles=1", "partition.labelled_sites=1", "rounds=1"]
    expected = tiny(*overrides).model_sha256
    cli("submit", "superlink=test", *overrides, "run_dir=run")
    assert summary_of("run")["model_sha256"] == expected
    config = f"overrides='{' '.join(overrides)}'"
    shown = flwr("run", ROOT / "examples/own_server_app", "--stream", "--run-config", config)
    assert f"model_sha256 {expected}" in shown


def test_an_apps_code_runs_at_a_stock_supernode_and_not_at_ours(processes, fleet, tmp_path):
    processes.supernode("stock", fleet, "absent.sock")
    processes.node("ours", fleet, "absent.sock")
    (tmp_path / "marks").mkdir()
    config = f"marks='{tmp_path / 'marks'}'"
    flwr("run", Path(__file__).with_name("marking_app"), "--stream", "--run-config", config)
    assert "runs no app that a server sends" in Path("replies").read_text()
    homes = [mark.read_text() for mark in Path("marks").iterdir()]
    assert homes == [str(processes.folder / "nodestock")]
    assert list(processes.folder.glob("nodestock/**/marking.py"))
    assert not list(processes.folder.glob("*ours/**/marking.py"))


def test_plain_flwr_run(processes, expected, monkeypatch, tmp_path):
    _, home = processes.superlink("--simulation", cwd=tmp_path)
    monkeypatch.setenv("FLWR_HOME", str(home))
    shown = flwr("run", ROOT, "--stream", "--run-config", f"overrides='{' '.join(RUN)}'")
    assert "Run folder" in shown
    (run,) = Path("runs").glob("flwr-*")
    assert summary_of(run)["model_sha256"] == expected
