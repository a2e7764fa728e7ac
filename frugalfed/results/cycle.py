"""The record of one cycle."""

import math
from collections.abc import Sequence
from typing import Any, Self

from pydantic import Field

from frugalfed.core.settings import Params
from frugalfed.data.cases import Form
from frugalfed.results.evaluation import HEADLINE, Figure
from frugalfed.results.findings import FindingsEvaluation
from frugalfed.results.forecast import Forecast
from frugalfed.results.noised import AnyNoisedScores, NoisedLabels
from frugalfed.results.paired import OverAlone, Paired
from frugalfed.results.scoring import AnyEvaluation, Scoring, scoring_for

TEST_SET = "test set"
VALIDATION_SET = "validation set"
CENTRAL_SETS = TEST_SET, VALIDATION_SET


class Cycle(Params):
    """How a cycle ended."""

    labels: int  # the hold-outs included
    label_counts: dict[str, list[int]]  # trained on, per site and class
    weak: int = 0  # cases that were trained on with only a weak label, if the run may know
    # The cases behind those counts, per site. Counts of findings do not add up to them.
    labelled: dict[str, int] | None = None
    accuracy: float | None
    balanced_accuracy: float | None
    auc: float | None
    evaluation: AnyEvaluation
    per_site: dict[str, AnyEvaluation]  # where sites score their own hold-outs
    withheld: int  # labelled held-out images whose scores did not come
    withheld_by: list[str] = Field(default_factory=list)  # unless the replies are masked
    evaluated_on: list[str]
    model_sha256: str
    # From which of the probabilities that it shows the model answers each finding.
    thresholds: dict[str, float] = Field(default_factory=dict)
    # Per real site: its new labels that the model before had a guess for, and the wrong guesses.
    corrections: dict[str, tuple[int, int]] = Field(default_factory=dict)
    gain: Paired | None = None  # over the model of the cycle before, on this cycle's images
    since_first: Paired | None = None  # the same over the first cycle's model, from cycle 3 on
    over_alone: OverAlone | None = None  # with compare_alone, in total over the sites
    over_alone_per_site: dict[str, OverAlone] = Field(default_factory=dict)
    hold_out_left: int | None = None  # the sites' held-out images that can still be labelled
    by_patient: bool = False  # whether patients are known wherever it was scored
    unlabelled: int | None = None  # images for training that have no label
    # Of the answers for the training cases, labelled or not: those that changed, and all.
    changed: tuple[int, int] | None = None
    forecast: Forecast | None = None
    noised: AnyNoisedScores | None = None  # in a private run, in place of `evaluation`
    noised_labels: NoisedLabels | None = None

    @property
    def training_labels(self) -> int:
        if self.labelled is None:  # an earlier release's, with one class per case
            return sum(map(sum, self.label_counts.values()))
        return sum(self.labelled.values())

    @property
    def is_scored(self) -> bool:
        return self.noised is not None or self.evaluation.images > 0

    @property
    def leading(self) -> Figure | None:
        """The figure that stands for all, with its interval."""
        lead = self.evaluation.lead
        figure: Figure | None = getattr(self.noised or self.evaluation, lead)
        return None if getattr(self, lead) is None else figure

    @property
    def scoring(self) -> Scoring:
        form = Form(findings=isinstance(self.evaluation, FindingsEvaluation))
        return scoring_for(form, list(self.evaluation.per_class))

    @property
    def untrained(self) -> list[str]:
        """The classes with no label for training, where the counts can tell."""
        if self.weak or self.noised_labels is not None:
            return []
        totals = map(sum, zip(*self.label_counts.values(), strict=True))
        counts = zip(self.evaluation.per_class, totals, strict=True)
        return [name for name, count in counts if not count]

    def given(self) -> Self:
        """Without any score that is of only some held-out images, or of a single class."""
        scored = self.evaluation
        update: dict[str, Any] = {}
        if self.withheld or not scored.is_whole:
            scored = self.scoring.empty() if self.withheld else scored.given()
            update |= scored.headline()
            update |= {"evaluation": scored, "gain": None, "since_first": None, "over_alone": None}
            # Where no site is named, any of them may have sent only a part of its hold-out.
            whole_sites = self.withheld_by or not self.withheld
            sites = self.per_site if whole_sites else {}
            update["per_site"] = {site: each.given() for site, each in sites.items()}
        if scored.only_class is not None:
            update |= dict.fromkeys(HEADLINE)
        return self.model_copy(update=update)


def forecast_after(cycles: Sequence[Cycle]) -> Forecast | None:
    """For one more cycle like the earlier ones."""
    if len(cycles) < 2:
        return None
    last = cycles[-1]
    forecaster = last.scoring.forecaster
    if last.noised_labels is not None:
        return forecaster.under_privacy(len(cycles))
    before = cycles[-2].training_labels
    now = last.training_labels
    more = round((now - cycles[0].training_labels) / (len(cycles) - 1))
    if more <= 0:  # no request has been answered since the first
        more = math.ceil(now / len(cycles))
    if last.unlabelled is not None:
        more = min(more, last.unlabelled)
    if not more:
        return None
    if last.changed is not None and 0 < before < now:
        changed, answers = last.changed
        return forecaster.from_changes(before, now, more, changed / answers)
    return forecaster.from_growth(now, more)
