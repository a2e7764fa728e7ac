"""The report of one run."""

import json
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from frugalfed.report import charts, figures
from frugalfed.report.charts import Series
from frugalfed.report.figures import percent
from frugalfed.report.page import Block, Chart, Heading, Table, write_page
from frugalfed.report.runs import StoredRun
from frugalfed.results.label_gain import Gain, change, in_points
from frugalfed.results.run_folder import RunFolder


def write_report(folder: RunFolder) -> None:
    folder.report_file.unlink(missing_ok=True)
    write_page(folder.report_file, folder.path.name, blocks(StoredRun(folder.path)))


def blocks(run: StoredRun) -> Iterator[Block]:
    settings, classes, last = run.settings, run.summary.classes, run.summary.cycles[-1]
    done = len(run.summary.cycles)
    yield Heading(
        "Result",
        f"strategy={settings.strategy.name} query={settings.query.name} "
        f"model={settings.model.name} seed={settings.seed}. "
        f"Scored on {figures.scored_on(last)}. Brackets give 95% intervals."
        + f" This is after cycle {done} of {settings.cycles}."
        * (done < settings.cycles),
    )
    yield Table("The last model", [["Figure", "Value"], *figures.headline_rows(last.evaluation)])
    yield from _bought(run)
    yield from _learning(run)
    yield Heading("Classes and sites")
    yield Table("Classes", figures.class_rows(last.evaluation))
    confusion = last.evaluation.confusion
    yield Chart("Confusion matrix", charts.grid(confusion, classes, classes, "Predicted", "True"))
    rows = ([name, *row] for name, row in zip(classes, confusion, strict=True))
    yield Table("Predictions", [["True class", *classes], *rows])
    yield from _sites(run)
    yield from _pseudo_labels(run)


def _bought(run: StoredRun) -> Iterator[Block]:
    if not (gains := [Gain(*pair) for pair in pairwise(run.summary.cycles)]):
        return
    last = gains[-1]
    yield Heading("What the last labels bought", last.verdict())
    rows = (
        [number, each.labels, in_points(each.accuracy), in_points(each.balanced_accuracy)]
        for number, each in enumerate(gains, 2)
    )
    yield Table(
        "Gain per cycle",
        [["Cycle", "New labels", "Accuracy", "Balanced accuracy"], *rows],
        "In points, over the cycle before. Chance in training moves these too.",
    )
    if sites := sorted({site for each in gains for site in each.after.corrections}):
        counts = ([each.after.corrections.get(site) for site in sites] for each in gains)
        rows = (
            [number, *("-" if pair is None else f"{pair[1]} of {pair[0]}" for pair in row)]
            for number, row in enumerate(counts, 2)
        )
        yield Table(
            "Guesses corrected",
            [["Cycle", *sites], *rows],
            "Answers that differed from the model's guess. Queries seek out hard images, so this "
            "is no error rate. Where it nears zero, labels tell the model little that is new.",
        )
    old, new = last.before.evaluation.per_class, last.after.evaluation.per_class
    rows = (
        [name, count, in_points(change(old[name].sensitivity, new[name].sensitivity))]
        for name, count in zip(run.summary.classes, last.labels_per_class, strict=True)
    )
    yield Table("Last gain per class", [["Class", "New labels", "Sensitivity"], *rows])


def _learning(run: StoredRun) -> Iterator[Block]:
    yield Heading("Learning")
    cycles = run.summary.cycles
    shown = figures.names_for(run.settings.eval_last)
    rows = (
        [number, each.labels, *(percent(run.figure(name, number)) for name in shown)]
        for number, each in enumerate(cycles, 1)
    )
    yield Table("Cycles", [["Cycle", "Labels", *shown.values()], *rows])
    scored = [(each.labels, 100 * each.accuracy) for each in cycles if each.accuracy is not None]
    if len(scored) > 1:
        curve = Series(*zip(*scored, strict=True))
        yield Chart("Learning curve", charts.lines({"": curve}, "Labels", "Accuracy (%)"))
    if sum("accuracy" in line for line in run.metrics) > len(cycles):
        yield _over_rounds(run, "Accuracy over rounds", "accuracy", "Accuracy (%)", 100)
    yield _over_rounds(run, "Training loss", "loss", "Loss")


def _over_rounds(run: StoredRun, title: str, key: str, label: str, scale: float = 1) -> Chart:
    series = {}
    for cycle in range(1, len(run.summary.cycles) + 1):
        own = [line for line in run.metrics if line["cycle"] == cycle and line.get(key)]
        rounds = [line["round"] for line in own]
        series[f"Cycle {cycle}"] = Series(rounds, [scale * line[key] for line in own])
    return Chart(title, charts.lines(series, "Round", label))


def _sites(run: StoredRun) -> Iterator[Block]:
    classes, last = run.summary.classes, run.summary.cycles[-1]
    if last.per_site:
        yield Table("Sites", figures.site_rows(last))
        for site, scored in last.per_site.items():
            yield Table(f"Classes at {site}", figures.class_rows(scored))
    if (partition := run.folder.path / "partition.json").exists():
        mixes = json.loads(partition.read_bytes())
        counts = np.array(list(mixes.values()))
        yield Chart("Class mix", charts.grid(counts, list(mixes), classes, "Images", ""))
        recalls = [each.sensitivity for each in last.evaluation.per_class.values()]
        weights = counts * [each is not None for each in recalls]
        expected = weights @ [each.value if each else 0 for each in recalls]
        expected /= np.maximum(weights.sum(axis=1), 1)
        yield Table(
            "Recall per site",
            [["Site", "Recall"], *zip(mixes, map(percent, expected), strict=True)],
            "The classes' recalls on the test images, weighted by each site's class mix.",
        )
    labels = last.label_counts
    yield Chart(
        "Labels per site", charts.grid([*labels.values()], [*labels], classes, "Labels", "")
    )
    yield Table("Label counts", [["Site", *classes], *([s, *c] for s, c in labels.items())])


def _pseudo_labels(run: StoredRun) -> Iterator[Block]:
    if not any(line.get("pseudo_labels") for line in run.metrics):
        return
    yield Heading("Pseudo-labels")
    yield _over_rounds(run, "Pseudo-label count", "pseudo_labels", "Images")
    if any("pseudo_precision" in line for line in run.metrics):
        yield _over_rounds(run, "Pseudo-label precision", "pseudo_precision", "Right (%)", 100)
    last = len(run.summary.cycles)
    lines = [line for line in run.metrics if line["cycle"] == last and "thresholds" in line]
    rounds = [line["round"] for line in lines]
    for key, title in (("thresholds", "Thresholds"), ("class_counts", "Labels and pseudo-labels")):
        if lines:
            series = {
                name: Series(rounds, [line[key][at] for line in lines])
                for at, name in enumerate(run.summary.classes)
            }
            yield Chart(f"{title} per class", charts.lines(series, f"Round of cycle {last}", title))
