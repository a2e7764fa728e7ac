"""A sweep's results beside the table that it repeats."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from frugalfed.report.figures import mean_and_spread
from frugalfed.report.page import Block, Heading, Table
from frugalfed.report.runs import StoredRun
from frugalfed.results.table_plan import TablePlan

HEADINGS = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "last_rounds": "Last rounds' accuracy",
    "local_emd": "Local EMD",
    "global_emd": "Global EMD",
}


def blocks(path: Path, finished: Mapping[Path, StoredRun]) -> Iterator[Block]:
    plan = TablePlan.read(path)
    note = f"In percent. Brackets hold the figure that {plan.source} published."
    if plan.changes:
        note += f" Not run at full size or as published: {' '.join(plan.changes)}."
    yield Heading(plan.title, note)
    tables: dict[str, list[list[str]]] = defaultdict(list)
    for cell in plan.cells:
        folders = ((path.parent / name).resolve() for name in cell.runs)
        runs = [finished[folder] for folder in folders if folder in finished]
        figures = [figure.partition("@")[::2] for figure in cell.published]
        if not (rows := tables[cell.column]):
            headings = (HEADINGS[name] + (at and f", cycle {at}") for name, at in figures)
            rows.append(["Method", *headings, "Seeds", "As published"])
        ours = (mean_and_spread(run.figure(f, int(at or 0)) for run in runs) for f, at in figures)
        pairs = zip(ours, cell.published.values(), strict=True)
        whole = "yes" if len(runs) >= plan.seeds and not plan.changes else "no"
        rows.append([cell.row, *(f"{a} ({b:.2f})" for a, b in pairs), str(len(runs)), whole])
    for column, rows in tables.items():
        yield Table(f"Published: {column}", rows)
