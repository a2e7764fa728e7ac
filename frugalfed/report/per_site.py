"""The part of a run's report that shows each site: its scores, its mix and its labels."""

import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from frugalfed.report import charts, figures, view
from frugalfed.report.page import Block, Chart, Heading, Table
from frugalfed.report.runs import StoredRun
from frugalfed.results.cycle import Cycle


def blocks(run: StoredRun) -> Iterator[Block]:
    last = run.cycles[-1]
    yield Heading("Sites", folded=True)
    if rows := figures.compared_with_alone(last):
        note = "A site with no labels for training, or too few held-out ones, has no row."
        left_out = last.per_site.keys() - last.over_alone_per_site.keys()
        yield Table("Against each site alone", rows, figures.ALONE + f" {note}" * bool(left_out))
    if last.per_site:
        yield from _scores(last)
    if (partition := run.folder.path / "partition.json").exists():
        yield from _mixes(run, json.loads(partition.read_bytes()))
    yield from _labels(last, run.summary.classes)


def _scores(cycle: Cycle) -> Iterator[Block]:
    whole = view.of_cycle(cycle)
    note = (
        f"Sites differ in their mix of cases, which moves a score too. Balanced accuracy and AUC "
        f"are given only for a site whose hold-out tests every {whole.noun.lower()}."
    )
    yield Table("Sites", view.site_rows(cycle), note)
    for site, scored in cycle.per_site.items():
        shown = {name for name, each in scored.per_class.items() if each.images}
        header, *every = view.view_of(scored, cycle.untrained, cycle.thresholds).class_rows()
        if rows := [row for row in every if row[0] in shown]:
            note = "The others have no held-out case here." if len(rows) < len(every) else ""
            yield Table(f"{whole.heading} at {site}", [header, *rows], note)


def _mixes(run: StoredRun, mixes: Mapping[str, Sequence[int]]) -> Iterator[Block]:
    """Of a simulation, which knows the label of every case."""
    last = run.cycles[-1]
    counts = np.array(list(mixes.values()))
    svg = charts.grid(counts, list(mixes), run.summary.classes, "Cases", "")
    yield Chart(f"{view.of_cycle(last).noun} mix", svg)
    recalls = [each.sensitivity for each in last.evaluation.per_class.values()]
    weights = counts * [each is not None for each in recalls]
    expected = weights @ [each.value if each else 0 for each in recalls]
    expected /= np.maximum(weights.sum(axis=1), 1)
    yield Table(
        "Recall per site",
        [["Site", "Recall"], *zip(mixes, map(figures.percent, expected), strict=True)],
        "The sensitivities on the test set, weighted by each site's mix.",
    )


def _labels(cycle: Cycle, classes: Sequence[str]) -> Iterator[Block]:
    labels = cycle.label_counts
    yield Chart(
        "Labels per site",
        charts.grid([*labels.values()], [*labels], classes, "Labels for training", ""),
    )
    rows = [["Site", *classes], *([site, *map(str, own)] for site, own in labels.items())]
    if (labelled := cycle.labelled) and sum(map(sum, labels.values())) != cycle.training_labels:
        for row, cases in zip(rows, ["All labels", *labelled.values()], strict=True):
            row.append(str(cases))
    if len(classes) > len(labels) and not Table("", rows).fits_paper:
        rows[0][0] = view.of_cycle(cycle).noun
        rows = [list(each) for each in zip(*rows, strict=True)]
    note = "These count patients, with noise." if cycle.noised_labels else ""
    yield Table("Label counts", rows, note)
