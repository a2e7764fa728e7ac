"""The report of one run."""

import json
from collections.abc import Iterator
from itertools import dropwhile, pairwise

import numpy as np

from frugalfed.report import card, charts, details, figures, first_screen
from frugalfed.report.charts import Series
from frugalfed.report.figures import percent, with_interval
from frugalfed.report.page import Block, Chart, Facts, Heading, Table, write_page
from frugalfed.report.runs import StoredRun
from frugalfed.results.label_gain import Gain, in_points
from frugalfed.results.run_folder import RunFolder


def write_report(folder: RunFolder) -> None:
    folder.report_file.unlink(missing_ok=True)
    run = StoredRun(folder.path)
    write_page(folder.report_file, folder.path.name, blocks(run), about=card.about(run))


def blocks(run: StoredRun) -> Iterator[Block]:
    yield from first_screen.of_run(run.cycles, run.settings)
    yield from _scores(run)
    if not run.settings.is_private:
        yield from _bought(run)
    yield Heading("Sites", folded=True)
    yield from _sites(run)
    yield from _learning(run)
    yield from _pseudo_labels(run)
    yield from details.words()
    yield Heading("Model card")
    yield Facts("", card.of_run(run))


def _scores(run: StoredRun) -> Iterator[Block]:
    last = run.cycles[-1]
    yield Heading("Scores", figures.BRACKETS, folded=True)
    yield Facts("The last model", figures.cycle_rows(last))
    if last.noised is not None:
        found = last.noised.sensitivity
        rows = [[name, with_interval(each, figures.IN_THE_NOISE)] for name, each in found.items()]
        note = "Each patient counts once. The intervals allow for the noise."
        yield Table("Classes", [["Class", "Sensitivity"], *rows], note)
    elif last.evaluation.images and last.evaluation.is_whole:
        yield Table("Classes", figures.class_rows(last.evaluation, last.untrained))
        if not run.summary.form.findings:
            yield from details.confusion(last.evaluation)


def _bought(run: StoredRun) -> Iterator[Block]:
    if not (gains := [Gain(*pair) for pair in pairwise(run.cycles)]):
        return
    last, how = gains[-1], "Both models are scored on the same images."
    if not all(each.after.gain for each in gains):
        how = "The two models may have been scored on different images."
    yield Heading("What the last labels bought", folded=True)
    rows = (
        [number, each.labels, in_points(each.accuracy), in_points(each.balanced_accuracy)]
        for number, each in enumerate(gains, 2)
    )
    yield Table(
        "Gain per cycle",
        [["Cycle", "New labels", "Accuracy", "Balanced accuracy"], *rows],
        f"The new labels for training, and the gain over the cycle before, in points. {how} "
        "Chance in training moves these too.",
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
    rows = (
        [name, count, in_points(last.sensitivity(name))]
        for name, count in zip(run.summary.classes, last.labels_per_class, strict=True)
    )
    yield Table("Last gain per class", [["Class", "New labels", "Sensitivity"], *rows])


def _learning(run: StoredRun) -> Iterator[Block]:
    yield Heading("Training", "A round is one update of the model.", folded=True)
    cycles = run.cycles
    shown = figures.names_for(run.settings.eval_last)
    rows = (
        [number, c.labels, c.training_labels, *(percent(run.figure(n, number)) for n in shown)]
        for number, c in enumerate(cycles, 1)
    )
    yield Table("Cycles", [["Cycle", "Labels", "Of those, for training", *shown.values()], *rows])
    scored = [(c.training_labels, 100 * c.accuracy) for c in cycles if c.accuracy is not None]
    if len(scored) > 1:
        curve = Series(*zip(*scored, strict=True))
        svg = charts.lines({"": curve}, "Labels for training", "Accuracy (%)")
        note = "The cycles were scored on different images, so a step here is no measure of a gain."
        yield Chart("Learning curve", svg, note * (len({c.evaluation.images for c in cycles}) > 1))
    if sum("accuracy" in line for line in run.metrics) > len(cycles):
        yield _over_rounds(run, "Accuracy over rounds", "accuracy", "Accuracy (%)", 100)
    if any("loss" in line for line in run.metrics):
        yield _over_rounds(run, "Training loss", "loss", "Loss")


def _over_rounds(run: StoredRun, title: str, key: str, label: str, scale: float = 1) -> Chart:
    series = {}
    for cycle in range(1, len(run.cycles) + 1):
        own = [line for line in run.metrics if line["cycle"] == cycle]
        if key == "pseudo_labels":  # once they have begun, a round that names none had none
            own = [{key: 0} | line for line in dropwhile(lambda line: key not in line, own)]
        own = [line for line in own if line.get(key) is not None]
        rounds = [line["round"] for line in own]
        series[f"Cycle {cycle}"] = Series(rounds, [scale * line[key] for line in own])
    return Chart(title, charts.lines(series, "Round", label))


def _sites(run: StoredRun) -> Iterator[Block]:
    classes, last = run.summary.classes, run.cycles[-1]
    if rows := figures.compared_with_alone(last):
        note = "A site with no labels for training, or too few held-out ones, has no row."
        left_out = last.per_site.keys() - last.over_alone_per_site.keys()
        yield Table("Against each site alone", rows, figures.ALONE + f" {note}" * bool(left_out))
    if last.per_site:
        note = (
            "Sites differ in their mix of classes, which moves accuracy too. Balanced accuracy "
            "and AUC are given only for a site that has held-out images of every class."
        )
        yield Table("Sites", figures.site_rows(last), note)
        for site, scored in last.per_site.items():
            shown = {name for name, each in scored.per_class.items() if each.images}
            header, *rows = figures.class_rows(scored, last.untrained)
            if rows := [row for row in rows if row[0] in shown]:
                note = "The others have no held-out image here." if len(rows) < len(classes) else ""
                yield Table(f"Classes at {site}", [header, *rows], note)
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
            "The classes' sensitivities on the test images, weighted by each site's class mix.",
        )
    labels = last.label_counts
    yield Chart(
        "Labels per site",
        charts.grid([*labels.values()], [*labels], classes, "Labels for training", ""),
    )
    rows = [["Site", *classes], *([site, *map(str, own)] for site, own in labels.items())]
    if len(classes) > len(labels) and not Table("", rows).fits_paper:
        rows = [list(each) for each in zip(["Class", *classes], *rows[1:], strict=True)]
    yield Table("Label counts", rows)


def _pseudo_labels(run: StoredRun) -> Iterator[Block]:
    if not any("pseudo_labels" in line for line in run.metrics):
        return
    yield Heading("Pseudo-labels", folded=True)
    yield _over_rounds(run, "Pseudo-label count", "pseudo_labels", "Images")
    if any("pseudo_precision" in line for line in run.metrics):
        yield _over_rounds(run, "Pseudo-label precision", "pseudo_precision", "Right (%)", 100)
    last = len(run.cycles)
    lines = [line for line in run.metrics if line["cycle"] == last and "thresholds" in line]
    rounds = [line["round"] for line in lines]
    for key, title in (("thresholds", "Thresholds"), ("class_counts", "Labels and pseudo-labels")):
        if lines:
            series = {
                name: Series(rounds, [line[key][at] for line in lines])
                for at, name in enumerate(run.summary.classes)
            }
            yield Chart(f"{title} per class", charts.lines(series, f"Round of cycle {last}", title))
