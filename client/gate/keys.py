"""A site's masking key for one run, in one file with the record of the steps that it has masked."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import BaseModel, Field, ValidationError

from frugalfed.core.files import locked_when_free, write_bytes

FOLDER = "secure"
STATIC_KEY_FILE = "key.json"  # a site folder of format 2 has one masking key for all its runs


class RunKey(BaseModel):
    secret: str = Field(
        default_factory=lambda: X25519PrivateKey.generate().private_bytes_raw().hex()
    )
    attempt: int = 0
    steps: dict[str, int] = Field(default_factory=dict)  # the attempt's last, per kind of task

    @property
    def private(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(bytes.fromhex(self.secret))

    @property
    def public(self) -> str:
        return self.private.public_key().public_bytes_raw().hex()


class KeyFile:
    """A key that is lost or damaged is replaced. Its record goes with it, and so do its masks."""

    def __init__(self, folder: Path, run: str) -> None:
        self._folder = folder
        self._file = folder / "runs" / f"{run}.json"

    @contextmanager
    def opened(self) -> Iterator[RunKey]:
        with locked_when_free(self._folder / ".lock"):
            try:
                key = RunKey.model_validate_json(self._file.read_bytes())
            except (FileNotFoundError, ValidationError):
                key = RunKey()
                self.write(key)
                (self._folder / STATIC_KEY_FILE).unlink(missing_ok=True)
            yield key

    def write(self, key: RunKey) -> None:
        write_bytes(self._file, key.model_dump_json().encode(), private=True)

    def delete(self) -> None:
        """After this, no theft at the site opens the replies that a server has recorded."""
        self._file.unlink(missing_ok=True)
