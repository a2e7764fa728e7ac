"""Every use of Flower's commands, so that a change in them touches only this."""

import json
import os
import subprocess
import sysconfig
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import tomli_w

from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes

TIMEOUT_SECONDS = 120
OWN_NAME = "federation"


def environment(**variables: str) -> dict[str, str]:
    """Flower's programs start each other by name, and reach each other past any proxy."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    direct = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
    )
    return os.environ | {"PATH": path, "no_proxy": direct, **variables}


def superlink_command(
    bundle: Path, insecure: bool, fleet: str, control_port: int
) -> list[str | Path | int]:
    """Its state stays in memory: the record restores the sites, and checkpoints the runs."""
    secure: list[str | Path] = [
        *("--ssl-ca-certfile", bundle / "ca.crt", "--enable-supernode-auth"),
        *("--ssl-certfile", bundle / "server.pem", "--ssl-keyfile", bundle / "server.pem"),
    ]
    return [
        *("flower-superlink", "--disable-runtime-dependency-installation"),
        *("--fleet-api-address", fleet, "--host", "127.0.0.1", "--port", control_port),
        *(["--insecure"] if insecure else secure),
    ]


def app_project(run_dir: Path) -> str:
    """The `pyproject.toml` of an app that runs the installed ServerApp on that folder."""
    parts = {"serverapp": "frugalfed.deploy.entry:app", "clientapp": "frugalfed.client.app:app"}
    app = {"publisher": "frugalfed", "components": parts, "config": {"run-dir": str(run_dir)}}
    project = {"name": "frugalfed", "version": version("frugalfed")}
    return tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}})


@dataclass(frozen=True)
class Control:
    """A SuperLink's Control API, by its name in the `config.toml` of a Flower home."""

    name: str
    home: Path | None = None

    @classmethod
    def write(cls, home: Path, port: int, authority: Path | None) -> Self:
        trust = {"insecure": True} if authority is None else {"root-certificates": str(authority)}
        config = {
            "superlink": {"default": OWN_NAME, OWN_NAME: {"address": f"127.0.0.1:{port}", **trust}}
        }
        write_bytes(home / "config.toml", tomli_w.dumps(config).encode())
        return cls(OWN_NAME, home)

    def check(self) -> None:
        self._flwr("ls", "--limit", "1")

    def start_run(self, run_dir: Path) -> str:
        """Start our ServerApp on a run folder, and return Flower's id for that attempt."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "pyproject.toml").write_text(app_project(run_dir), encoding="utf-8")
            return str(self._flwr("run", folder)["run-id"])

    def has_ended(self, run_id: str) -> bool:
        return str(self._flwr("ls", "--run-id", run_id)["runs"][0]["status"]).startswith("finished")

    def stop_run(self, run_id: str) -> None:
        self._flwr("stop", run_id)

    def _flwr(self, *arguments: str) -> dict[str, Any]:
        command = ["flwr", *arguments, "--format", "json", "--", self.name]
        variables = environment(**({"FLWR_HOME": str(self.home)} if self.home else {}))
        try:
            done = subprocess.run(
                command, env=variables, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
            )
            answer: dict[str, Any] = json.loads(done.stdout)
            if answer["success"]:
                return answer
            reason = answer["error-message"]
        except subprocess.TimeoutExpired:
            reason = f"no answer in {TIMEOUT_SECONDS} s"
        except json.JSONDecodeError:
            reason = done.stderr or done.stdout
        raise InputError(f"superlink={self.name}: {' '.join(reason.split()).rstrip('.')}.")
