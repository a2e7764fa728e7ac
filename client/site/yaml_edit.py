"""Changes some keys of a YAML file, and leaves its other lines and comments as they are."""

from collections.abc import Mapping
from typing import Any

import yaml


def with_values(text: str, values: Mapping[str, Any]) -> str:
    root = yaml.compose(text, yaml.BaseLoader)
    if not isinstance(root, yaml.MappingNode) or root.flow_style:
        return dumped(yaml.load(text, yaml.BaseLoader) | dict(values))
    for key, value in reversed(root.value):
        if key.value in values:
            new = dumped({key.value: values[key.value]}).rstrip("\n")
            text = text[: key.start_mark.index] + new + text[_end(value) :]
    added = {name: values[name] for name in values.keys() - {key.value for key, _ in root.value}}
    return text.rstrip("\n") + "\n" + (dumped(added) if added else "")


def dumped(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True)


def _end(node: yaml.Node) -> int:
    """A block's own end lies beyond the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)
