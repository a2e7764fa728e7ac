"""The Control API of a federation's own SuperLink. `flwr` would take a second for each call."""

import hashlib
import io
import ssl
import tomllib
import zipfile
from pathlib import Path

import httpx
from flwr.proto import control_pb2
from flwr.proto.fab_pb2 import Fab

from frugalfed.core.errors import InputError
from frugalfed.flower.commands import OWN_NAME, TIMEOUT_SECONDS, Control, app_project
from frugalfed.protocol.membership import as_pem


class OwnLink(Control):
    def __init__(self, home: Path) -> None:
        super().__init__(OWN_NAME, home)

    def add(self, public_key: str) -> str:
        """Let that key connect, and return its node's id."""
        request = control_pb2.RegisterNodeRequest(public_key=as_pem(public_key))
        answer = self._post("register-node", request.SerializeToString())
        return str(control_pb2.RegisterNodeResponse.FromString(answer).node_id)

    def states(self) -> dict[str, str]:
        nodes = control_pb2.ListNodesResponse.FromString(self._post("list-nodes", b"")).nodes_info
        return {str(node.node_id): node.status for node in nodes}

    def start_run(self, run_dir: Path) -> str:
        content = _app_bundle(app_project(run_dir).encode())
        app = Fab(hash_str=hashlib.sha256(content).hexdigest(), content=content)
        answer = self._post("start-run", control_pb2.StartRunRequest(fab=app).SerializeToString())
        return str(control_pb2.StartRunResponse.FromString(answer).run_id)

    def has_ended(self, run_id: str) -> bool:
        request = control_pb2.ListRunsRequest(run_id=int(run_id))
        answer = self._post("list-runs", request.SerializeToString())
        run = control_pb2.ListRunsResponse.FromString(answer).run_dict[int(run_id)]
        return bool(run.status.status == "finished")

    def stop_run(self, run_id: str) -> None:
        self._post("stop-run", control_pb2.StopRunRequest(run_id=int(run_id)).SerializeToString())

    def _post(self, name: str, content: bytes) -> bytes:
        assert self.home is not None
        link = tomllib.loads((self.home / "config.toml").read_text("utf-8"))["superlink"][self.name]
        authority = link.get("root-certificates")
        try:
            answer = httpx.post(
                f"{'https' if authority else 'http'}://{link['address']}/v1/control/{name}",
                content=content,
                headers={"content-type": "application/protobuf"},
                verify=ssl.create_default_context(cafile=authority) if authority else False,
                timeout=TIMEOUT_SECONDS,
                trust_env=False,  # past any proxy
            )
        except httpx.HTTPError as error:
            raise InputError(f"The SuperLink did not take {name}: {error}") from None
        if not answer.is_success:
            raise InputError(f"The SuperLink did not take {name}: {answer.text}")
        return answer.content


def _app_bundle(project: bytes) -> bytes:
    """As `flwr build` makes it, whose code takes a second to import: the file, and its hash."""
    listed = f"pyproject.toml,{hashlib.sha256(project).hexdigest()},{8 * len(project)}"
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("pyproject.toml", project)
        archive.writestr(".info/CONTENT", listed)
    return content.getvalue()
