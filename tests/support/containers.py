"""Runs a bundle's Compose services without Docker: their commands, environment and mounts.

bubblewrap gives each a read-only root, no capabilities and a process namespace. Each service
has a network namespace of its own, and a site's node is wired to the server's by a veth pair.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml
from flower_processes import Processes, descendants, power_off
from kit import ROOT, wait_until

SERVER = "10.99.0.1"
CHECKOUT = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix, sys.prefix, ROOT]
CHECKOUT += [path for path in sys.path if path.endswith("site-packages")]


@dataclass
class Image:
    root: Path
    variables: dict
    working_dir: str


def available():
    probe = "ip link add name a type veth peer name b && bwrap --unshare-user --bind / / true"
    return not subprocess.run(f"unshare --net sh -c '{probe}'", shell=True).returncode


def interpolated(text, variables):
    def value(match):
        name, operator, default = match.groups()
        return variables[name] if operator == "?" else variables.get(name) or default

    return re.sub(r"\$\{(\w+):([-?])([^}]*)\}", value, text)


class Containers(Processes):
    """A service whose image is not among `images` runs from this checkout."""

    def __init__(self, folder, images=None):
        super().__init__(folder)
        self.images, self.sandboxes, self.commands, self.checks = images or {}, {}, {}, {}

    def add_bundle(self, machine, bundle, **variables):
        """Define each service as `machine-service`."""
        bundle = Path(bundle).absolute()
        lines = (bundle / ".env").read_text().splitlines()
        variables = dict(line.split("=", 1) for line in lines if line[:1].isalpha()) | variables
        compose = yaml.safe_load(interpolated((bundle / "compose.yaml").read_text(), variables))
        for key, service in compose["services"].items():
            name = f"{machine}-{key}"
            sandbox = [*self.new_network(name), *self._sandbox(machine, bundle, service)]
            self.sandboxes[name] = sandbox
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

    def execute(self, name, *command, mount=()):
        """As `docker compose exec` or `run` would."""
        words = list(self.sandboxes[name])
        words[words.index("--remount-ro") : 0] = mount
        subprocess.run([*map(str, words), *command], check=True)

    def healthy(self, name):
        return not subprocess.run(list(map(str, self.checks[name])), capture_output=True).returncode

    def power_off(self, name):
        power_off(descendants(self.running[name].pid))
        self.kill(name)

    def _sandbox(self, machine, bundle, service):
        (user, group), image = service["user"].split(":"), self.images.get(service["image"])
        words = ["bwrap", "--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"]
        if image is None:  # the checkout may be in root's home, so the user is root in disguise
            programs = f"{Path(sys.executable).parent}:/usr/bin:/bin"
            image = Image(None, {"PATH": programs, "PYTHONPATH": str(ROOT)}, "/")
            words += ["--unshare-user", "--uid", user, "--gid", group]
            parts, become = {path: path for path in CHECKOUT}, []
        else:
            words += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
            parts = {f"/{name}": image.root / name for name in ("usr", "etc", "source")}
            parts |= {f"/{name}": image.root / "usr" / name for name in ("bin", "lib", "lib64")}
            parts["/sys"] = "/sys"
            become = ["setpriv", "--reuid", user, "--regid", group, "--clear-groups"]
        words += ["--proc", "/proc", "--dev", "/dev"]
        for path in ("/dev/shm", *service["tmpfs"]):
            words += ["--perms", "1777", "--tmpfs", path]
        for target, source in parts.items():
            words += ["--ro-bind-try", source, target]
        for volume in service["volumes"]:
            if isinstance(volume, str):
                name, target = volume.split(":")
                source = self.folder / f"{machine}-volume-{name}"
                source.mkdir(exist_ok=True)
                volume = {"source": source, "target": target, "read_only": False}
            kind = "--ro-bind" if volume["read_only"] else "--bind"
            words += ["--dir", Path(volume["target"]).parent]
            words += [kind, bundle / volume["source"], volume["target"]]
        words += ["--remount-ro", "/", "--clearenv"]
        for key, value in (image.variables | service["environment"]).items():
            words += ["--setenv", key, value]
        # Entered as the user, since root without its capabilities may be refused.
        return [*words, *become, "env", "--chdir", service.get("working_dir", image.working_dir)]
