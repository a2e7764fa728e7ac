"""Real Flower processes on loopback, each in a process group that the test ends."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from federations import approve_once_asked
from kit import COMMAND, wait_until
from sites import cli

from frugalfed.deploy.child import free_port, is_listening
from frugalfed.flower.commands import environment


def descendants(ancestor):
    parents = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            parents[int(path.name)] = int((path / "stat").read_text().rpartition(")")[2].split()[1])
    found = [ancestor]
    for pid in found:
        found += [child for child, parent in parents.items() if parent == pid]
    return found[1:]


def find_process(ancestor, words):
    """The id of the first process below that one whose command holds those words, or None."""
    for pid in descendants(ancestor):
        with suppress(OSError):
            if words.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" "):
                return pid
    return None


def power_off(pids):
    """Freeze them all first, so that no process has time to say goodbye."""
    for sent in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, sent)


class Processes:
    def __init__(self, folder):
        self.folder, self.running = Path(folder), {}

    def start(self, name, *command, cwd=None, **variables):
        variables = {"FLWR_HOME": str(self.folder / name), **variables}
        with (self.folder / f"{name}.log").open("a") as log:
            self.running[name] = subprocess.Popen(
                [str(word) for word in command],
                env=environment() | variables,
                cwd=cwd or self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.running[name]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def stop(self, name):
        self.running[name].terminate()
        self.running[name].wait(30)
        self.kill(name)

    def kill(self, name):
        process = self.running.pop(name)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for name, process in self.running.items():
            if (failure or "pytest" in sys.modules) and (shown := self.log(name)[-3000:]):
                print(f"--- {name}\n{shown}")  # pytest shows it after a failure
            process.terminate()  # lets Flower end the children that it put in other groups
        for name, process in list(self.running.items()):
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            self.kill(name)

    def superlink(self, *flags, cwd=None):
        """Start one, and return its Fleet API's address and a FLWR_HOME that names it `test`."""
        control, fleet = free_port(), f"127.0.0.1:{free_port()}"
        self.start(
            "superlink",
            *("flower-superlink", "--insecure", "--disable-runtime-dependency-installation"),
            *("--port", control, "--fleet-api-address", fleet, *flags),
            cwd=cwd,
        )
        home = self.folder / "operator"
        home.mkdir()
        (home / "config.toml").write_text(
            f'[superlink]\ndefault = "test"\n'
            f'[superlink.test]\naddress = "127.0.0.1:{control}"\ninsecure = true\n'
        )
        wait_until(lambda: is_listening(control))
        return fleet, home

    def virtual_worker(self, index):
        return self.worker(index, "--virtual", index, "--state", self.folder / f"state{index}")

    def worker(self, index, *arguments):
        path = self.folder / f"{index}.sock"
        path.unlink(missing_ok=True)
        self.start(f"worker{index}", *COMMAND, "site", "worker", "--socket", path, *arguments)
        wait_until(path.exists)
        return path

    def node(self, index, fleet, worker):
        bundle, (host, port) = self.folder / f"bundle{index}", fleet.split(":")
        bundle.mkdir()
        text = f"{{format: 1, host: {host}, port: {port}, insecure: true, site: site{index}}}"
        (bundle / "bundle.yaml").write_text(text)
        arguments = ("--bundle", bundle, "--socket", worker)
        self.start(f"node{index}", *COMMAND, "site", "node", *arguments, cwd=bundle)

    def supernode(self, index, fleet, worker):
        self.start(
            f"node{index}",
            *("flower-supernode", "--insecure", "--superlink", fleet, "--port", free_port()),
            *("--node-config", f'worker="{worker}"'),
        )


class Lab(Processes):
    """A federation in `fed`, with TLS and keys, run by the commands of the guide."""

    def init(self, sites, *flags):
        self.port = free_port()
        where = ("--host", "localhost", "--port", self.port)
        cli("federation", "init", "fed", *where, "--sites", ",".join(sites), *flags)

    def serve(self, *flags):
        before = self.log("server").count("Serving") if Path("server.log").exists() else 0
        self.start("server", *COMMAND, "federation", "start", "fed/server", *flags)
        wait_until(lambda: self.log("server").count("Serving") > before)

    def join(self, name, *more):
        self.start(name, *COMMAND, "site", "start", name, *more, "--bundle", f"fed/sites/{name}")

    def stock_node(self, name, worker):
        bundle = f"fed/sites/{name}"
        self.start(
            f"{name}-stock",
            *("flower-supernode", "--superlink", f"localhost:{self.port}", "--port", free_port()),
            *("--root-certificates", f"{bundle}/ca.crt", "--node-config", f'worker="{worker}"'),
            *("--auth-supernode-private-key", f"{bundle}/site.key"),
        )

    def submit(self, *overrides):
        (self.folder / "submit.log").unlink(missing_ok=True)
        return self.start("submit", *COMMAND, "submit", "superlink=fed", "run_dir=run", *overrides)

    def approve(self, sites):
        """Wait until each of those sites has been asked, and approve as the guide says."""
        return approve_once_asked(sites)

    def says(self, name, text):
        wait_until(lambda: text in self.log(name))
        assert "Traceback" not in self.log(name)
