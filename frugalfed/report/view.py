"""Which `View` shows which kind of scores, and a cycle's rows for the terminal and the report."""

from collections.abc import Callable, Collection, Mapping

from frugalfed.core.settings import Params
from frugalfed.report.answers import View
from frugalfed.report.figures import scored_on
from frugalfed.report.of_classes import ClassView, NoisedClassView
from frugalfed.report.of_findings import FindingView, NoisedFindingView
from frugalfed.results.cycle import Cycle
from frugalfed.results.evaluation import Evaluation
from frugalfed.results.findings import FindingsEvaluation
from frugalfed.results.noised import NoisedFindings, NoisedScores

VIEWS: dict[type[Params], Callable[..., View]] = {
    Evaluation: ClassView,
    NoisedScores: NoisedClassView,
    FindingsEvaluation: FindingView,
    NoisedFindings: NoisedFindingView,
}


def view_of(
    scored: Params, untrained: Collection[str] = (), thresholds: Mapping[str, float] | None = None
) -> View:
    """Of an evaluation, or of a private run's scores."""
    return VIEWS[type(scored)](scored, untrained, thresholds or {})


def of_cycle(cycle: Cycle) -> View:
    return view_of(cycle.noised or cycle.evaluation, cycle.untrained, cycle.thresholds)


def cycle_rows(cycle: Cycle) -> list[list[str]]:
    """A cycle's headline figures, and what they were measured on."""
    rows = of_cycle(cycle).headline_rows() if cycle.is_scored else []
    return [*rows, ["Scored on", scored_on(cycle)]]


def site_rows(cycle: Cycle) -> list[list[str]]:
    headings = view_of(cycle.evaluation).site_row()
    rows = [["Site", "Cases", *headings]]
    for site, each in cycle.per_site.items():
        rows.append([site, str(each.images), *view_of(each).site_row().values()])
    return rows + [[site, "withheld", *["-"] * len(headings)] for site in cycle.withheld_by]
