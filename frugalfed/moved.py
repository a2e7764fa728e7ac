"""Modules that have moved since a release. Each still imports under its old name."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "cli.config": "config",
    "cli.display": "report.terminal",
    "cli.runs": "api",
    "client.backbone": "client.parts",
    "client.holding": "client.interface",
    "client.site.annotators": "client.page.annotators",
    "client.site.answers": "client.store.answers",
    "client.site.database": "client.store.database",
    "client.site.exporting": "client.sheets.exporting",
    "client.site.importing": "client.sheets.importing",
    "client.site.label_studio": "client.sheets.label_studio",
    "client.site.names": "data.names",
    "client.site.page": "client.page.app",
    "client.site.page_server": "client.page.server",
    "client.site.requests": "client.store.requests",
    "client.site.sheet": "data.sheet",
    "client.site.table": "data.table",
    "client.workbench": "client.parts",
    "core.blueprint": "nn.blueprint",
    "core.cache_table": "data.cache_table",
    "core.cells": "data.cells",
    "core.dataset": "data.dataset",
    "core.datasets": "data.datasets",
    "core.device": "nn.device",
    "core.dicom": "data.dicom",
    "core.evaluation": "results.evaluation",
    "core.feature_cache": "data.feature_cache",
    "core.frozen": "nn.encoder",
    "core.image_files": "data.image_files",
    "core.image_set": "nn.image_set",
    "core.images": "data.images",
    "core.label_gain": "results.label_gain",
    "core.membership": "protocol.membership",
    "core.messages": "protocol.messages",
    "core.metrics": "results.metrics",
    "core.models": "nn.models",
    "core.network": "nn.network",
    "core.onnx_export": "nn.onnx_export",
    "core.predict": "nn.predict",
    "core.run_folder": "results.run_folder",
    "core.table_plan": "results.table_plan",
    "core.weights": "protocol.weights",
    "strategies.replies": "strategies.exchange",
}
# In those modules: classes that have a new name, too.
RENAMED = {
    "client.holding": {"Holding": "SiteImages"},
    "client.workbench": {"Workbench": "Parts"},
    "core.messages": {"Run": "RunSpec"},
}


def _new_name(name: str) -> str | None:
    """Of a module that has moved, or that is in a package that has."""
    for old, new in MOVED.items():
        if f"{name}.".startswith(f"frugalfed.{old}."):
            return name.replace(old, new, 1)
    return None


class OldNames(MetaPathFinder, Loader):
    """Both names give one module, so its classes are the same under either."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        new = _new_name(name) if name.startswith("frugalfed.") else None
        return None if new is None else ModuleSpec(name, self, loader_state=new)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        new = sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
        for old, name in RENAMED.get(module.__name__.removeprefix("frugalfed."), {}).items():
            setattr(new, old, getattr(new, name))
