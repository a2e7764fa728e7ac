"""Runs each contender in a process of its own, and prints ratios with their spread."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any
from unittest.mock import patch

import frugalfed
from frugalfed.results.run_folder import RunFolder

MARK = "result: "


def start(script: str, *arguments: object) -> "subprocess.Popen[str]":
    command = [sys.executable, script, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def result_of(process: "subprocess.Popen[str]") -> Any:
    output = process.communicate()[0]
    if process.returncode or MARK not in output:
        raise SystemExit(f"{process.args!r} failed:\n{output}")
    return json.loads(output.rpartition(MARK)[2].splitlines()[0])


def measure(script: str, *arguments: object) -> Any:
    return result_of(start(script, *arguments))


def answer(value: Any) -> None:
    """In the child."""
    print(MARK + json.dumps(value), flush=True)


def after_each_round(read: Callable[[], float], *overrides: str, **parts: Any) -> list[float]:
    """Simulate, and return what `read` gave as each round ended."""
    found, append = [], RunFolder.append_metrics

    def noting(folder: RunFolder, line: dict[str, object]) -> None:
        found.append(read())
        append(folder, line)

    with tempfile.TemporaryDirectory() as run, patch.object(RunFolder, "append_metrics", noting):
        frugalfed.simulate(*overrides, f"run_dir={run}", progress=False, **parts)
    return found


def spread(values: Sequence[float], digits: int = 2) -> str:
    middle, low, high = (f"{x:,.{digits}f}" for x in (median(values), min(values), max(values)))
    return f"{middle} ({low} to {high})"


def ratios(above: Sequence[float], below: Sequence[float]) -> str:
    """Each ratio is of two measurements made one after the other."""
    return spread([a / b for a, b in zip(above, below, strict=True)])
