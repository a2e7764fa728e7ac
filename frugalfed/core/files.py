"""Writes that leave either the old file or the whole new one."""

import fcntl
import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from frugalfed.core.errors import InputError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        partial.touch(0o600 if private else 0o666)
        with partial.open("wb") as file:
            with suppress(OSError):  # some network disks have no locks
                fcntl.flock(file, fcntl.LOCK_EX)  # tells `remove_partials` that it is in use
            yield file
            file.flush()
            os.fsync(file.fileno())
            partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial), partial):
            error.filename = str(path)  # a failed write names no file
        raise
    finally:
        with suppress(OSError):  # gone, or on a disk whose own error is the one to show
            partial.unlink()
    # Without this, a power cut could undo the rename after later files came to rely on it.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def remove_partials(folders: Iterable[Path]) -> None:
    """Delete the half-written files that killed processes have left directly in these folders."""
    for partial in (path for folder in folders for path in folder.glob(f".*{PARTIAL_SUFFIX}")):
        with suppress(OSError), partial.open("r+b") as file:
            stat = partial.stat()
            # An empty one may be so new that its writer has yet to lock it.
            if stat.st_size or time.time() - stat.st_mtime > 60:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                partial.unlink()


def write_bytes(path: Path, data: bytes, private: bool = False) -> None:
    with replacing(path, private) as file:
        file.write(data)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def is_locked(path: Path) -> bool:
    """Whether a process holds that lock file. This takes the lock for an instant."""
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def locked(path: Path, taken: str) -> Iterator[None]:
    """Hold a lock file, or fail with that message. The system frees it if the process is killed."""
    lock = FileLock(path, timeout=1)  # long enough for another's `is_locked` to let go
    try:
        lock.acquire()
    except Timeout:
        raise InputError(taken) from None
    try:
        yield
    finally:
        lock.release()


def locked_when_free(path: Path) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path)


def cache_folder() -> Path:
    """Where downloads and other files that can be made again are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "frugalfed"
