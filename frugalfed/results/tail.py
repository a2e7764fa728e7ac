"""Following a file that another process appends to."""

import os
from pathlib import Path


class Tail:
    """Reads the whole lines that another process has added to a file since the last call."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def lines(self) -> list[str]:
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            # A resumed run cuts its metrics back to the checkpoint.
            self._offset = file.seek(min(self._offset, file.seek(0, os.SEEK_END)))
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        return whole.decode(errors="replace").split("\n") if newline else []
