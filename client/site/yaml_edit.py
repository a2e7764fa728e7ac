"""Changes some keys of site.yaml, and leaves its other values and its comments as they are."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import CommentMark
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tokens import CommentToken

from frugalfed.core.errors import InputError
from frugalfed.core.yaml_file import syntax_error


def editing(folder: Path) -> FileLock:
    """Hold this from reading site.yaml to writing it, so that no other change is lost."""
    return FileLock(folder / ".edit.lock")


def with_values(text: str, values: Mapping[str, Any]) -> str:
    editor = YAML()
    editor.Resolver = _AsText
    editor.preserve_quotes = True
    editor.width = 2**20
    try:
        document = editor.load("\n".join([*text.splitlines(), ""]))
    except DuplicateKeyError as error:
        raise InputError(syntax_error("site.yaml", error)) from None
    for key, value in editor.load(dumped(values)).items():
        below = _take_comments_below(document, key) if key in document else ""
        _update(document, key, value)
        _put_comments_below(document, key, below)
    edited = io.StringIO()
    editor.dump(document, edited)
    return edited.getvalue()


def dumped(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True)


class _AsText(VersionedResolver):
    """Takes no value for a number, a date or null, so that each is written back as it stood."""

    @property
    def versioned_resolver(self) -> Any:
        return {}


def _update(parent: Any, key: Any, new: Any) -> None:
    """In place where it can be, so that the entries that stay keep their comments."""
    old = parent.get(key)
    if not (_has_entries(old) and type(old) is type(new) and new) or old.anchor.value:
        parent[key] = new
    elif isinstance(new, CommentedMap):
        for name in [name for name in old if name not in new]:
            del old[name]
        for name, value in new.items():
            if old.get(name) != value:
                _update(old, name, value)
    else:
        for at in reversed([at for at, item in enumerate(old) if item not in new]):
            del old[at]
        for at, item in enumerate(new):
            if list(old)[at : at + 1] != [item]:
                old.insert(at, item)
        while len(old) > len(new):
            del old[len(old) - 1]


def _has_entries(value: Any) -> bool:
    return isinstance(value, CommentedMap | CommentedSeq) and len(value) > 0


def _last_comment(parent: Any, key: Any) -> tuple[list[Any], int]:
    """Where ruamel keeps the comment on a value's last line, with all the lines below that."""
    while _has_entries(value := parent[key]) and not value.fa.flow_style():
        parent, key = value, list(value)[-1] if isinstance(value, CommentedMap) else len(value) - 1
    return parent.ca.items.setdefault(key, [None] * 4), 2 if isinstance(parent, CommentedMap) else 0


def _take_comments_below(parent: Any, key: Any) -> str:
    comments, at = _last_comment(parent, key)
    if comments[at] is None:
        return ""
    beside, _, below = comments[at].value.partition("\n")
    comments[at].value = f"{beside}\n"
    if not beside:
        comments[at] = None
    return str(below)


def _put_comments_below(parent: Any, key: Any, below: str) -> None:
    if below:
        comments, at = _last_comment(parent, key)
        comments[at] = comments[at] or CommentToken("\n", CommentMark(0))
        comments[at].value += below
