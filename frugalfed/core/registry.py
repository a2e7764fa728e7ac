"""Finds methods and models by name among those installed on this machine."""

import importlib
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from pydantic import BaseModel

from frugalfed.core.errors import InputError, Refusal, choices
from frugalfed.core.settings import validated

CUSTOM = "custom"


@dataclass(frozen=True)
class Registry:
    """A built-in is a module of `package` that defines `KIND`; other packages use entry points.

    A name never becomes an import path unless it is listed, so it is safe to take from a message.
    """

    kind: str
    package: str
    entry_point_group: str

    def plugins(self) -> list[str]:
        return sorted(_entry_points(self.entry_point_group).names)

    def names(self) -> list[str]:
        built_in = [name for name in _modules(self.package) if self._built_in(name)]
        return sorted({*built_in, *self.plugins()})

    def find(self, name: str) -> Any:
        if name in _modules(self.package) and (found := self._built_in(name)):
            return found
        if name in self.plugins():
            return _entry_points(self.entry_point_group)[name].load()
        if name == CUSTOM:
            raise Refusal(
                f"This run's {self.kind} was given from Python. "
                f"Give it again, as in frugalfed.resume(RUN, {self.kind}=...)."
            )
        raise Refusal(f"No {self.kind} named {name} is installed. {choices(name, self.names())}")

    def build(self, name: str, options: Mapping[str, Any]) -> Any:
        """The named callable: a pydantic class is given the options, and others take none."""
        found = self.find(name)
        if isinstance(found, type) and issubclass(found, BaseModel):
            return validated(found, options, self.kind)
        if options:
            raise InputError(f"{self.kind}={name} has no setting {next(iter(options))}. Remove it.")
        return found

    def _built_in(self, name: str) -> Any:
        module = importlib.import_module(f"{self.package}.{name}")
        return getattr(module, self.kind.upper(), None)


@cache
def _modules(package: str) -> frozenset[str]:
    folders = importlib.import_module(package).__path__
    return frozenset(module.name for module in pkgutil.iter_modules(folders))


@cache
def _entry_points(group: str) -> EntryPoints:
    return entry_points(group=group)


STRATEGIES = Registry("strategy", "frugalfed.strategies", "frugalfed.strategies")
OBJECTIVES = Registry("objective", "frugalfed.client.training", "frugalfed.objectives")
QUERIES = Registry("query", "frugalfed.client.query", "frugalfed.queries")
MODELS = Registry("model", "frugalfed.nn.models", "frugalfed.models")
DATASETS = Registry("dataset", "frugalfed.data.datasets", "frugalfed.datasets")
