import errno
import os
from pathlib import Path

import pytest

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


def test_a_fault_of_the_program_keeps_its_traceback():
    assert explained(KeyError("x")) is explained(RuntimeError("x")) is None
    assert "too little memory" in explained(MemoryError())
