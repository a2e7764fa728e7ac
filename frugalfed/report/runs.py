"""Finding finished runs, and grouping them by the settings in which they differ."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from frugalfed.core.arrays import Floats
from frugalfed.core.errors import InputError
from frugalfed.report import statistics
from frugalfed.report.figures import HEADINGS
from frugalfed.results.run_folder import RunFolder

# Runs with equal values here have, seed by seed, the same sites and first labels.
SETTING = ("dataset.", "partition.", "sites", "cycles", "query.budget")
IGNORED = ("seed", "dataset.path", "eval_every", "eval_last", "threads", "deadline_seconds")


class StoredRun:
    def __init__(self, path: Path) -> None:
        self.folder = RunFolder(path)
        self.settings = self.folder.settings
        self.summary = self.folder.summary()
        self.cycles = [cycle.given() for cycle in self.summary.cycles]
        values = dict(_flat(self.settings.deciding()))
        if self.settings.dataset.name == "folder":  # then the path is all that names the data
            values["dataset.folder"] = self.settings.dataset.path
        if self.summary.form.findings:  # however it came to be, as at sites
            values["dataset.findings"] = True
        self.values = {key: value for key, value in values.items() if key not in IGNORED}

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        return self.folder.metrics()

    @property
    def lead(self) -> str:
        """The name of the figure that stands for all."""
        return self.cycles[-1].evaluation.lead

    @property
    def headings(self) -> dict[str, str]:
        """The figures that it has, the leading one first."""
        names = [self.lead, "balanced_accuracy", "auc"]
        shown = {name: HEADINGS[name] for name in names}
        if (rounds := self.settings.eval_last) > 1:
            shown["last_rounds"] = f"Mean of last {rounds} rounds"
        return shown

    def figure(self, name: str, cycle: int | None = None) -> float | None:
        """After that cycle, from 1, or the last."""
        cycle = cycle or len(self.summary.cycles)
        if not 0 < cycle <= len(self.summary.cycles):
            return None
        ended = self.cycles[cycle - 1]
        if name in ("local_emd", "global_emd"):
            return float(getattr(statistics, name)(ended.label_counts.values()))
        if name == "last_rounds":
            scores = [line.get(self.lead) for line in self.metrics if line["cycle"] == cycle]
            known = [each for each in scores[-self.settings.eval_last :] if each is not None]
            return fmean(known) if known else None
        value: float | None = getattr(ended, name)
        return value


Methods = dict[str, dict[int, StoredRun]]  # a method's name -> seed -> run


def curves(seeds: Mapping[int, StoredRun], figure: str | None = None) -> Floats:
    """[seeds, cycles] of that figure or the leading one, with NaN where a run has none."""
    first = next(iter(seeds.values()))
    figure = figure or first.lead
    cycles = range(1, first.settings.cycles + 1)
    return np.array([[run.figure(figure, at) for at in cycles] for run in seeds.values()], float)


def run_paths(roots: Sequence[Path]) -> list[Path]:
    found: list[Path] = []
    for root in roots:
        before = len(found)
        for folder, below, names in os.walk(root, followlinks=False):
            is_run = {"config.yaml", "summary.json"} <= set(names)
            below[:] = [] if is_run else sorted(name for name in below if name[0] != ".")
            found += [Path(folder).resolve()] * is_run
        if len(found) == before:
            raise InputError(f"{root} holds no run. Name a run's folder, or a folder of them.")
    return list(dict.fromkeys(found))


def grouped(runs: Sequence[StoredRun]) -> tuple[dict[str, Methods], list[tuple[StoredRun, str]]]:
    """Each setting's methods, and the runs that cannot be paired, with the reason."""
    by_setting, unpaired = defaultdict(list), []
    settings = [{k: v for k, v in run.values.items() if k.startswith(SETTING)} for run in runs]
    for run, name in zip(runs, _names(settings, ["dataset.name"]), strict=True):
        by_setting[name].append(run)
    groups: dict[str, Methods] = {}
    for setting, members in sorted(by_setting.items()):
        methods: Methods = defaultdict(dict)
        names = _names([run.values for run in members], [])
        for run, name in zip(members, names, strict=True):
            name = name or f"strategy={run.settings.strategy.name} query={run.settings.query.name}"
            if (twin := methods[name].setdefault(run.settings.seed, run)) is not run:
                unpaired.append((run, f"Left out: it repeats {twin.folder.path.name}."))
        groups[setting] = dict(sorted(methods.items()))
        for seed, run in (item for seeds in methods.values() for item in seeds.items()):
            if sum(seed in seeds for seeds in methods.values()) < 2:
                unpaired.append((run, f"No other method has seed {seed} in its setting."))
    return groups, unpaired


def _names(runs: Sequence[Mapping[str, Any]], always: Sequence[str]) -> list[str]:
    """What tells each apart. A method's own options count only among runs of that method."""

    def differs(key: str, own: Mapping[str, Any]) -> bool:
        owner = f"{key.partition('.')[0]}.name"
        scoped = key != owner and owner in ("strategy.name", "query.name", "model.name")
        peers = [each for each in runs if not scoped or each.get(owner) == own.get(owner)]
        return any(each.get(key) != own[key] for each in peers)

    def word(key: str, value: Any) -> str:
        return (
            f"{key.removesuffix('.name')}={value if isinstance(value, str) else json.dumps(value)}"
        )

    return [
        " ".join(
            word(key, run[key])
            for key in sorted(run, key=lambda key: not key.endswith(".name"))
            if key in always or differs(key, run)
        )
        for run in runs
    ]


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
