"""Methods against each other, seed by seed: t-scores, winning rates, wins and defeats."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

import numpy as np

from frugalfed.core.arrays import Floats
from frugalfed.report import charts, statistics
from frugalfed.report.page import Block, Chart, Table
from frugalfed.report.runs import Methods, curves
from frugalfed.results.table_plan import JOINT

Differences = dict[tuple[str, str], Floats]  # (method, other) -> [cycles, common seeds]


def differences_of(methods: Methods, figure: str | None = None) -> Differences:
    found: Differences = {}
    for (name, own), (other, theirs) in permutations(methods.items(), 2):
        if len(common := sorted(own.keys() & theirs.keys())) > 1:
            first, second = (curves({s: runs[s] for s in common}, figure) for runs in (own, theirs))
            found[name, other] = (first - second).T
    return found


def tests(differences: Differences, critical: float | None) -> Iterator[Block]:
    names = sorted({name for name, _ in differences})
    last = np.full((len(names), len(names)), np.nan)
    for (first, second), each in differences.items():
        last[names.index(first), names.index(second)] = statistics.t_score(each[-1])
    note = (
        "Of row over column, in the last cycle. A pair that differs by exactly as much at every "
        "seed shows no spread to judge by, so it has no score and no win."
    )
    yield Table("Paired t-scores", _matrix(names, last), note)
    note = (
        f"The share of cycles in which the row's t-score over the column exceeds {_bar(critical)}."
    )
    yield Table("Winning rates", _matrix(names, _rates(differences, names, critical)), note)


def penalty_matrix(settings: Sequence[Differences], critical: float | None) -> Table:
    names = sorted({name for each in settings for name, _ in each})
    total, means = statistics.penalties([_rates(each, names, critical) for each in settings])
    rows = [*_matrix(names, total), ["Mean", *(f"{mean:.2f}" for mean in means)]]
    note = "Winning rates of row over column, summed over settings. A low mean is good."
    return Table("Penalty matrix", rows, note)


def wins_and_defeats(
    own: str, settings: Mapping[str, Differences], critical: float | None
) -> Iterator[Block]:
    """Of one method against each other: in all settings, those that share a part, and each."""
    found: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for setting, differences in settings.items():
        for other in (second for first, second in differences if first == own):
            each = differences[own, other]
            rates = [100 * statistics.winning_rate(sign * each, critical) for sign in (1, -1)]
            for group in dict.fromkeys(["All settings", *setting.split(JOINT), setting]):
                found[group][other].append(rates)
    if not found:
        return
    means = {
        group: {other: np.mean(rates, axis=0) for other, rates in found[group].items()}
        for group in sorted(found, key=lambda group: JOINT in group)
    }
    note = (
        f"The percentage of cycles in which a paired t-score exceeds {_bar(critical)}: "
        f"a win if {own} is ahead, and a defeat if it is behind."
    )
    overall = means["All settings"]
    yield Chart(f"Wins and defeats of {own}", charts.both_ways(overall, "Wins", "Defeats"), note)
    rows = [["Settings", *(f"{word} {o}" for o in overall for word in ("Beats", "Loses to"))]]
    for group, mean in means.items():
        pairs = ([f"{x:.0f}" for x in mean[o]] if o in mean else ["-", "-"] for o in overall)
        rows.append([group, *(cell for pair in pairs for cell in pair)])
    yield Table("Wins and defeats by setting", rows, "In percent, as the mean over the settings.")


def _bar(critical: float | None) -> str:
    return "Student's 97.5% quantile for the common seeds" if critical is None else str(critical)


def _rates(differences: Differences, names: list[str], critical: float | None) -> Floats:
    rates = np.full((len(names), len(names)), np.nan)
    for (first, second), each in differences.items():
        rates[names.index(first), names.index(second)] = statistics.winning_rate(each, critical)
    return rates


def _matrix(names: list[str], values: Floats) -> list[list[str]]:
    """Columns have their rows' numbers, since names would not fit."""
    rows = [["Method", *(str(at + 1) for at in range(len(names)))]]
    for at, (name, row) in enumerate(zip(names, values, strict=True)):
        cells = ("-" if c == at or np.isnan(x) else f"{x:.2f}" for c, x in enumerate(row))
        rows.append([f"{at + 1}. {name}", *cells])
    return rows
