"""Every use of Flower's commands and Control API, so that a change in them touches only this."""

import json
import ssl
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import httpx
import tomli_w
from flwr.proto import control_pb2

from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.deploy.child import environment
from frugalfed.protocol.membership import as_pem

TIMEOUT_SECONDS = 120
OWN_NAME = "federation"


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


class Register:
    """The keys of our own SuperLink. Its API is called directly: `flwr` takes a second per key."""

    def __init__(self, home: Path) -> None:
        link = tomllib.loads((home / "config.toml").read_text("utf-8"))["superlink"][OWN_NAME]
        authority = link.get("root-certificates")
        self._url = f"{'https' if authority else 'http'}://{link['address']}/v1/control"
        self._trust = ssl.create_default_context(cafile=authority) if authority else False

    def add(self, public_key: str) -> str:
        """Let that key connect, and return its node's id."""
        request = control_pb2.RegisterNodeRequest(public_key=as_pem(public_key))
        answer = self._post("register-node", request.SerializeToString())
        return str(control_pb2.RegisterNodeResponse.FromString(answer).node_id)

    def states(self) -> dict[str, str]:
        nodes = control_pb2.ListNodesResponse.FromString(self._post("list-nodes", b"")).nodes_info
        return {str(node.node_id): node.status for node in nodes}

    def _post(self, name: str, content: bytes) -> bytes:
        try:
            answer = httpx.post(
                f"{self._url}/{name}",
                content=content,
                headers={"content-type": "application/protobuf"},
                verify=self._trust,
                timeout=TIMEOUT_SECONDS,
                trust_env=False,  # past any proxy
            )
            return answer.raise_for_status().content
        except httpx.HTTPError as error:
            raise InputError(f"The SuperLink did not take {name}: {error}") from None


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
        parts = {"serverapp": "frugalfed.server.app:app", "clientapp": "frugalfed.client.app:app"}
        app = {"publisher": "frugalfed", "components": parts, "config": {"run-dir": str(run_dir)}}
        project = {"name": "frugalfed", "version": version("frugalfed")}
        with tempfile.TemporaryDirectory() as folder:
            text = tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}})
            Path(folder, "pyproject.toml").write_text(text, encoding="utf-8")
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
