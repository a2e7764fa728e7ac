"""Federated image classification when labels are scarce."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# Flower reads these when it is imported, and every module of ours is imported after this one.
os.environ.setdefault("FLWR_TELEMETRY_ENABLED", "0")
os.environ.setdefault("FLWR_DISABLE_UPDATE_CHECK", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

if TYPE_CHECKING:
    from frugalfed.cli.config import configure
    from frugalfed.cli.runs import Result, resume, simulate
    from frugalfed.core.dataset import Dataset
    from frugalfed.core.errors import FrugalfedError, InputError, WaitingForLabels
    from frugalfed.server.connect import connect

__all__ = [
    "Dataset",
    "FrugalfedError",
    "InputError",
    "Result",
    "WaitingForLabels",
    "configure",
    "connect",
    "resume",
    "simulate",
]

# Loaded on first use, so that the ClientApp and `--help` do not wait for torch.
_HOMES = {
    "Dataset": "core.dataset",
    "FrugalfedError": "core.errors",
    "InputError": "core.errors",
    "Result": "cli.runs",
    "WaitingForLabels": "core.errors",
    "configure": "cli.config",
    "connect": "server.connect",
    "resume": "cli.runs",
    "simulate": "cli.runs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
