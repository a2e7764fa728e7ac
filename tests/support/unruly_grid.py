"""A deployed run's server in this process, with real workers and a grid that misbehaves."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from federations import NAMES, RUN, approve_waiting
from flwr.app import Message
from sites import answer_requests, cli

import frugalfed
from frugalfed.client.parts import Parts
from frugalfed.client.worker import real_worker
from frugalfed.deploy.server_state import ServerState
from frugalfed.flower.grid import SimpleGrid, act_as_server
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.results.run_folder import RunFolder
from frugalfed.server import meeting, quorum, waiting
from frugalfed.server.app import run_deployed

TRAIN = ["query=none", "rounds=3", "quorum=2"]
PLAIN = [*RUN, "secure=false", "query=random"]


class Network(SimpleGrid):
    """`tamper(site, task, reply)` returns the reply to deliver, and may set `delay`.

    With `approving`, each site's people approve at once whatever they are asked.
    """

    def __init__(self, tamper=None, names=NAMES, approving=True):
        self.approving, self.approved = approving, []
        act_as_server()
        self.tamper, self.online, self.delay = tamper, list(names), 0
        self.since = "monday"
        self.glances = []
        self.traffic, self.pulled, self._replies, self._workers = [], [], {}, {}

    def get_node_ids(self):
        return [int.from_bytes(name.encode()) for name in self.online]

    def get_nodes(self):
        return [
            SimpleNamespace(node_id=node, last_activated_at=self.since)
            for node in self.get_node_ids()
        ]

    def worker(self, site):
        if site not in self._workers:
            self._workers[site] = real_worker(Path(site), Parts(), write_through=True, remote=True)
        return self._workers[site]

    def push_messages(self, tasks):
        ids = []
        for message in tasks:
            site = message.metadata.dst_node_id.to_bytes(8).lstrip(b"\0").decode()
            task, self.delay = Packet.from_record(message.content), 0
            if task.kind == "glance":  # these come by the clock
                reply = self.worker(site)(task)
                self.glances.append((site, reply.parse()))
                ids.append(f"glance {len(self.glances)}")
            else:
                reply = self._answer(site, task)
                ids.append(str(len(self.traffic)))
            due = time.monotonic() + self.delay
            self._replies[ids[-1]] = due, Message(reply.to_record(), reply_to=message)
        return ids

    def _answer(self, site, task):
        self.last_task = task
        reply = self.worker(site)(task)
        if self.approving and getattr(reply.parse(), "unapproved", False):
            self.approved.append((site, approve_waiting(site)))
            reply = self.worker(site)(task)
        reply = (self.tamper and self.tamper(site, task.parse(), reply)) or reply
        self.traffic.append((task, reply))
        return reply

    def pull_messages(self, ids):
        ready = [key for key in ids if self._replies[key][0] <= time.monotonic()]
        self.pulled += [key for key in ready if key.isdigit()]
        return [self._replies[key][1] for key in ready]


@pytest.fixture(autouse=True)
def quick_federation(monkeypatch):
    """For every test of a module that imports it: `fed`, and short waits."""
    monkeypatch.setattr(quorum, "RETRY_SECONDS", (0.1, 0.1))
    monkeypatch.setattr(quorum, "DIRECTORY_SECONDS", 0.01)
    monkeypatch.setattr(quorum, "GATHER_SECONDS", 2)
    monkeypatch.setattr(meeting, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(waiting, "POLL_SECONDS", (0, 0))
    cli(
        "federation", "init", "fed", "--host", "localhost", "--sites", ",".join(NAMES), "--insecure"
    )


def deploy(grid, *overrides, run="run", write_report=lambda folder: None):
    if not Path(run).exists():
        RunFolder.create(frugalfed.configure("superlink=fed", f"run_dir={run}", *PLAIN, *overrides))
    folder = RunFolder(Path(run))
    run_deployed(grid, folder, write_report)
    return folder


@contextmanager
def going(grid, *overrides, **options):
    """The run, in a thread, so that the test can give commands. It must end with the block."""
    if not Path("run").exists():
        RunFolder.create(frugalfed.configure("superlink=fed", "run_dir=run", *PLAIN, *overrides))
    ServerState(Path("fed")).submit(folder := RunFolder(Path("run")))
    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(deploy, grid, **options)
        try:
            yield folder
            ended.result(180)
        finally:
            grid.get_nodes = None  # which ends it, if the test has failed


class Stop(BaseException):
    """Ends a run in the middle, as a kill would."""


def stopped_at(kind, *overrides, site="west", **fields):
    """The grid of a run that was killed once that site had answered such a task, and the task."""

    def stop(name, task, reply):
        if (name, task.kind) == (site, kind) and task.model_copy(update=fields) == task:
            raise Stop
        answering(name, task, reply)

    grid = Network(stop)
    with pytest.raises(Stop):
        deploy(grid, *overrides)
    return grid, grid.last_task


def changed(packet, **fields):
    return Packet.of(packet.parse().model_copy(update=fields), packet.arrays)


def answering(site, task, reply):
    if isinstance(task, messages.Request):
        answer_requests(site)


def left_out(folder):
    return [line.get("left_out") for line in folder.metrics()]
