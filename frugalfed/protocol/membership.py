"""`federation.yaml`: the record of who belongs to a federation."""

from functools import cache
from pathlib import Path
from typing import Annotated, Self

import yaml
from cryptography.hazmat.primitives import serialization
from pydantic import Field

from frugalfed.core import formats
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.core.settings import P, Params
from frugalfed.core.yaml_file import read_yaml

STEPS: formats.Steps = {}
FORMAT = formats.newest(STEPS)
RECORD_FILE = "federation.yaml"
HOST_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9.-]*$|^[0-9a-fA-F:]*:[0-9a-fA-F]*:[0-9a-fA-F:]*$"
SiteName = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=64)]


class Endpoint(Params):
    format: int = FORMAT
    host: Annotated[str, Field(pattern=HOST_PATTERN)]
    port: Annotated[int, Field(ge=1, le=65535)]
    insecure: bool

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return self.host in ("127.0.0.1", "localhost")

    def write(self, path: Path) -> None:
        write_bytes(path, yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False).encode())


class SiteBundle(Endpoint):
    """`bundle.yaml`: how one site reaches the server."""

    site: str


class Record(Endpoint):
    sites: dict[SiteName, str]  # name -> public key, in OpenSSH's form
    revoked: dict[str, str] = Field(default_factory=dict)  # public key -> its site's name

    @classmethod
    def of(cls, folder: Path) -> Self:
        return read_versioned(cls, server_bundle(folder) / RECORD_FILE)


@cache
def as_pem(public_key: str) -> bytes:
    """A site's key of the record, in the form that Flower takes and gives."""
    return serialization.load_ssh_public_key(public_key.encode()).public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def read_versioned(kind: type[P], path: Path) -> P:
    file = read_yaml(path)
    try:
        values = formats.migrated(file.values, file.values["format"], STEPS, path)
    except (KeyError, TypeError):
        raise InputError(
            f"{path} is damaged. Copy it again from the federation's folder."
        ) from None
    return file.validated(kind, values)


def is_federation(superlink: str | None) -> bool:
    """Whether that names a federation's folder or its server's bundle, not a Flower connection."""
    return bool(superlink) and _record_in(Path(superlink or "")) is not None


def server_bundle(folder: Path) -> Path:
    if (found := _record_in(folder)) is None:
        raise InputError(
            f"{folder} has no {RECORD_FILE}. Make it with `frugalfed federation init`."
        )
    return found.parent.absolute()


def _record_in(folder: Path) -> Path | None:
    places = (folder / RECORD_FILE, folder / "server" / RECORD_FILE)
    return next((path for path in places if path.is_file()), None)
