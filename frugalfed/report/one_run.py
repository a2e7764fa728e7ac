"""The report of one run."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise

from frugalfed.report import card, charts, details, figures, first_screen, learning, per_site, view
from frugalfed.report.charts import Series
from frugalfed.report.figures import HEADINGS, percent
from frugalfed.report.page import Block, Chart, Facts, Heading, Table, replace_page
from frugalfed.report.runs import StoredRun
from frugalfed.results.label_gain import Gain, in_points
from frugalfed.results.run_folder import RunFolder


def write_report(folder: RunFolder) -> None:
    run = StoredRun(folder.path)
    replace_page(folder.report_file, folder.path.name, blocks(run), about=card.about(run))


def blocks(run: StoredRun) -> Iterator[Block]:
    yield from first_screen.of_run(run.cycles, run.settings)
    yield from _scores(run)
    if not run.settings.is_private:
        yield from _bought(run)
    yield from per_site.blocks(run)
    yield from _learning(run)
    yield from _pseudo_labels(run)
    yield from details.words(run.summary.form.findings)
    yield Heading("Model card")
    yield Facts("", card.of_run(run))


def _scores(run: StoredRun) -> Iterator[Block]:
    last = run.cycles[-1]
    yield Heading("Scores", figures.BRACKETS, folded=True)
    yield Facts("The last model", view.cycle_rows(last))
    if last.is_scored and last.evaluation.is_whole:
        shown = view.of_cycle(last)
        note = "Each patient counts once. The intervals allow for the noise."
        yield Table(shown.heading, shown.class_rows(), note if last.noised else "")
        yield from shown.mistakes()


def _bought(run: StoredRun) -> Iterator[Block]:
    if not (gains := [Gain(*pair) for pair in pairwise(run.cycles)]):
        return
    last, how = gains[-1], "Both models are scored on the same cases."
    if not all(each.after.gain for each in gains):
        how = "The two models may have been scored on different cases."
    yield Heading("What the last labels bought", folded=True)
    scores = [name for name in ("accuracy", "balanced_accuracy") if name in run.headings]
    rows = (
        [number, each.labels, *(in_points(getattr(each, name)) for name in scores)]
        for number, each in enumerate(gains, 2)
    )
    yield Table(
        "Gain per cycle",
        [["Cycle", "New labels", *(HEADINGS[name] for name in scores)], *rows],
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
            "Answers that differed from the model's guess. Queries seek out hard cases, so this "
            "is no error rate. Where it nears zero, labels tell the model little that is new.",
        )
    yield _gain_per_class(last, run.summary.classes)


def _gain_per_class(gain: Gain, classes: Sequence[str]) -> Table:
    columns = {"Sensitivity": {name: gain.sensitivity(name) for name in classes}}
    if (paired := gain.after.gain) is not None and paired.specificity:
        columns["Specificity"] = paired.specificity
    rows = (
        [name, count, *(in_points(each[name]) for each in columns.values())]
        for name, count in zip(classes, gain.labels_per_class, strict=True)
    )
    noun = view.of_cycle(gain.after).noun
    return Table(f"Last gain per {noun.lower()}", [[noun, "New labels", *columns], *rows])


def _learning(run: StoredRun) -> Iterator[Block]:
    yield Heading("Training", "A round is one update of the model.", folded=True)
    cycles = run.cycles
    shown = run.headings
    rows = (
        [number, c.labels, c.training_labels, *(percent(run.figure(n, number)) for n in shown)]
        for number, c in enumerate(cycles, 1)
    )
    yield Table("Cycles", [["Cycle", "Labels", "Of those, for training", *shown.values()], *rows])
    if len(cycles) > 1 and (curve := learning.curve_of(cycles)):
        yield curve
    if sum(run.lead in line for line in run.metrics) > len(cycles):
        name = HEADINGS[run.lead]
        yield _over_rounds(run, f"{name} over rounds", run.lead, f"{name} (%)", 100)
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


def _pseudo_labels(run: StoredRun) -> Iterator[Block]:
    if not any("pseudo_labels" in line for line in run.metrics):
        return
    yield Heading("Pseudo-labels", folded=True)
    yield _over_rounds(run, "Pseudo-label count", "pseudo_labels", "Cases")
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
