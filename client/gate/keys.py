"""A site's masking key, kept in one file with the record of the steps that it has masked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import BaseModel, Field, ValidationError

from frugalfed.core.files import locked_when_free, replacing

FOLDER = "secure"
SLOWEST_WRITE_SECONDS = 600


class Masked(BaseModel):
    """How far one run has come."""

    roster: str
    attempt: int = 0
    steps: dict[str, int] = Field(default_factory=dict)  # the last, per kind of task


class Keys(BaseModel):
    private: str = Field(
        default_factory=lambda: X25519PrivateKey.generate().private_bytes_raw().hex()
    )
    runs: dict[str, Masked] = Field(default_factory=dict)
    written: tuple[int, float] = (0, 0)  # the file's inode and time

    @property
    def key(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(bytes.fromhex(self.private))

    @property
    def public(self) -> str:
        return self.key.public_key().public_bytes_raw().hex()


class KeyFile:
    """A key whose record may be out of date could use a mask twice, so it is replaced.

    That is a file that is damaged or, if `guarded`, that was copied or restored from a backup.
    """

    def __init__(self, folder: Path, guarded: bool = True) -> None:
        self.folder, self._file, self._guarded = folder, folder / "key.json", guarded

    @contextmanager
    def opened(self) -> Iterator[Keys]:
        with locked_when_free(self.folder / ".lock"):
            if (keys := self._read()) is None:
                self.write(keys := Keys())
            yield keys

    def write(self, keys: Keys) -> None:
        with replacing(self._file, private=True) as file:
            stat = os.fstat(file.fileno())
            keys.written = stat.st_ino, stat.st_ctime
            file.write(keys.model_dump_json().encode())

    def _read(self) -> Keys | None:
        try:
            keys, stat = Keys.model_validate_json(self._file.read_bytes()), self._file.stat()
        except (FileNotFoundError, ValidationError):
            return None
        inode, time = keys.written
        is_original = stat.st_ino == inode and stat.st_ctime - time < SLOWEST_WRITE_SECONDS
        return keys if is_original or not self._guarded else None
