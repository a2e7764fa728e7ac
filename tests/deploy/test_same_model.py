"""One run gives one model, however it is run."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from flower_processes import Processes
from kit import CBAFED, COMMAND, ROOT, TINY, rounds_done, summary_of, tiny, wait_until
from sites import cli
from tracing import addresses, outside

from frugalfed.flower.commands import environment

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


def simulating(engine):
    overrides = [*RUN, f"engine={engine}", "engine.workers=2", "run_dir=run"]
    return shlex.join([*COMMAND, "simulate", *overrides])


def test_on_ray_which_tries_no_outside_address(expected):
    assert not outside(addresses(simulating("ray")))
    assert summary_of("run")["model_sha256"] == expected


def test_in_two_processes_killed_and_resumed_which_tries_no_outside_address(expected):
    script = f"""
        {simulating("local")} &
        until [ "$(cat run/metrics.jsonl 2>/dev/null | wc -l)" -ge 4 ]; do
            kill -0 $!
            sleep 0.1
        done
        kill -KILL $!
        wait $! || true
    """
    assert not outside(addresses(script))
    assert summary_of("run")["status"] == "running"
    assert "Going on after" in cli("resume", "run")
    assert summary_of("run")["model_sha256"] == expected


def test_on_a_users_superlink_with_our_nodes_and_then_beside_a_stock_one(
    processes, expected, monkeypatch
):
    """Its parts share their processes, which take longer to start than the runs do."""
    fleet, home = processes.superlink()
    monkeypatch.setenv("FLWR_HOME", str(home))
    workers = [processes.virtual_worker(index) for index in range(2)]
    for index, worker in enumerate(workers):
        processes.node(index, fleet, worker)
    stop_and_resume_with_a_killed_worker(processes, expected)
    short = [*RUN, "query=none", "cycles=1", "partition.labelled_sites=1", "rounds=1"]
    expected = tiny(*short).model_sha256
    config = f"overrides='{' '.join(short)}'"
    shown = flwr("run", ROOT / "examples/own_server_app", "--stream", "--run-config", config)
    assert f"model_sha256 {expected}" in shown

    processes.stop("node0")
    processes.supernode("stock", fleet, workers[0])
    cli("submit", "superlink=test", *short, "run_dir=mixed")
    assert summary_of("mixed")["model_sha256"] == expected
    send_an_app_that_leaves_a_mark(processes)


def stop_and_resume_with_a_killed_worker(processes, expected):
    run, home = Path("run").absolute(), os.environ["FLWR_HOME"]
    submit = processes.start(
        "submit", *COMMAND, "submit", "superlink=test", *RUN, f"run_dir={run}", FLWR_HOME=home
    )
    wait_until(lambda: rounds_done(run) >= 2 or submit.poll() is not None)
    processes.kill("worker1")  # first, or the run would end before it could be stopped
    submit.terminate()
    assert submit.wait(60) == 1, processes.log("submit")
    assert summary_of(run)["status"] == "stopped"
    processes.virtual_worker(1)
    assert "Going on after" in cli("resume", run)
    assert not any("Traceback" in processes.log(name) for name in ("node0", "node1", "worker0"))
    assert summary_of(run)["model_sha256"] == expected


def send_an_app_that_leaves_a_mark(processes):
    """Its code runs at the stock SuperNode, and never reaches our node."""
    (marks := Path("marks").absolute()).mkdir()
    config = f"marks='{marks}'"
    flwr("run", Path(__file__).with_name("marking_app"), "--stream", "--run-config", config)
    assert "runs no app that a server sends" in Path("replies").read_text()
    assert [mark.read_text() for mark in marks.iterdir()] == [str(processes.folder / "nodestock")]
    copies = processes.folder.glob("*/**/marking.py")
    homes = {path.relative_to(processes.folder).parts[0] for path in copies}
    assert homes == {"superlink", "nodestock"}


def test_plain_flwr_run(processes, expected, monkeypatch, tmp_path):
    _, home = processes.superlink("--simulation", cwd=tmp_path)
    monkeypatch.setenv("FLWR_HOME", str(home))
    shown = flwr("run", ROOT, "--stream", "--run-config", f"overrides='{' '.join(RUN)}'")
    assert "Run folder" in shown
    (run,) = Path("runs").glob("flwr-*")
    assert summary_of(run)["model_sha256"] == expected
