"""A run's `report.html`: one file that loads nothing else."""

from collections.abc import Iterable, Sequence
from html import escape

from frugalfed.core.files import write_bytes
from frugalfed.core.run_folder import RunFolder

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #ccc }
th:first-child, td:first-child { text-align: left }
"""


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def write_report(folder: RunFolder) -> None:
    settings, summary = folder.settings, folder.summary()
    last = summary.cycles[-1]
    cycles = [
        [number, each.labels, *map(percent, (each.accuracy, each.balanced_accuracy, each.auc))]
        for number, each in enumerate(summary.cycles, 1)
    ]
    confusion = [
        [name, *row, percent(row[index] / sum(row) if sum(row) else None)]
        for index, (name, row) in enumerate(zip(summary.classes, last.confusion, strict=True))
    ]
    labels = [[site, *counts] for site, counts in last.label_counts.items()]
    about = (
        f"strategy={settings.strategy.name} query={settings.query.name} "
        f"model={settings.model.name} seed={settings.seed}. "
        f"Scored on: {', '.join(last.evaluated_on) or 'nothing'}."
    )
    title = escape(folder.path.name)
    page = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f"<style>{STYLE}</style><h1>{title}</h1><p>{escape(about)}</p>",
        _table("Cycles", ["Cycle", "Labels", "Accuracy", "Balanced accuracy", "AUC"], cycles),
        _table(
            "The last model's predictions", ["True class", *summary.classes, "Recall"], confusion
        ),
        _table("Labels per site", ["Site", *summary.classes], labels),
    ]
    write_bytes(folder.report_file, "\n".join(page).encode())


def _table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<h2>{escape(title)}</h2><table>{line('th', header)}{body}</table>"
