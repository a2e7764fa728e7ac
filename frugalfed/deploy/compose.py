"""The Compose files of the bundles."""

import hashlib
import re
from importlib.metadata import version
from typing import Any

import yaml

from frugalfed.protocol.membership import Endpoint

FLEET_PORT, NODE_PORT, PAGE_PORT = 9092, 9094, 8765  # inside the containers
EVENT_VARIABLES = ("FRUGALFED_WEBHOOK", "FRUGALFED_HOOK", "FRUGALFED_PATIENCE_MINUTES")
SOCKET = "/run/frugalfed/worker.sock"


def for_server(endpoint: Endpoint) -> bytes:
    # Docker forwards to the container's own address, so loopback is kept to on the outside.
    everywhere = "::" if ":" in endpoint.host else "0.0.0.0"
    published = f"127.0.0.1:{endpoint.port}" if endpoint.is_loopback else endpoint.port
    server = _service(
        "server",
        f"federation start /bundle --listen {everywhere} --port {FLEET_PORT}",
        _listening(FLEET_PORT),
        ports=[f"{published}:{FLEET_PORT}"],
        volumes=[_bind(".", "/bundle")],
        working_dir="/bundle",
        env_file=[".env"],  # for HF_TOKEN and its kin, which must be unset and not empty
    )
    server["environment"] |= {
        "XDG_CACHE_HOME": "/bundle/state/cache",  # so a run goes on without the internet
        "https_proxy": "${PROXY:-}",
        **{name: f"${{{name}:-}}" for name in EVENT_VARIABLES},
    }
    return _file({"name": "frugalfed-server", "services": {"server": server}})


def for_site(endpoint: Endpoint, name: str) -> bytes:
    site = _bind("${SITE:?Set SITE in .env to the site folder}", "/site")
    # At the same path inside, so that site.yaml holds both in and out of the container.
    folder = "${IMAGES:?Set IMAGES in .env to the absolute path of the images}"
    images, socket = _bind(folder, folder, read_only=True), "socket:/run/frugalfed"
    page_address = f"127.0.0.1:${{PAGE_PORT:-{PAGE_PORT}}}"  # on the machine's loopback
    services = {
        "node": _service(
            "client",
            f"site node --bundle /bundle --socket {SOCKET} --port {NODE_PORT}",
            _listening(NODE_PORT),
            volumes=[_bind(".", "/bundle", read_only=True), socket],
        ),
        "worker": _service(
            "client",
            f"site start /site --socket {SOCKET} --worker-only",
            ["CMD", "test", "-S", SOCKET],
            network_mode="none",
            volumes=[site, images, socket],
        ),
        "page": _service(
            "client",
            f"site label /site --port {PAGE_PORT} --in-container --url http://{page_address}",
            _listening(PAGE_PORT),
            ports=[f"{page_address}:{PAGE_PORT}"],
            networks=["page"],  # of its own, so that the node cannot reach it
            volumes=[site, images],
        ),
    }
    node = services["node"]
    node["environment"]["https_proxy"] = "${PROXY:-}"
    if endpoint.is_loopback:  # the machine's, where several sites may be tried side by side
        node |= {"network_mode": "host", "healthcheck": {"disable": True}}
        node["command"] = node["command"][:-2]
    shared: dict[str, Any] = {"volumes": {"socket": {}}, "networks": {"page": {}}}
    return _file({"name": _project(name), "services": services, **shared})


def _project(site: str) -> str:
    """Compose takes few characters, so a hash stands in for those that are lost."""
    plain = re.sub(r"[^a-z0-9_-]", "-", site.lower())
    if plain != site.lower() or plain == "server":
        plain += f"-{hashlib.sha256(site.encode()).hexdigest()[:6]}"
    return f"frugalfed-{plain}"


def _bind(source: str, target: str, read_only: bool = False) -> dict[str, Any]:
    """The long form, in which a relative path is not taken for a volume's name."""
    return {"type": "bind", "source": source, "target": target, "read_only": read_only}


def for_cuda() -> bytes:
    gpu = {"driver": "nvidia", "count": 1, "capabilities": ["gpu"]}
    worker = {
        "image": _image("client-cuda"),
        "deploy": {"resources": {"reservations": {"devices": [gpu]}}},
    }
    return _file({"services": {"worker": worker}})


def _image(kind: str) -> str:
    return f"frugalfed-{kind}:{version('frugalfed')}"


def _listening(port: int) -> list[str]:
    return [
        "CMD",
        "python",
        "-c",
        f"import socket; socket.create_connection(('127.0.0.1', {port}), 5)",
    ]


def _service(image: str, command: str, health: list[str], **more: Any) -> dict[str, Any]:
    return {
        "image": _image(image),
        "pull_policy": "never",  # the images are built from this repository, never fetched
        "command": ["frugalfed", *command.split()],
        "user": "${OWNER:-1000:1000}",
        "environment": {"HOME": "/tmp", "USER": "frugalfed", "PYTHONUNBUFFERED": "1"},
        "restart": "unless-stopped",
        "init": True,
        "read_only": True,
        "tmpfs": ["/tmp"],
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        "healthcheck": {"test": health, "interval": "30s", "start_period": "60s"},
        "logging": {"driver": "local"},  # rotates by default
        **more,
    }


class _Plain(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _file(content: dict[str, Any]) -> bytes:
    return yaml.dump(content, Dumper=_Plain, sort_keys=False, default_flow_style=None).encode()
