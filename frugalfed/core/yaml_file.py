"""The one reader of YAML files that people edit. Its errors and warnings give the line."""

import logging
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from frugalfed.core.errors import InputError
from frugalfed.core.settings import P, validated

MAX_BYTES = 250_000  # also with its aliases written out
MAX_VALUES = 30_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class YamlFile:
    path: Path
    values: dict[str, Any]
    lines: dict[str, int]  # by key, as in `policy.secure` or `classes.0`

    def place(self, key: str) -> str:
        """The file, and the line of the key or else of the nearest one that holds it."""
        while key and key not in self.lines:
            key = key.rpartition(".")[0]
        return f"{self.path}, line {self.lines[key]}" if key else str(self.path)

    def validated(self, kind: type[P], values: Mapping[str, Any] | None = None) -> P:
        """Build `kind` from the file's values, or from what the caller has made of them."""
        try:
            return validated(kind, self.values if values is None else values)
        except InputError as error:
            raise InputError("\n".join(map(self._placed, str(error).splitlines()))) from None

    def _placed(self, problem: str) -> str:
        key = re.split(r"[=:]|\. ", problem.removeprefix("There is no setting "))[0]
        return f"{self.place(key)}: {problem}"


class _Counting(yaml.composer.Composer):
    """Stops early on a file of very many values, each of which is slow to parse."""

    composed = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.composed += 1
        if self.composed > MAX_VALUES:
            raise ValueError(f"it has over {MAX_VALUES:,} values")
        return super().compose_node(parent, index)


class _TextLoader(yaml.BaseLoader, _Counting):
    pass


class _TypedLoader(yaml.SafeLoader, _Counting):
    pass


def read_yaml(path: Path, as_text: bool = False) -> YamlFile:
    """With `as_text`, every value stays text, so that a name may be `no`, `007` or `null`."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 1000} kB. Restore or shorten it.")
    parsed = _parsed(path, path.read_bytes(), as_text)
    return replace(parsed, values=deepcopy(parsed.values))


@lru_cache(maxsize=64)  # a site reads its file again for each task, and parsing is slow
def _parsed(path: Path, content: bytes, as_text: bool) -> YamlFile:
    try:
        loader = (_TextLoader if as_text else _TypedLoader)(content)
        root = loader.get_single_node()
        if root is not None:
            _written_out(path, root, {})
        lines = dict(_lines(path, root, "", set()))
        values = root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise InputError(syntax_error(path, error)) from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save it as that.") from None
    except RecursionError:
        raise InputError(f"{path} has lists or keys nested too deeply. Restore it.") from None
    except ValueError as error:  # such as the date 2026-02-30
        raise InputError(f"{path} cannot be read: {error}. Correct it.") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} should have lines such as `key: value`. Restore it.")
    return YamlFile(path, values, lines)


def syntax_error(path: Path | str, error: Any) -> str:
    """The message for an error of PyYAML or ruamel.yaml that marks its place."""
    mark, opened = error.problem_mark, error.context_mark
    line = mark.line + 1 if mark else 1
    problem, fix = str(error.problem), "Correct it"
    if "'\\t'" in problem:
        fix = "Use spaces, not tabs"
    elif "escape" in problem:
        fix = "Put a path with backslashes in single quotes"
    elif "mapping values" in problem:
        fix = "Check its indentation, and put quotes around a value that has a colon"
    elif "duplicate key" in problem:
        fix = "Remove one"
    elif opened and opened.line + 1 != line:
        fix = f"Correct it, or what starts on line {opened.line + 1}"
    return f"{path}, line {line}: this is not valid YAML ({problem}). {fix}."


def _written_out(path: Path, node: yaml.Node, sizes: dict[int, int]) -> int:
    """A value's size with its aliases written out. A few nested ones can stand for gigabytes."""
    if id(node) not in sizes:
        sizes[id(node)] = MAX_BYTES  # so that a value that holds itself is too large
        if isinstance(node, yaml.ScalarNode):
            sizes[id(node)] = max(len(node.value), 1)
        else:
            parts = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            sizes[id(node)] = 1 + sum(_written_out(path, part, sizes) for part in parts)
    if sizes[id(node)] > MAX_BYTES:
        raise InputError(
            f"{path}, line {node.start_mark.line + 1}: aliases (*name) repeat values to over "
            f"{MAX_BYTES // 1000} kB. Write the values out."
        )
    return sizes[id(node)]


def _lines(path: Path, node: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, int]]:
    if id(node) in seen:  # an alias
        return
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for at, item in enumerate(node.value):
            yield f"{prefix}{at}", item.start_mark.line + 1
            yield from _lines(path, item, f"{prefix}{at}.", seen)
    elif isinstance(node, yaml.MappingNode):
        earlier: dict[str, int] = {}
        for name, value in node.value:
            key, line = f"{prefix}{name.value}", name.start_mark.line + 1
            if key in earlier:
                _warn_of_repeat(path.absolute(), key, earlier[key], line)
            earlier[key] = line
            yield key, line
            yield from _lines(path, value, f"{key}.", seen)


@cache  # once, however often a command reads the file
def _warn_of_repeat(path: Path, key: str, earlier: int, line: int) -> None:
    log.warning(
        "Warning: %s, line %d: %s is also set on line %d, which is ignored. Remove one.",
        *(path, line, key, earlier),
    )
