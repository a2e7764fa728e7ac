"""Thresholds and calibration for findings. Each is tuned as a choice between two classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from frugalfed.assess import tuning
from frugalfed.assess.cases import ScoredCases
from frugalfed.assess.costs import PointCost
from frugalfed.core.arrays import Floats, Integers
from frugalfed.core.errors import InputError
from frugalfed.results.curves import calibration_error
from frugalfed.targets.answers import answers_of
from frugalfed.targets.decision import Aim, Calibration, Decision
from frugalfed.targets.labels import UNLABELLED
from frugalfed.targets.target import FINDINGS

FEWEST_ON_A_SIDE = 5  # cases with a finding, and without it, to calibrate it

T = TypeVar("T")


@dataclass(frozen=True)
class OneFinding:
    """The cases in which a finding is known. Class 1 is to have it."""

    name: str
    cases: ScoredCases  # with the probabilities as they are shown
    answers: Integers

    @property
    def classes(self) -> tuple[str, str]:
        return f"no {self.name}", self.name

    @property
    def probabilities(self) -> Floats:
        return self.cases.raw[:, 1]

    def error_of(self, probabilities: Floats) -> float:
        """The mean gap between the probabilities and how often the finding is there."""
        return calibration_error(probabilities, self.cases.labels == 1)

    def cost_of(self, answers: Integers) -> PointCost:
        return PointCost(self.cases, self.classes, self.name, self.answers, answers)


def each_finding(
    cases: ScoredCases, findings: Sequence[str], decision: Decision
) -> dict[str, OneFinding]:
    given = answers_of(cases.raw, findings, decision, target=FINDINGS)
    found = {}
    for at, name in enumerate(findings):
        known = cases.labels[:, at] != UNLABELLED
        present = given.probabilities[known, at]
        two_classes = replace(
            cases,
            raw=np.c_[1 - present, present],
            labels=cases.labels[known, at],
            patients=cases.patients[known],
            unfamiliar=None,
        )
        found[name] = OneFinding(name, two_classes, given.chosen[known, at])
    return found


@dataclass(frozen=True)
class TunedFindings(Generic[T]):
    decision: Decision
    outcomes: dict[str, T]  # of the findings that were tuned
    skipped: list[str]  # why each of the others was not


@dataclass(frozen=True)
class Recalibrated:
    """A finding's calibration errors. The new one is cross-validated."""

    cases_with_it: int
    before: float
    after: float
    cost: PointCost  # of answering it from a probability of a half


def with_points(
    decision: Decision,
    cases: ScoredCases,
    findings: Sequence[str],
    wanted: Sequence[str],
    aim: Aim,
    target: float,
) -> TunedFindings[PointCost]:
    """Choose the threshold that reaches the target, for each `wanted` finding that allows it."""

    def tune(one: OneFinding) -> tuning.Tuned:
        return tuning.with_point(Decision(), one.cases, one.classes, one.name, aim, target)

    plain = each_finding(cases, findings, decision.without_points())
    tuned, skipped = _where_possible(tune, {name: plain[name] for name in wanted})
    for each in tuned.values():
        assert each.decision.point is not None
        decision = decision.with_finding_point(each.decision.point)
    costs = {name: plain[name].cost_of(each.chosen) for name, each in tuned.items()}
    return TunedFindings(decision, costs, skipped)


def calibrated(
    decision: Decision, cases: ScoredCases, findings: Sequence[str], change_answers: bool = False
) -> TunedFindings[Recalibrated]:
    """Fit a temperature and an offset to each finding that has enough cases (Platt, 1999)."""
    tuning.check_changing_answers(decision, change_answers)
    present = each_finding(cases, findings, decision)
    tuned, skipped = _where_possible(_calibrate, present)
    before = decision.calibration or Calibration()
    temperatures = np.ones(len(findings)) * before.temperature
    offsets = np.zeros(len(findings)) + (before.offsets or 0)
    prevalences = np.full(len(findings), decision.prevalences or np.nan)
    outcomes = {}
    for name, each in tuned.items():
        at = findings.index(name)
        fitted = each.decision.calibration
        assert fitted is not None
        without_it, with_it = fitted.offsets or (0, 0)
        temperatures[at] *= np.asarray(fitted.temperature)
        offsets[at] = offsets[at] / np.asarray(fitted.temperature) + with_it - without_it
        prevalences[at] = present[name].cases.labels.mean()
        outcomes[name] = _outcome(present[name], each)
    after = Calibration(
        temperature=temperatures.tolist(), offsets=offsets.tolist(), images=len(cases.labels)
    )
    decision = decision.calibrated(after, None, decide=change_answers)
    known = None if np.isnan(prevalences).any() else prevalences
    return TunedFindings(decision.assuming(known), outcomes, skipped)


def _calibrate(one: OneFinding) -> tuning.Tuned:
    without_it, with_it = np.bincount(one.cases.labels, minlength=2)
    if min(with_it, without_it) < FEWEST_ON_A_SIDE:
        raise InputError(
            f"{with_it} of these cases have {one.name} and {without_it} do not, and calibrating "
            f"it takes at least {FEWEST_ON_A_SIDE} of each. Label more."
        )
    return tuning.calibrated(Decision(), one.cases, one.classes, change_answers=True)


def _outcome(one: OneFinding, tuned: tuning.Tuned) -> Recalibrated:
    probabilities = np.where(tuned.chosen == 1, tuned.confidence, 1 - tuned.confidence)
    return Recalibrated(
        cases_with_it=int(one.cases.labels.sum()),
        before=one.error_of(one.probabilities),
        after=one.error_of(probabilities),
        cost=one.cost_of(tuned.chosen),
    )


def _where_possible(
    tune: Callable[[OneFinding], tuning.Tuned], findings: Mapping[str, OneFinding]
) -> tuple[dict[str, tuning.Tuned], list[str]]:
    """A rare finding must not stop the others. With none left, the reasons are an error."""
    tuned = {}
    reasons = []
    for name, one in findings.items():
        try:
            tuned[name] = tune(one)
        except InputError as error:
            reasons.append(f"{name} stays as it was. {error}" if len(findings) > 1 else str(error))
    if not tuned:
        raise InputError("\n".join(reasons))
    return tuned, reasons
