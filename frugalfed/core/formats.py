"""Bringing what an earlier release stored up to today's format."""

from collections.abc import Callable, Mapping
from typing import Any

from frugalfed.core.errors import InputError

# Format -> how the values of the format before become its own. Format 1 has no step.
Steps = Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]]


def newest(steps: Steps) -> int:
    return max(steps, default=1)


def migrated(values: dict[str, Any], written: int, steps: Steps, name: object) -> dict[str, Any]:
    """In memory: the file stays as it is, with its comments, and may be read-only."""
    if written > newest(steps):
        raise InputError(f"{name} comes from a newer frugalfed. Upgrade to open it.")
    for number in range(written + 1, newest(steps) + 1):
        values = steps[number](values)
    return values
