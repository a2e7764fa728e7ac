"""Every use of Flower's `flwr` command, so that a change in it touches this module alone."""

import json
import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import tomli_w

from frugalfed.core.errors import InputError
from frugalfed.core.messages import VERSION

TIMEOUT_SECONDS = 120


def environment() -> dict[str, str]:
    """Flower's programs start each other by name, so ours must be first on the path."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    return os.environ | {"PATH": path}


def check_connection(superlink: str) -> None:
    _flwr(superlink, "ls", "--limit", "1")


def start_run(superlink: str, run_dir: Path) -> str:
    """Start our ServerApp on a run folder, and return Flower's id for that attempt."""
    components = {"serverapp": "frugalfed.server.app:app", "clientapp": "frugalfed.client.app:app"}
    app = {"publisher": "frugalfed", "components": components, "config": {"run-dir": str(run_dir)}}
    project = {"project": {"name": "frugalfed", "version": VERSION}, "tool": {"flwr": {"app": app}}}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pyproject.toml").write_text(tomli_w.dumps(project), encoding="utf-8")
        return str(_flwr(superlink, "run", folder)["run-id"])


def run_status(superlink: str, run_id: str) -> str:
    """Such as `running` or `finished:failed`."""
    return str(_flwr(superlink, "ls", "--run-id", run_id)["runs"][0]["status"])


def stop_run(superlink: str, run_id: str) -> None:
    _flwr(superlink, "stop", run_id)


def _flwr(superlink: str, *arguments: str) -> dict[str, Any]:
    command = ["flwr", *arguments, "--format", "json", "--", superlink]
    try:
        done = subprocess.run(
            command, env=environment(), capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
        answer: dict[str, Any] = json.loads(done.stdout)
        if answer["success"]:
            return answer
        reason = answer["error-message"]
    except subprocess.TimeoutExpired:
        reason = f"no answer in {TIMEOUT_SECONDS} s"
    except json.JSONDecodeError:
        reason = done.stderr or done.stdout
    raise InputError(
        f"superlink={superlink}: {' '.join(reason.split()).rstrip('.')}. Check that the SuperLink "
        f"runs, and that Flower's config.toml has a [superlink.{superlink}] with its address."
    )
