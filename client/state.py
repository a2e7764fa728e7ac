"""What a method keeps at a site between rounds, such as momentum."""

import shutil
from pathlib import Path

from safetensors.numpy import load_file, save

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes


class StateStore:
    """Versions of one run's state. The server names the one to use, so a round can be repeated.

    With `write_through`, every version goes to disk at once; otherwise only on `save`.
    """

    def __init__(self, folder: Path, write_through: bool) -> None:
        self._folder, self._write_through = folder, write_through
        self._memory: dict[int, NamedArrays] = {}

    def get(self, version: int | None) -> NamedArrays:
        if version is None:
            return {}
        if version in self._memory:
            return dict(self._memory[version])
        if not self._file(version).is_file():
            raise Refusal(
                f"The training state that this site kept after step {version} of the run is gone. "
                "Restore the site's state folder, or start a new run."
            )
        return load_file(self._file(version))

    def put(self, version: int, state: NamedArrays, keep: set[int | None]) -> None:
        """Store a version, and let go of those that the server can no longer name."""
        if self._write_through:
            self._write(version, state, keep)
        else:
            # Only the server's own process can ask again, and it never goes back.
            self._memory = {version: state}

    def save(self, version: int, keep: set[int | None]) -> None:
        self._write(version, self.get(version), keep)

    def settled(self, name: str, value: str) -> str:
        """The first value that this run ever gave for that name."""
        if not (path := self._folder.with_name(f"{name}.txt")).exists():
            write_bytes(path, value.encode())
        return path.read_text()

    def recalled(self, name: str) -> str | None:
        """The value that has been `settled` for that name, if one has."""
        path = self._folder.with_name(f"{name}.txt")
        return path.read_text() if path.exists() else None

    def aside(self) -> "StateStore":
        """An empty one, in memory, that has settled the same values."""
        return StateStore(self._folder.with_name("aside"), write_through=False)

    def clear(self) -> None:
        self._memory = {}
        shutil.rmtree(self._folder, ignore_errors=True)

    def _write(self, version: int, state: NamedArrays, keep: set[int | None]) -> None:
        write_bytes(self._file(version), save(state))
        needed = {self._file(kept) for kept in (version, *keep) if kept is not None}
        for path in set(self._folder.iterdir()) - needed:
            path.unlink(missing_ok=True)

    def _file(self, version: int) -> Path:
        return self._folder / f"{version}.safetensors"
