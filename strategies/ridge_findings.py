"""`ridge` for findings: one system of all labelled cases, and a fit of 0s and 1s to each finding.

Round 1 sums the products. Each later round sums how the fit scores the labels, which sets each
finding's cut and slope, and how common the finding is among the other cases.

A finding that a reader could not tell stands in the system as the fit's own score, so that it
pulls neither way. Each round renews that score.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Schema, Term
from frugalfed.strategies.method import Metrics, Plan
from frugalfed.strategies.ridge_fit import Fit
from frugalfed.targets.decision import Decision

ABSENT, PRESENT, UNSURE = range(3)  # the first axis of the sums
MOST_LEVERAGE = 0.9
# Of the cases with a finding from those without, in standard deviations of the score.
USUAL_DISTANCE, LEAST_DISTANCE, MOST_DISTANCE = 1.0, 0.3, 6.0
USUAL_WEIGHT = 2  # in cases with the finding
NEVER = -12  # the logit of a finding that no label has


def balanced_logits(moments: Tensor) -> tuple[Tensor, Tensor]:
    """Each finding's gain and offset, from a score to the log-odds of an even mix.

    `moments` [2, 3, C] are the scores' count, sum and sum of squares, without the finding and with
    it. The scores are taken to be normal, with one variance.
    """
    counts, sums, squares = moments.unbind(dim=1)
    means = sums / counts.clamp_min(1e-9)
    scatter = (squares - sums * means).sum(dim=0).clamp_min(0)
    deviation = (scatter / counts.sum(dim=0).clamp_min(1)).sqrt().clamp_min(1e-3)
    fewer = counts.amin(dim=0)
    seen = (means[PRESENT] - means[ABSENT]) / deviation
    distance = (fewer * seen + USUAL_WEIGHT * USUAL_DISTANCE) / (fewer + USUAL_WEIGHT)
    middle = means[ABSENT] + deviation * distance.clamp_min(LEAST_DISTANCE) / 2
    gains = distance.clamp(LEAST_DISTANCE, MOST_DISTANCE) / deviation
    return gains, -gains * middle


class FindingsFit(Fit):
    @property
    def penalty(self) -> float:
        return self.options.findings_penalty

    def terms(self, round_: int, options: dict[str, Any]) -> Schema:
        if round_ == 1:
            return self.label_terms(options, 3, self.classes)
        return {
            "score_moments": Term(shape=(2, 3, self.classes)),
            "unsure_sums": Term(shape=(self.classes, self.width + 1)),
            "expected": Term(shape=(self.classes,), low=0),
        }

    def plan(self, round_: int, census: Census) -> Plan:
        if round_ == 1:
            return self.label_plan(round_, census, bool(self.options.weak_weight), {})
        weight, bias = self.standard.on_raw_features(self._head())
        leverage = self.total_leverage() / float(self.labelled_totals()[1].clamp_min(1))
        given = {
            "fit": torch.cat([weight, bias[:, None]], dim=1).numpy(),
            "leverage": np.clip([leverage], 0, MOST_LEVERAGE),
            "prevalences": self.kept["prevalences"].numpy(),
        }
        options = {"weak_weight": self.options.weak_weight}
        return Plan("finding_moments", options, self.terms(round_, options), "images", given)

    def update(self, round_: int, sums: dict[str, Tensor]) -> tuple[NamedArrays, Metrics]:
        if round_ == 1:
            self.take_labels(sums)
            weights = sums["class_weights"]
            shares = (weights[PRESENT] + 0.5) / (weights[ABSENT] + weights[PRESENT] + 1)
            unsure = torch.cat([sums["class_sums"][UNSURE], weights[UNSURE, :, None]], dim=1)
            self.kept |= {"prevalences": shares, "unsure_sums": unsure * shares[:, None]}
            return self._model(*self._rough_logits(shares)), {}
        self.kept["unsure_sums"] = sums["unsure_sums"]
        self.kept["prevalences"] = (sums["expected"] + 0.5) / (self.kept["images"] + 1)
        return self._model(*balanced_logits(sums["score_moments"])), {}

    def decision(self, census: Census) -> Decision:
        return Decision.of_balanced_findings(self.kept["prevalences"].tolist())

    def labelled_totals(self) -> tuple[Tensor, Tensor]:
        """Each case is in one of the first finding's three sums."""
        return self.kept["class_sums"][:, 0].sum(dim=0), self.kept["class_weights"][:, 0].sum()

    def _head(self) -> Tensor:
        """[D + 1, C]. The penalty draws it towards each finding's prevalence."""
        kept = self.kept
        totals = kept["class_sums"][PRESENT] + kept["unsure_sums"][:, :-1]
        weights = kept["class_weights"][PRESENT] + kept["unsure_sums"][:, -1]
        centre = torch.zeros(self.width + 1, self.classes, dtype=torch.float64)
        if (old := self.inherited_head()) is not None:
            # A least-squares fit of 0s and 1s is about the logit times the labels' variance.
            spread = kept["prevalences"] * (1 - kept["prevalences"])
            centre = old * spread
        centre[-1] = weights / self.labelled_totals()[1].clamp_min(1e-9)
        return self.solve(self.standard.rows(totals, weights).T + self.penalty * centre)

    def _rough_logits(self, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Before any score has been summed, the cut is a finding's share of the labels."""
        gains = 1 / (shares * (1 - shares))
        return gains, -gains * shares

    def _model(self, gains: Tensor, offsets: Tensor) -> NamedArrays:
        logits = self._head() * gains
        logits[-1] += offsets
        absent, present = self.kept["class_weights"][:2] > 0
        untaught = ~(absent & present)
        if (old := self.inherited_head()) is not None:
            logits[:, untaught] = old[:, untaught]
        else:
            logits[:, untaught] = 0
            logits[-1, untaught] = torch.where(present, -NEVER, NEVER)[untaught].double()
        return self.tensors_of(logits)
