"""The report of many runs: methods compared seed by seed, within each setting."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path

from frugalfed.core.errors import InputError
from frugalfed.report import card, charts, contest, figures, one_run, published, statistics
from frugalfed.report.charts import Series
from frugalfed.report.figures import mean_and_spread
from frugalfed.report.page import Block, Chart, Heading, Table, check_out, write_page
from frugalfed.report.runs import Methods, StoredRun, curves, grouped, run_paths
from frugalfed.results.evaluation import HEADLINE
from frugalfed.results.table_plan import PATTERN


def report(roots: Sequence[Path], out: Path, critical: float | None = None) -> Path:
    """Write the page, and return the folder of its tables and figures."""
    shown, skipped, paths = {}, [], run_paths(roots)
    if [path / "report.html" for path in paths] != [out.resolve()]:
        check_out(out)
    for path in paths:
        try:
            run = StoredRun(path)
            # One run alone is shown as far as it has come: people decide then whether to go on.
            if run.summary.status == "finished" or (len(paths) == 1 and run.summary.cycles):
                shown[path] = run
            else:
                skipped.append([path.name, f"Left out: its status is {run.summary.status}."])
        except InputError as error:
            skipped.append([path.name, f"Left out: {error}"])
    if not shown:
        raise InputError(f"No run has finished. {': '.join(skipped[0])} Resume it first.")
    runs, beside = list(shown.values()), out.with_name(f"{out.stem}_files")
    plans = [plan for root in roots for plan in sorted(root.rglob(PATTERN))]
    whole = {path: run for path, run in shown.items() if run.summary.status == "finished"}
    blocks = [block for plan in plans for block in published.blocks(plan, whole, critical)]
    if len(runs) == 1 and not skipped:
        blocks += one_run.blocks(runs[0])
        write_page(out, runs[0].folder.path.name, blocks, beside, card.about(runs[0]))
    else:
        blocks += _compared(runs, skipped, critical)
        write_page(out, f"Comparison of {len(runs)} runs", blocks, beside)
    return beside


def _compared(
    runs: list[StoredRun], skipped: list[list[str]], critical: float | None
) -> Iterator[Block]:
    groups, unpaired = grouped(runs)
    paired = []
    for number, (setting, methods) in enumerate(groups.items(), 1):
        note = f"{setting}. Figures are percent: the mean over seeds ± their standard deviation."
        yield Heading(f"Setting {number}", note)
        yield from _means(methods)
        if differences := contest.differences_of(methods):
            paired.append(differences)
            yield from contest.tests(differences, critical)
    yield Heading("All settings")
    if paired:
        yield contest.penalty_matrix(paired, critical)
    if left := skipped + [[run.folder.path.name, reason] for run, reason in unpaired]:
        yield Table("Runs that cannot be paired", [["Run", "Why"], *left])
    yield Table("Runs", list(_every_run(groups)))


def _means(methods: Methods) -> Iterator[Block]:
    runs = [run for seeds in methods.values() for run in seeds.values()]
    first = min(runs, key=lambda run: run.settings.eval_last)
    shown = first.headings
    lead = shown[first.lead]
    if not first.summary.form.findings:  # whose counts are no shares of the labels
        shown |= {"local_emd": "Local EMD", "global_emd": "Global EMD"}
    labels = {name: curves(seeds, "labels").mean(axis=0) for name, seeds in methods.items()}
    scores = {name: curves(seeds) for name, seeds in methods.items()}
    rows = (
        [name, len(seeds), f"{labels[name][-1]:.0f}"]
        + [mean_and_spread(run.figure(figure) for run in seeds.values()) for figure in shown]
        for name, seeds in methods.items()
    )
    yield Table("Last models", [["Method", "Seeds", "Labels", *shown.values()], *rows])
    cycles = range(1, len(next(iter(labels.values()))) + 1)
    if len(cycles) == 1:
        last = {name: (100 * each[:, 0]).tolist() for name, each in scores.items()}
        yield Chart(f"{lead} per seed", charts.dots(last, f"{lead} (%)"))
        return
    series = {
        name: Series(
            labels[name].tolist(),
            (100 * each.mean(axis=0)).tolist(),
            (100 * each.std(axis=0, ddof=1)).tolist()
            if len(each) > 1 and len(scores) < 6
            else None,
        )
        for name, each in scores.items()
    }
    yield Chart(f"{lead} against labels", charts.lines(series, "Labels", f"{lead} (%)"))
    for figure in [each for each in shown if each == first.lead or each not in HEADLINE]:
        rows = (
            [
                name,
                *(mean_and_spread(r.figure(figure, at) for r in seeds.values()) for at in cycles),
            ]
            for name, seeds in methods.items()
        )
        yield Table(f"{shown[figure]} per cycle", [["Method", *cycles], *rows])
    if saved := list(_labels_saved(methods)):
        note = "To reach the last score of the same method with random queries, on common seeds."
        yield Table(
            "Labels saved", [["Method", "Random's labels", "Needed", "Saved"], *saved], note
        )


def _labels_saved(methods: Methods) -> Iterator[list[str]]:
    def apart_from_query(seeds: dict[int, StoredRun]) -> dict[str, object]:
        values = next(iter(seeds.values())).values
        return {key: value for key, value in values.items() if not key.startswith("query.")}

    for (name, own), (_, other) in permutations(methods.items(), 2):
        is_random = next(iter(other.values())).settings.query.name == "random"
        common = sorted(own.keys() & other.keys())
        if not (is_random and common and apart_from_query(own) == apart_from_query(other)):
            continue
        (labels, scores), (spent, target) = (
            [curves({s: runs[s] for s in common}, f).mean(axis=0) for f in ("labels", None)]
            for runs in (own, other)
        )
        needed = statistics.labels_to_reach(target[-1], labels, scores)
        found = (
            ["more", "-"] if needed is None else [f"{needed:.0f}", f"{1 - needed / spent[-1]:.0%}"]
        )
        yield [name, f"{spent[-1]:.0f}", *found]


def _every_run(groups: dict[str, Methods]) -> Iterator[list[object]]:
    runs = (run for methods in groups.values() for s in methods.values() for run in s.values())
    leads = " or ".join(dict.fromkeys(figures.HEADINGS[run.lead] for run in runs))
    yield ["Run", "Setting", "Method", "Seed", f"{leads} per cycle", "Balanced accuracy", "AUC"]
    for setting, methods in enumerate(groups.values(), 1):
        for name, seeds in methods.items():
            for seed, run in sorted(seeds.items()):
                cycles = " ".join(_exact(getattr(each, run.lead)) for each in run.summary.cycles)
                others = map(_exact, (run.summary.balanced_accuracy, run.summary.auc))
                yield [run.folder.path.name, setting, name, seed, cycles, *others]


def _exact(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.2f}"
