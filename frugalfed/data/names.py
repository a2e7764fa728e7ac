"""Finds the path that a sheet's cell means."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from frugalfed.data.cells import without_guard
from frugalfed.data.image_files import SUFFIXES, UNSUPPORTED
from frugalfed.data.text import folded, numbers

_Key = tuple[str, ...]
_EXTENSIONS = SUFFIXES | UNSUPPORTED | {".gz", ".mha", ".npy", ".nrrd"}


def _parts(path: str) -> _Key:
    parts = (part.strip() for part in folded(path).replace("\\", "/").split("/"))
    return tuple(part for part in parts if part not in ("", "."))


def _stem(name: str) -> str:
    """Also of a converted file that kept its first extension, such as `1.dcm.png`."""
    stem, dot, suffix = name.rpartition(".")
    return _stem(stem) if stem and dot + suffix in _EXTENSIONS else name


def _spellings(name: str) -> set[str]:
    stem = _stem(name)
    return {name, name.rpartition(".")[0] if stem != name else name, stem, *numbers(stem)[:1]}


class Names:
    """Paths below `root`, found whatever a cell's case, slashes, extension or leading folders."""

    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self._root, self._paths = _parts(str(root)), set(paths)
        self._indexes: dict[int | None, dict[_Key, list[str]]] = {}

    @cached_property
    def _split(self) -> list[tuple[str, _Key, set[str]]]:
        parts = ((path, _parts(path)) for path in sorted(self._paths))
        return [(path, each[:-1], _spellings(each[-1])) for path, each in parts if each]

    @cached_property
    def _deepest(self) -> int:
        return max((len(folders) for _, folders, _ in self._split), default=0)

    def _index(self, depth: int | None) -> dict[_Key, list[str]]:
        """By name and its last `depth` folders, since thousands of files may be `scan/001.png`.

        The root's own folders count too, except with None: by the whole path below the root.
        """
        if depth not in self._indexes:
            index = defaultdict(list)
            for path, own, spellings in self._split:
                folders = own if depth is None else (*self._root, *own)[-depth:] if depth else ()
                for spelling in spellings:
                    index[*folders, spelling].append(path)
            self._indexes[depth] = index
        return self._indexes[depth]

    def find(self, cell: str) -> list[str]:
        """Every path that fits the cell best: more than one means that it is ambiguous."""
        for exact in (without_guard(cell), cell):
            if exact in self._paths:
                return [exact]
        if not (parts := _parts(without_guard(cell))):
            return []
        folders, name = parts[:-1], parts[-1]
        absolute = re.match(r"[/\\]|[a-zA-Z]:", cell) is not None
        # `007` is that very name if it exists, while `7` may be what a spreadsheet left of it.
        for spellings in ([name], [_stem(name)], numbers(_stem(name))):
            found = [paths for each in spellings if (paths := self._best(folders, each, absolute))]
            if found:
                return found[0] if len(found) == 1 else sorted(set().union(*found))
        return []

    def _best(self, folders: _Key, name: str, absolute: bool) -> list[str]:
        if folders and (whole := self._index(None).get((*folders, name))):
            return whole
        if len(folders) <= len(self._root) + self._deepest and (
            ending := self._index(len(folders)).get((*folders, name))
        ):
            return ending
        # An absolute path from another computer still ends in the path below the root.
        for start in range(1, len(folders) + 1) if absolute else ():
            if below := self._index(None).get((*folders[start:], name)):
                return below
        return []
