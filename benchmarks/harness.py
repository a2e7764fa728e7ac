"""Runs each contender in a process of its own, and prints ratios with their spread."""

import json
import subprocess
import sys
from collections.abc import Sequence
from statistics import median
from typing import Any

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


def spread(values: Sequence[float], digits: int = 2) -> str:
    middle, low, high = (f"{x:,.{digits}f}" for x in (median(values), min(values), max(values)))
    return f"{middle} ({low} to {high})"


def ratios(above: Sequence[float], below: Sequence[float]) -> str:
    """Each ratio is of two measurements made one after the other."""
    return spread([a / b for a, b in zip(above, below, strict=True)])
