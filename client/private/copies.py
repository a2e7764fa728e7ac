"""Site folders that may have the same patients each keep a copy of what all of them have spent.

So nothing is forgotten when a project's folder is deleted, moved or made anew.
"""

import json
import os
from pathlib import Path

from pydantic import PositiveFloat, TypeAdapter, ValidationError

from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes

FILE = "privacy/projects.json"

Costs = dict[Path, dict[str, float]]  # by site folder, and then by the key of a run's account
_STORED = TypeAdapter(dict[str, dict[str, PositiveFloat]])


def read(site: Path) -> Costs:
    try:
        stored = _STORED.validate_json((site / FILE).read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise Refusal(
            f"Its record of other projects' privacy budgets, {FILE}, is damaged. Restore the "
            "latest copy, or delete it if another of the node's site folders has one."
        ) from None
    return {(site / name).resolve(): runs for name, runs in stored.items()}


def write(site: Path, costs: Costs) -> None:
    if costs != read(site):
        stored = {os.path.relpath(folder, site): runs for folder, runs in costs.items()}
        write_bytes(site / FILE, json.dumps(stored, indent=2).encode(), private=True)


def merged(*copies: Costs) -> Costs:
    whole: Costs = {}
    for costs in copies:
        for folder, runs in costs.items():
            whole[folder] = whole.get(folder, {}) | runs
    return whole
