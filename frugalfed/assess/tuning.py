"""Choosing a model's operating point, or its calibration, on labelled cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from frugalfed.assess.cases import ScoredCases
from frugalfed.core.arrays import Floats, Integers, Mask
from frugalfed.core.errors import InputError
from frugalfed.results.curves import Curve, fewest_for, fit_calibration
from frugalfed.targets.answers import answers_of
from frugalfed.targets.decision import Aim, Calibration, Decision, OperatingPoint

FEWEST_TO_CALIBRATE = 30
FOLDS = 10


@dataclass(frozen=True)
class Tuned:
    """A new decision, and each case's answer under one that was fitted without its patient."""

    decision: Decision
    chosen: Integers
    confidence: Floats


def with_point(
    decision: Decision,
    cases: ScoredCases,
    classes: Sequence[str],
    name: str,
    aim: Aim,
    target: float,
) -> Tuned:
    """Choose the threshold for one class that reaches the target."""
    own = cases.labels == classes.index(name)
    for figure, side, which in (("sensitivity", own, "are"), ("specificity", ~own, "are not")):
        if side.sum() < (needed := fewest_for(target) if figure == aim else 2):
            raise InputError(
                f"{side.sum()} of these cases {which} {name}, and a threshold for "
                f"{100 * target:g}% {aim} takes at least {needed}. Label more."
            )
        if len(np.unique(cases.patients[side])) < 2:
            raise InputError(
                f"All the cases that {which} {name} are of one patient, so no threshold could "
                "be checked on another. Label more."
            )
    scores = answers_of(cases.raw, classes, decision).probabilities[:, classes.index(name)]
    whole = Curve.of(scores, own)
    best = whole.best(aim, target)
    if not whole.sensitivity[best]:
        raise InputError(
            f"At {100 * target:g}% {aim} this model finds no case of {name}. Ask for less."
        )

    def fit(rows: Mask) -> Decision:
        curve = Curve.of(scores[rows], own[rows])
        # A fold comes as near as it can to what all cases reach. The target itself could make
        # it far stricter: 90% of ten cases allows one miss, and of nine none.
        count = np.sum(own[rows] if aim == "sensitivity" else ~own[rows])
        reached = round(getattr(whole, aim)[best] * count) / count
        threshold = curve.threshold(curve.best(aim, reached))
        images = int(rows.sum())
        point = OperatingPoint(
            name=name, threshold=threshold, aim=aim, target=target, images=images
        )
        return decision.with_point(point)

    return _cross_validated(fit, cases, classes, own)


def calibrated(
    decision: Decision, cases: ScoredCases, classes: Sequence[str], change_answers: bool = False
) -> Tuned:
    """Fit a temperature. With `change_answers`, an offset per class too, which also decides."""
    counts = np.bincount(cases.labels, minlength=len(classes))
    _check_calibrating(decision, cases, dict(zip(classes, counts, strict=True)), change_answers)
    shown = answers_of(cases.raw, classes, decision).probabilities
    before = decision.calibration or Calibration()
    mix = counts.tolist() if change_answers else decision.mix

    def fit(rows: Mask) -> Decision:
        temperature, more = fit_calibration(shown[rows], cases.labels[rows], change_answers)
        offsets = np.divide(before.offsets or 0, temperature) + more
        after = Calibration(
            temperature=np.multiply(before.temperature, temperature).tolist(),
            offsets=offsets.tolist() if offsets.any() else (),
            images=int(rows.sum()),
        )
        return decision.calibrated(after, mix, decide=change_answers)

    return _cross_validated(fit, cases, classes, cases.labels)


def _check_calibrating(
    decision: Decision, cases: ScoredCases, counts: dict[str, int], change_answers: bool
) -> None:
    if len(cases.labels) < FEWEST_TO_CALIBRATE:
        raise InputError(
            f"Calibration takes at least {FEWEST_TO_CALIBRATE} labelled cases, "
            f"and there are {len(cases.labels)}. Label more."
        )
    lacking = [name for name, count in counts.items() if not count]
    if len(counts) - len(lacking) < 2 or len(np.unique(cases.patients)) < 2:
        raise InputError(
            "Calibration takes cases of several classes and patients, in the mix that the model "
            "will meet. Label more."
        )
    if change_answers and lacking:
        raise InputError(
            f"These cases have none of {', '.join(lacking)}, so --change-answers would teach the "
            "model to miss that. Add such cases, or leave it out."
        )
    check_changing_answers(decision, change_answers)


def check_changing_answers(decision: Decision, change_answers: bool) -> None:
    if change_answers and (decision.point or decision.points):
        raise InputError(
            "This model has an operating point. Use --change-answers on the run's model first, "
            "and then set the threshold."
        )


def _cross_validated(
    fit: Callable[[Mask], Decision],
    cases: ScoredCases,
    classes: Sequence[str],
    strata: Integers | Mask,
) -> Tuned:
    """`fit` makes a decision from some rows. Patients are dealt to the folds stratum by stratum."""
    _, whose, sizes = np.unique(cases.patients, return_inverse=True, return_counts=True)
    order = np.argsort(np.bincount(whose, strata) / sizes, kind="stable")
    folds = (np.argsort(order) % FOLDS)[whose]
    chosen = np.zeros(len(folds), np.int64)
    confidence = np.zeros(len(folds))
    for fold in np.unique(folds):
        rows = folds == fold
        answers = answers_of(cases.raw[rows], classes, fit(~rows))
        chosen[rows] = answers.chosen
        confidence[rows] = answers.confidence
    return Tuned(fit(np.ones(len(folds), bool)), chosen, confidence)
