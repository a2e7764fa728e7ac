"""The Compose files of the bundles."""

import re
from importlib.metadata import version
from typing import Any

import yaml

FLEET_PORT, NODE_PORT, PAGE_PORT = 9092, 9094, 8765  # inside the containers
SOCKET = "/run/frugalfed/worker.sock"


def for_server(port: int) -> bytes:
    server = _service(
        "server",
        f"federation start /bundle --port {FLEET_PORT}",
        _listening(FLEET_PORT),
        ports=[f"{port}:{FLEET_PORT}"],
        volumes=[".:/bundle"],
        working_dir="/bundle",
    )
    return _file({"name": "frugalfed-server", "services": {"server": server}})


def for_site(name: str) -> bytes:
    site = "${SITE:?Set SITE to the site folder}:/site"
    # At the same path inside, so that site.yaml holds both in and out of the container.
    folder = "${IMAGES:?Set IMAGES to the absolute path of the images}"
    images = {"type": "bind", "source": folder, "target": folder, "read_only": True}
    services = {
        "node": _service(
            "client",
            f"site node --bundle /bundle --socket {SOCKET} --port {NODE_PORT}",
            _listening(NODE_PORT),
            volumes=[".:/bundle:ro", "socket:/run/frugalfed"],
        ),
        "worker": _service(
            "client",
            f"site start /site --socket {SOCKET} --worker-only",
            ["CMD", "test", "-S", SOCKET],
            network_mode="none",
            volumes=[site, images, "socket:/run/frugalfed"],
        ),
        "page": _service(
            "client",
            f"site label /site --port {PAGE_PORT}",
            _listening(PAGE_PORT),
            network_mode="host",  # the page listens on loopback, which must be the machine's own
            volumes=[site, images],
        ),
    }
    services["node"]["environment"]["https_proxy"] = "${PROXY:-}"
    project = "frugalfed-" + re.sub(r"[^a-z0-9_-]", "-", name.lower())
    return _file({"name": project, "services": services, "volumes": {"socket": {}}})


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
