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
    from frugalfed.api import Result, resume, simulate
    from frugalfed.assess.load import load
    from frugalfed.config import configure
    from frugalfed.core.errors import FrugalfedError, InputError, WaitingForLabels
    from frugalfed.data.dataset import Dataset
    from frugalfed.server.connect import connect

__all__ = [
    "Dataset",
    "FrugalfedError",
    "InputError",
    "Result",
    "WaitingForLabels",
    "configure",
    "connect",
    "load",
    "resume",
    "simulate",
]

# Loaded on first use, so that the ClientApp and `--help` do not wait for torch.
_HOMES = {
    "Dataset": "data.dataset",
    "FrugalfedError": "core.errors",
    "InputError": "core.errors",
    "Result": "api",
    "WaitingForLabels": "core.errors",
    "configure": "config",
    "connect": "server.connect",
    "load": "assess.load",
    "resume": "api",
    "simulate": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
