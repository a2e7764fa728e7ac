import errno
import os
from pathlib import Path

import pytest
from filelock import FileLock
from sites import cli, make_site

from frugalfed.core.errors import explained, machine_trouble
from frugalfed.core.files import write_bytes


@pytest.mark.parametrize(
    ("number", "cause"),
    [(errno.ENOSPC, "The disk is full"), (errno.EROFS, "The disk is read-only")],
)
def test_a_failed_write_names_its_file_and_keeps_the_old_one(monkeypatch, number, cause):
    def fail(_):
        raise OSError(number, os.strerror(number))

    write_bytes(Path("model"), b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="model") as failure:
        write_bytes(Path("model"), b"new")
    assert explained(failure.value).startswith(f"model: {cause}. ")
    assert machine_trouble(failure.value).startswith(cause)
    assert [path.read_bytes() for path in Path().iterdir() if path.is_file()] == [b"old"]


def test_a_disk_that_fills_during_a_run_gives_no_traceback(monkeypatch):
    def replace(partial, path):
        if "state" in path.parts:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return os.replace(partial, path)  # noqa: PTH105

    make_site([f"{'abc'[n % 3]}/{n}.png" for n in range(12)])
    monkeypatch.setattr(Path, "replace", replace)
    small = "device=cpu dataset.size=8 augment.padding=0 cycles=1 rounds=1 engine.workers=1"
    shown = cli(
        "simulate", "sites=[site]", "strategy=fedavg", "query=none", *small.split(), status=1
    )
    assert "The disk is full. Free some space" in shown
    assert "Traceback" not in shown


def test_a_read_only_site_is_called_that(monkeypatch):
    def refuse(lock, **_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), lock.lock_file)

    make_site(["a/1.png"])
    monkeypatch.setattr(FileLock, "acquire", refuse)
    assert "The disk is read-only. Mount it" in cli("site", "check", "site", status=1)


def test_a_fault_of_the_program_keeps_its_traceback():
    assert explained(KeyError("x")) is explained(RuntimeError("x")) is None
    assert "too little memory" in explained(MemoryError())
