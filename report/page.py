"""A run's `report.html`: one file that loads nothing else."""

from collections.abc import Iterable, Sequence
from html import escape

from frugalfed.core.files import write_bytes
from frugalfed.core.run_folder import RunFolder
from frugalfed.report import figures
from frugalfed.report.figures import percent

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #ccc }
th:first-child, td:first-child { text-align: left }
"""


def write_report(folder: RunFolder) -> None:
    settings, summary = folder.settings, folder.summary()
    last = summary.cycles[-1]
    cycles = [
        [number, each.labels, *map(percent, (each.accuracy, each.balanced_accuracy, each.auc))]
        for number, each in enumerate(summary.cycles, 1)
    ]
    rows = zip(summary.classes, last.evaluation.confusion, strict=True)
    confusion = [[name, *row] for name, row in rows]
    labels = [[site, *counts] for site, counts in last.label_counts.items()]
    about = (
        f"strategy={settings.strategy.name} query={settings.query.name} "
        f"model={settings.model.name} seed={settings.seed}. "
        f"Scored on {figures.scored_on(last)}. Brackets give 95% intervals."
    )
    tables: dict[str, Sequence[Sequence[object]]] = {
        "The last model": [["Figure", "Value"], *figures.headline_rows(last.evaluation)],
        "Cycles": [["Cycle", "Labels", "Accuracy", "Balanced accuracy", "AUC"], *cycles],
        "Classes": figures.class_rows(last.evaluation),
        "Predictions": [["True class", *summary.classes], *confusion],
        "Labels per site": [["Site", *summary.classes], *labels],
    }
    if last.per_site:
        tables["Sites"] = figures.site_rows(last)
        for site, scored in last.per_site.items():
            tables[f"Classes at {site}"] = figures.class_rows(scored)
    title = escape(folder.path.name)
    page = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f"<style>{STYLE}</style><h1>{title}</h1><p>{escape(about)}</p>",
        *(_table(name, header, body) for name, (header, *body) in tables.items()),
    ]
    write_bytes(folder.report_file, "\n".join(page).encode())


def _table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<h2>{escape(title)}</h2><table>{line('th', header)}{body}</table>"
