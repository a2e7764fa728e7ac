"""The scores of a model of one class per case, in words, rows and pictures."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from frugalfed.report import charts
from frugalfed.report.answers import (
    HOW_GOOD,
    MOST_NAMED,
    MOST_ROWS,
    NOT_KNOWN,
    WEAK,
    WHERE_WEAK,
    View,
    joined,
    paragraphs,
)
from frugalfed.report.figures import (
    IN_THE_NOISE,
    TOO_FEW,
    UNTRAINED,
    in_range,
    listed,
    with_interval,
)
from frugalfed.report.page import Answer, Block, Chart, Table
from frugalfed.results.evaluation import FEW, Evaluation, Figure, wilson
from frugalfed.results.label_gain import change
from frugalfed.results.noised import NoisedScores

MOST_MISTAKES = 10


@dataclass(frozen=True)
class ClassView(View):
    scored: Evaluation

    def how_good(self, scored_on: str, caveats: Sequence[str] = ()) -> Answer:
        scored = self.scored
        if (accuracy := scored.accuracy) is None:
            return Answer(HOW_GOOD, NOT_KNOWN, f"It was scored on {scored_on}.")
        if (only := scored.only_class) is not None:
            note = (
                f"It was scored on {scored_on}, and all are {only}. That cannot show whether it "
                "tells the classes apart."
            )
            return Answer(HOW_GOOD, NOT_KNOWN, paragraphs(note, *caveats))
        measured = (
            f"It was right for {scored.right} of {scored_on}. "
            f"On new cases like those, expect {in_range(accuracy)}."
        )
        rows = {"All cases": accuracy}
        context = [self._against_guessing(accuracy)]
        # Without the rare classes, which are the hard ones, it would flatter the model.
        if (balanced := scored.balanced_accuracy) and not scored.untested:
            rows["Mean of the classes"] = balanced
            context.append(f"With every class counted alike, it is right for {balanced.value:.0%}.")
        note = paragraphs(measured, joined(context), *caveats)
        lead = f"It is right for {accuracy.value:.0%} of cases."
        return Answer(HOW_GOOD, lead, note, charts.intervals(rows, "Right (%)"))

    def _against_guessing(self, accuracy: Figure) -> str:
        """Where one class is so common that accuracy says less than it seems to."""
        per_class = self.scored.per_class
        name = max(per_class, key=lambda name: per_class[name].images)
        share = per_class[name].images / self.scored.images
        if share < min(0.5, accuracy.low):
            return ""
        return f"Always answering {name} would be right for {share:.0%}."

    def where_weak(self, of_sites: str = "") -> Answer:
        per_class = self.scored.per_class
        counts = {name: each.images for name, each in per_class.items()}
        found = {name: each.sensitivity for name, each in per_class.items() if each.sensitivity}
        ranked = sorted(found, key=lambda name: (found[name].value, -counts[name]))
        tallies = {n: f"{round(found[n].value * counts[n])} of {counts[n]} {n}" for n in ranked}
        few = [name for name in ranked if counts[name] < FEW]
        doubts = self._doubts(few, self.scored.untested if found else [])
        return _weak(found, tallies, counts, [doubts, of_sites])

    def weakest_site(self, sites: Mapping[str, Evaluation]) -> str:
        """By accuracy on all of a site's held-out cases, against that of the others together."""
        scores = {site: each.accuracy for site, each in sites.items() if each.accuracy}
        if len(scores) < 2:
            return ""
        site = min(scores, key=lambda site: (scores[site].value, -sites[site].images))
        others = [sites[name] for name in scores if name != site]
        right = sum(each.right for each in others)
        cases = sum(each.images for each in others)
        gap = change(wilson(right, cases), scores[site])
        text = f"right for {sites[site].right} of {sites[site].images}, against {right} of {cases}"
        return self._least_well(site, text, gap)

    def headline_rows(self) -> list[list[str]]:
        scored = self.scored
        if scored.only_class is not None:
            return [["Accuracy", f"not given: every scored case is {scored.only_class}"]]
        rows = [
            ["Accuracy", with_interval(scored.accuracy, TOO_FEW)],
            ["Balanced accuracy", with_interval(scored.balanced_accuracy, TOO_FEW)],
            ["AUC", with_interval(scored.auc, TOO_FEW)],
        ]
        if scored.untested and scored.balanced_accuracy:
            rows.append(["Those two omit", f"{listed(scored.untested, 10)}: {TOO_FEW}"])
        return rows + self._caution(scored.accuracy)

    def class_rows(self) -> list[list[str]]:
        """A class that was never learnt raises no false alarm, which is no merit."""
        rows = [["Class", "Cases", "Sensitivity", "Specificity", "AUC"]]
        for name, each in self.scored.per_class.items():
            others = [with_interval(each.specificity), with_interval(each.auc)]
            if name in self.untrained:
                others = [UNTRAINED, UNTRAINED]
            rows.append([name, str(each.images), with_interval(each.sensitivity), *others])
        return rows

    def site_row(self) -> dict[str, str]:
        """Means over different classes cannot be compared, so a site that lacks one has none."""
        scored = self.scored
        whole = not scored.untested
        return {
            "Accuracy": with_interval(scored.accuracy),
            "Balanced accuracy": with_interval(scored.balanced_accuracy if whole else None),
            "AUC": with_interval(scored.auc if whole else None),
        }

    def mistakes(self) -> Iterator[Block]:
        classes = list(self.scored.per_class)
        confusion = zip(classes, self.scored.confusion, strict=True)
        if not (rows := {name: row for name, row in confusion if any(row)}):
            return
        note = "A class with no scored case has no row." if len(rows) < len(classes) else ""
        svg = charts.grid([*rows.values()], [*rows], classes, "Predicted", "True")
        yield Chart("Confusion matrix", svg, note)
        mistakes = [
            (name, taken_for, count)
            for name, row in rows.items()
            for taken_for, count in zip(classes, row, strict=True)
            if count and taken_for != name
        ]
        if commonest := sorted(mistakes, key=lambda row: row[-1], reverse=True)[:MOST_MISTAKES]:
            header = ["True class", "Taken for", "Cases"]
            yield Table("Commonest mistakes", [header, *map(list, commonest)])
        counts = ([name, *row] for name, row in rows.items())
        yield Table("Predictions", [["True class", *classes], *counts])


@dataclass(frozen=True)
class NoisedClassView(View):
    scored: NoisedScores

    def how_good(self, scored_on: str, caveats: Sequence[str] = ()) -> Answer:
        if (accuracy := self.scored.accuracy) is None:
            return self._lost_in_noise()
        measured = (
            f"It was scored on {scored_on}. On new patients like those, expect "
            f"{in_range(accuracy)}."
        )
        rows = {"All patients": accuracy}
        context = ""
        if balanced := self.scored.balanced_accuracy:
            rows["Mean of the classes"] = balanced
            context = f"With every class counted alike, it is right for about {balanced.value:.0%}."
        lead = f"It is right for about {accuracy.value:.0%} of patients."
        note = paragraphs(measured, context, *caveats)
        return Answer(HOW_GOOD, lead, note, charts.intervals(rows, "Right (%)"))

    def where_weak(self, of_sites: str = "") -> Answer:
        found = {name: each for name, each in self.scored.sensitivity.items() if each}
        ranked = sorted(found, key=lambda name: (found[name].value, found[name].high))
        tallies = {name: f"about {found[name].value:.0%} of {name}" for name in ranked}
        hidden = self._hidden(self.scored.sensitivity)
        return _weak(found, tallies, self.scored.classes, [hidden, of_sites])

    def headline_rows(self) -> list[list[str]]:
        return [
            ["Accuracy", with_interval(self.scored.accuracy, IN_THE_NOISE)],
            ["Balanced accuracy", with_interval(self.scored.balanced_accuracy, IN_THE_NOISE)],
        ]

    def class_rows(self) -> list[list[str]]:
        found = self.scored.sensitivity
        rows = ([name, with_interval(each, IN_THE_NOISE)] for name, each in found.items())
        return [["Class", "Sensitivity"], *rows]


def _weak(
    found: Mapping[str, Figure],
    tallies: Mapping[str, str],
    classes: Collection[str],
    notes: Sequence[str],
) -> Answer:
    """`tallies` says how much of each class was found, the weakest class first."""
    weak = [name for name in tallies if found[name].value < WEAK]
    shares = ""
    if weak:
        lead = f"It misses most often: {listed(weak[:MOST_NAMED])}."
        shares = f"It found {listed([tallies[name] for name in weak[:MOST_NAMED]])}."
        if len(weak) > MOST_NAMED:
            shares += f" {len(weak)} classes are weak: it finds less than {WEAK:.0%} of each."
    elif len(found) < 2:
        lead = NOT_KNOWN
    elif unknown := len(classes) - len(found):
        lead = f"Not known for {unknown} of the {len(classes)} classes."
        shares = f"It found at least {WEAK:.0%} of each of the others."
    else:
        weakest = next(iter(tallies))
        lead = f"It found at least {WEAK:.0%} of every class."
        shares = f"At its weakest, it found {tallies[weakest]}."
    rows = {name: found[name] for name in list(tallies)[:MOST_ROWS]}
    axis = "Found (%)" if len(found) == len(rows) else f"Found (%), the {MOST_ROWS} weakest"
    svg = charts.intervals(rows, axis) if len(rows) > 1 else None
    return Answer(WHERE_WEAK, lead, paragraphs(shares, *notes), svg)
