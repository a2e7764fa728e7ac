"""Fills each `<!-- table: NAME -->` of a page from a result file, as results/tables.yaml says."""

import csv
import re
from collections import defaultdict
from pathlib import Path
from statistics import mean

import yaml
from markup import table
from scipy import stats

RESULTS = Path(__file__).parents[2] / "docs/results"
# The marker, and the table that is under it already.
PLACE = re.compile(r"<!-- table: (\w+) -->\n(?:\n(?:\|.*\n)+)?")


def filled(page):
    plans = yaml.safe_load((RESULTS / "tables.yaml").read_bytes())
    return PLACE.sub(lambda at: f"<!-- table: {at[1]} -->\n\n{made(plans[at[1]])}\n", page)


def made(plan):
    cells = cells_of(plan)
    names = plan.get("names") or {row: f"`{row}`" for row, _ in cells}
    columns = list(dict.fromkeys(column for row, column in cells if row in names))
    headings = [plan["title"], *(plan["heading"].format(column) for column in columns)]
    rows = {
        row: [name, *(f"{mean(by_seed(cells[row, each]).values()):.1f}" for each in columns)]
        for row, name in names.items()
    }
    if baseline := plan.get("against"):
        headings.append("Difference (95% interval)")
        last = {row: by_seed(cells[row, columns[-1]]) for row in names}
        for row in names:
            rows[row].append("" if row == baseline else difference(last[row], last[baseline]))
    return table(headings, rows.values())


def cells_of(plan):
    """(row, column) -> seed -> values."""
    cells = defaultdict(lambda: defaultdict(list))
    with (RESULTS / plan["file"]).open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            if all(line[key] == str(value) for key, value in plan.get("where", {}).items()):
                cell = cells[line[plan["rows"]], line.get(plan.get("columns"))]
                cell[line["seed"]].append(float(line[plan["value"]]))
    return dict(cells)


def by_seed(cell):
    return {seed: mean(values) for seed, values in cell.items()}


def difference(ours, theirs):
    """The mean of the differences at each seed, with Student's interval."""
    gaps = [ours[seed] - theirs[seed] for seed in theirs]
    low, high = stats.ttest_1samp(gaps, 0).confidence_interval()
    return f"{mean(gaps):+.1f} ({low:+.1f} to {high:+.1f})"
