"""The files of a bundle that start its services: Compose's, systemd's, and their settings."""

from pathlib import Path

from frugalfed.core.files import write_bytes
from frugalfed.deploy import compose, systemd
from frugalfed.protocol.membership import Endpoint

SETTINGS_FILE = ".env"
_COMMON = """\
# Read by Docker Compose and by the systemd units. Put a value in single quotes if it has spaces.

# Docker only: who owns the folders, as `echo $(id -u):$(id -g)` prints it. Not root.
OWNER=1000:1000
# An HTTP proxy for outgoing connections, such as http://proxy.example.org:3128
PROXY=
"""
_SERVER = """\
# Told when a run ends, fails, or has waited too long for a site: a URL, a shell command, or both.
FRUGALFED_WEBHOOK=
FRUGALFED_HOOK=
FRUGALFED_PATIENCE_MINUTES=60
# For an encoder that needs a login, or a mirror of the hub. Any HF_ variable can be set here.
#HF_TOKEN=
#HF_ENDPOINT=
"""
_SITE = """\
# The site folder.
SITE=
# systemd only: the folders of further projects, with spaces between them.
MORE_SITES=
# Docker only: the absolute path of the images.
IMAGES=
# Docker only: the labelling page's port. Each site on one machine needs its own.
PAGE_PORT=8765
"""


def write_for_server(bundle: Path, endpoint: Endpoint) -> list[Path]:
    files = {"compose.yaml": compose.for_server(endpoint), **systemd.for_server(endpoint)}
    return _write(bundle, files, _COMMON + _SERVER)


def write_for_site(bundle: Path, endpoint: Endpoint, name: str) -> list[Path]:
    files = {
        "compose.yaml": compose.for_site(endpoint, name),
        "compose.cuda.yaml": compose.for_cuda(),
    }
    return _write(bundle, files | systemd.for_site(), _COMMON + _SITE)


def _write(bundle: Path, files: dict[str, bytes], settings: str) -> list[Path]:
    """Return those that have changed. What they held is kept beside them, and settings stay."""
    changed = []
    if not (path := bundle / SETTINGS_FILE).exists():
        write_bytes(path, settings.encode(), private=True)  # a webhook's URL is often a secret
        changed.append(path)
    for name, content in files.items():
        if (path := bundle / name).exists():
            if (old := path.read_bytes()) == content:
                continue
            write_bytes(bundle / f"{name}.old", old)
        write_bytes(path, content)
        changed.append(path)
    return changed
