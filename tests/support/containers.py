"""Runs a bundle's Compose services without Docker: their commands, environment and mounts.

bubblewrap gives each a read-only root, no capabilities and a process namespace. Each service
has a network namespace of its own, and a site's node is wired to the server's by a veth pair.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import yaml
from flower_processes import Processes, descendants
from kit import ROOT, wait_until

SERVER = "10.99.0.1"
IMAGE = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix, sys.prefix, ROOT]


def available():
    probe = "ip link add name a type veth peer name b && bwrap --unshare-user --bind / / true"
    return not subprocess.run(f"unshare --net sh -c '{probe}'", shell=True).returncode


def interpolated(text, variables):
    def value(match):
        name, operator, default = match.groups()
        return variables[name] if operator == "?" else variables.get(name, default)

    return re.sub(r"\$\{(\w+):([-?])([^}]*)\}", value, text)


class Containers(Processes):
    def __init__(self, folder):
        super().__init__(folder)
        self.commands, self.checks = {}, {}

    def add_bundle(self, machine, bundle, **variables):
        """Define each service as `machine-service`."""
        bundle = Path(bundle).absolute()
        compose = yaml.safe_load(interpolated((bundle / "compose.yaml").read_text(), variables))
        for key, service in compose["services"].items():
            name = f"{machine}-{key}"
            sandbox = [*self.new_network(name), *self._sandbox(machine, bundle, service)]
            self.commands[name] = [*sandbox, *service["command"]]
            self.checks[name] = [*sandbox, *service["healthcheck"]["test"][1:]]

    def new_network(self, name):
        holder = self.start(f"{name}.net", "unshare", "--net", "sleep", "infinity")
        wait_until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
        self.ip(name, "link set lo up")
        return self.entering(name)

    def entering(self, name):
        return ["nsenter", f"--net=/proc/{self.running[f'{name}.net'].pid}/ns/net"]

    def ip(self, name, *commands):
        for command in commands:
            subprocess.run([*self.entering(name), "ip", *command.split()], check=True)

    def wire(self, server, node, index):
        far = self.running[f"{node}.net"].pid
        self.ip(
            server,
            f"address replace {SERVER}/32 dev lo",
            f"link add name to{index} type veth peer name wan netns {far}",
            f"address add 10.98.{index}.1/24 dev to{index}",
            f"link set to{index} up",
        )
        self.ip(
            node,
            f"address add 10.98.{index}.2/24 dev wan",
            "link set wan up",
            f"route add {SERVER}/32 via 10.98.{index}.1",
        )

    def up(self):
        """Start whatever is not running, as `restart: unless-stopped` would."""
        for name, command in self.commands.items():
            if name not in self.running or self.running[name].poll() is not None:
                self.start(name, *command)

    def healthy(self, name):
        return not subprocess.run(list(map(str, self.checks[name])), capture_output=True).returncode

    def power_off(self, name):
        """Freeze everything first, so that no process has time to say goodbye."""
        pids = descendants(self.running[name].pid)
        for sent in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, sent)
        self.kill(name)

    def _sandbox(self, machine, bundle, service):
        user, group = service["user"].split(":")
        words = ["bwrap", "--unshare-user", "--uid", user, "--gid", group, "--unshare-pid"]
        words += ["--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        for path in service["tmpfs"]:
            words += ["--tmpfs", path]
        for path in IMAGE:
            words += ["--ro-bind-try", path, path]
        for volume in service["volumes"]:
            if isinstance(volume, str):
                source, target, *mode = volume.split(":")
                volume = {"source": source, "target": target, "read_only": mode == ["ro"]}
            source = bundle / volume["source"]
            if not volume["source"].startswith((".", "/")):
                source = self.folder / f"{machine}-volume-{volume['source']}"
                source.mkdir(exist_ok=True)
            words += ["--ro-bind" if volume["read_only"] else "--bind", source, volume["target"]]
        words += ["--remount-ro", "/", "--chdir", service.get("working_dir", "/"), "--clearenv"]
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        for key, value in {"PATH": path, **service["environment"]}.items():
            words += ["--setenv", key, value]
        return words
