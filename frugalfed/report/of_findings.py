"""The scores of a model of findings, in words, rows and pictures. AUC leads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from frugalfed.report import charts
from frugalfed.report.answers import (
    HOW_GOOD,
    MOST_NAMED,
    MOST_ROWS,
    NOT_KNOWN,
    WEAK,
    WHERE_WEAK,
    WIDE,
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
from frugalfed.report.page import Answer, Block, Table
from frugalfed.results.evaluation import FEW, Figure, mean_of
from frugalfed.results.findings import FindingsEvaluation
from frugalfed.results.label_gain import change
from frugalfed.results.noised import NoisedFindings

CHANCE = 0.5  # as an AUC
MOSTLY_MISSED = 0.5  # a sensitivity below this is named, however good the AUC
AUC_MEANS = "AUC is how often a case with a finding outscores one without it. 50% is chance."

Figures = Mapping[str, Figure | None]  # per finding


@dataclass(frozen=True)
class _OfFindings(View):
    heading: ClassVar = "Findings"
    noun: ClassVar = "Finding"

    def _threshold(self, name: str) -> str:
        return f"{self.thresholds[name]:.3g}" if name in self.thresholds else "-"


@dataclass(frozen=True)
class FindingView(_OfFindings):
    scored: FindingsEvaluation

    def how_good(self, scored_on: str, caveats: Sequence[str] = ()) -> Answer:
        scored = self.scored
        if not (scored.auc and scored.sensitivity and scored.specificity):
            note = f"It was scored on {scored_on}."
            if scored.images:
                note += " A score takes cases with a finding, and cases without it."
            return Answer(HOW_GOOD, NOT_KNOWN, paragraphs(note, *caveats))
        measured = (
            f"It was scored on {scored_on}. On new cases like those, expect {in_range(scored.auc)}."
        )
        at_thresholds = (
            f"At its thresholds it finds {scored.sensitivity.value:.0%} of the cases with a "
            f"finding, and clears {scored.specificity.value:.0%} of those without it, on average."
        )
        found = sum(each.found for each in scored.per_class.values())
        if false := sum(each.false_alarms for each in scored.per_class.values()):
            at_thresholds += f" Of the {found + false} findings that it gave, {false} were false."
        omitted = f"These means omit: {listed(scored.untested)}." if scored.untested else ""
        rows = {"AUC": scored.auc, "Found": scored.sensitivity, "Cleared": scored.specificity}
        return Answer(
            HOW_GOOD,
            f"Its mean AUC is {scored.auc.value:.0%}.",
            paragraphs(f"{measured} {AUC_MEANS}", joined([at_thresholds, omitted]), *caveats),
            charts.intervals(rows, "Mean of the findings (%)"),
        )

    def where_weak(self, of_sites: str = "") -> Answer:
        scored = self.scored
        aucs = {name: each.auc for name, each in scored.per_class.items()}
        missed = [
            f"{each.found} of {each.images} {name}"
            for name, each in scored.per_class.items()
            if each.sensitivity and each.sensitivity.value < MOSTLY_MISSED
        ]
        doubts = self._doubts(scored.too_few, scored.untested if scored.auc else [])
        return _weak(aucs, missed, [doubts, of_sites])

    def weakest_site(self, sites: Mapping[str, FindingsEvaluation]) -> str:
        """By mean AUC, over the findings that every site has tested."""
        sites = {site: each for site, each in sites.items() if each.auc}
        untested = {name for each in sites.values() for name in each.untested}
        common = [name for name in self.scored.per_class if name not in untested]
        if len(sites) < 2 or not common:
            return ""
        means = {}
        for site, each in sites.items():
            aucs = [auc for name in common if (auc := each.per_class[name].auc)]
            means[site] = mean_of(aucs, independent=False)
        site = min(means, key=lambda site: means[site].value)
        own = means.pop(site)
        others = mean_of([*means.values()], independent=True)
        of = f" for {listed(common)}" if untested else ""
        text = f"a mean AUC of {own.value:.0%}{of}, against {others.value:.0%}"
        return self._least_well(site, text, change(others, own))

    def headline_rows(self) -> list[list[str]]:
        scored = self.scored
        rows = [
            ["Mean AUC", with_interval(scored.auc, TOO_FEW)],
            ["Mean sensitivity", with_interval(scored.sensitivity, TOO_FEW)],
            ["Mean specificity", with_interval(scored.specificity, TOO_FEW)],
            ["Balanced accuracy", with_interval(scored.balanced_accuracy, TOO_FEW)],
        ]
        if scored.untested and scored.auc:
            rows.append(["Those omit", f"{', '.join(scored.untested)}: {TOO_FEW}"])
        if scored.too_few:
            rows.append(["Only a hint", f"{', '.join(scored.too_few)}: fewer than {FEW} cases"])
        return rows + self._caution(scored.auc)

    def class_rows(self) -> list[list[str]]:
        """A finding that was never learnt raises no false alarm, which is no merit."""
        rows = [["Finding", "With it", "Without", "AUC", "Threshold", "Sensitivity", "Specificity"]]
        for name, each in self.scored.per_class.items():
            auc = with_interval(each.auc, TOO_FEW)
            specificity = UNTRAINED if name in self.untrained else with_interval(each.specificity)
            answers = [self._threshold(name), with_interval(each.sensitivity), specificity]
            rows.append([name, str(each.images), str(each.without), auc, *answers])
        return rows

    def site_row(self) -> dict[str, str]:
        """Means over different findings cannot be compared, so a site that lacks one has none."""
        scored = self.scored
        count = len(scored.per_class)
        whole = not scored.untested
        return {
            "Findings tested": f"{count - len(scored.untested)} of {count}",
            "Mean AUC": with_interval(scored.auc if whole else None),
            "Balanced accuracy": with_interval(scored.balanced_accuracy if whole else None),
        }

    def mistakes(self) -> Iterator[Block]:
        rows: list[list[object]] = [
            ["Finding", "Found", "Missed", "False alarms", "Precision", "Cannot tell"]
        ]
        for name, each in self.scored.per_class.items():
            flagged = each.found + each.false_alarms
            precision = f"{each.found / flagged:.1%}" if flagged else "-"
            missed = each.images - each.found
            unknown = self.scored.images - each.images - each.without
            rows.append([name, each.found, missed, each.false_alarms, precision, unknown])
        note = 'Cases, at each finding\'s threshold. A label of "cannot tell" counts neither way.'
        yield Table("Mistakes", rows, note)


@dataclass(frozen=True)
class NoisedFindingView(_OfFindings):
    scored: NoisedFindings

    def how_good(self, scored_on: str, caveats: Sequence[str] = ()) -> Answer:
        if (auc := self.scored.auc) is None:
            return self._lost_in_noise()
        measured = (
            f"It was scored on {scored_on}. On new patients like those, expect {in_range(auc)}."
        )
        rows = {"AUC": auc}
        if balanced := self.scored.balanced_accuracy:
            rows["Balanced accuracy"] = balanced
        omitted = f"That mean omits: {listed(self._omitted)}." if self._omitted else ""
        return Answer(
            HOW_GOOD,
            f"Its mean AUC is about {auc.value:.0%}.",
            paragraphs(f"{measured} {AUC_MEANS}", omitted, *caveats),
            charts.intervals(rows, "Mean of the findings (%)", CHANCE),
        )

    def where_weak(self, of_sites: str = "") -> Answer:
        missed = [
            f"about {each.value:.0%} of {name}"
            for name, each in self.scored.sensitivity.items()
            if each and each.value < MOSTLY_MISSED
        ]
        aucs = self.scored.aucs
        vague = [n for n, auc in aucs.items() if auc and auc.low < min(CHANCE, auc.high - WIDE)]
        doubt = f"Too few patients to tell from chance: {listed(vague)}." if vague else ""
        return _weak(aucs, missed, [joined([doubt, self._hidden(aucs)]), of_sites])

    def headline_rows(self) -> list[list[str]]:
        rows = [
            ["Mean AUC", with_interval(self.scored.auc, IN_THE_NOISE)],
            ["Balanced accuracy", with_interval(self.scored.balanced_accuracy, IN_THE_NOISE)],
        ]
        if self._omitted and self.scored.auc:
            rows.append(["Those omit", f"{', '.join(self._omitted)}: {IN_THE_NOISE}"])
        return rows

    def class_rows(self) -> list[list[str]]:
        scored = self.scored
        sides = scored.sensitivity, scored.specificity
        rows = [["Finding", "AUC", "Threshold", "Sensitivity", "Specificity"]]
        for name, auc in scored.aucs.items():
            answers = (with_interval(each[name]) for each in sides)
            rows.append([name, with_interval(auc, IN_THE_NOISE), self._threshold(name), *answers])
        return rows

    @property
    def _omitted(self) -> list[str]:
        return [name for name, each in self.scored.aucs.items() if each is None]


def _weak(aucs: Figures, missed: Sequence[str], notes: Sequence[str]) -> Answer:
    """`missed` says how much was found of each finding that is mostly missed."""
    known = {name: each for name, each in aucs.items() if each}
    ranked = sorted(known, key=lambda name: known[name].value)
    weak = [name for name in ranked if known[name].value < WEAK]
    each = [f"{known[name].value:.0%} for {name}" for name in (weak or ranked[:1])[:MOST_NAMED]]
    scores = f"Its AUC is {listed(each)}." if weak else f"Its lowest AUC is {listed(each)}."
    if len(weak) > MOST_NAMED:
        scores += f" {len(weak)} findings are weak: each has less than {WEAK:.0%}."
    if weak:
        lead = f"It is weakest on: {listed(weak[:MOST_NAMED])}."
    elif not known:
        return Answer(WHERE_WEAK, NOT_KNOWN, paragraphs(*notes))
    elif unknown := len(aucs) - len(known):
        lead = f"Not known for {unknown} of the {len(aucs)} findings."
    else:
        lead = f"Every finding has an AUC of at least {WEAK:.0%}."
    thresholds = f"At its thresholds it found only {listed(missed)}." if missed else ""
    rows = {name: known[name] for name in ranked[:MOST_ROWS]}
    axis = "AUC (%)" if len(known) == len(rows) else f"AUC (%), the {MOST_ROWS} weakest"
    note = paragraphs(scores, thresholds, *notes)
    return Answer(WHERE_WEAK, lead, note, charts.intervals(rows, axis, CHANCE))
