"""Finds the path that a sheet's cell means."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from frugalfed.data.cells import without_guard
from frugalfed.data.image_files import SUFFIXES
from frugalfed.data.text import as_number, folded


def _parts(path: str) -> list[str]:
    parts = (part.strip() for part in folded(path).replace("\\", "/").split("/"))
    return [part for part in parts if part not in ("", ".")]


def _stem(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix in SUFFIXES else name


class Names:
    """Paths below `root`, found whatever a cell's case, slashes, extension or leading folders."""

    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self._root, self._paths = _parts(str(root)), set(paths)

    @cached_property
    def _index(self) -> dict[tuple[str | None, str], list[str]]:
        """By name alone and by folder and name, since thousands of files may be `001.png`."""
        index: dict[tuple[str | None, str], list[str]] = defaultdict(list)
        for path in self._paths:
            *folders, name = _parts(path)
            for spelling in {name, _stem(name), as_number(_stem(name)) or name}:
                index[None, spelling].append(path)
                index[folders[-1] if folders else "", spelling].append(path)
        return index

    def find(self, cell: str) -> list[str]:
        """Every path that fits the cell best: more than one means that it is ambiguous."""
        for exact in (without_guard(cell), cell):
            if exact in self._paths:
                return [exact]
        if not (parts := _parts(without_guard(cell))):
            return []
        *folders, name = parts
        absolute = re.match(r"[/\\]|[a-zA-Z]:", cell) is not None
        # `007` is that very name if it exists, while `7` may be what a spreadsheet left of it.
        for spelling in dict.fromkeys((name, as_number(name) or name)):
            keys = [(folders[-1], spelling), ("", spelling)] if folders else [(None, spelling)]
            named = [path for key in keys for path in self._index.get(key, ())]
            fits = {path: self._fit(folders, _parts(path)[:-1], absolute) for path in named}
            if best := max(fits.values(), default=0):
                return sorted(path for path, fit in fits.items() if fit == best)
        return []

    def _fit(self, given: list[str], own: list[str], absolute: bool) -> int:
        """0 if the folders contradict each other; otherwise higher, the more of them agree."""
        if not given:
            return 1
        if [*self._root, *own][-len(given) :] == given:
            return 2 + len(given) + (given == own)
        # An absolute path from another computer still ends in the path below the root.
        return 1 + len(own) if absolute and given[len(given) - len(own) :] == own else 0
