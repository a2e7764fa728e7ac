"""Choosing a model's operating point, or its calibration, on labelled images."""

from collections.abc import Sequence

from frugalfed.assess.cases import Cases
from frugalfed.core.errors import InputError
from frugalfed.nn.decision import Aim, Decision, OperatingPoint
from frugalfed.results.curves import Curve, fewest_for, fit_calibration

FEWEST_TO_CALIBRATE = 30


def with_point(
    decision: Decision, cases: Cases, classes: Sequence[str], name: str, aim: Aim, target: float
) -> Decision:
    own = cases.labels == classes.index(name)
    for figure, side, which in (("sensitivity", own, "are"), ("specificity", ~own, "are not")):
        if side.sum() < (needed := fewest_for(target) if figure == aim else 1):
            raise InputError(
                f"{side.sum()} of these images {which} {name}, and a threshold for "
                f"{100 * target:g}% {aim} takes at least {needed}. Label more."
            )
    curve = Curve.of(decision.probabilities(cases.raw)[:, classes.index(name)], own)
    if not curve.sensitivity[best := curve.best(aim, target)]:
        raise InputError(
            f"At {100 * target:g}% {aim} this model finds no image of {name}. Ask for less."
        )
    point = OperatingPoint(
        name=name, threshold=curve.threshold(best), aim=aim, target=target, images=len(own)
    )
    return decision.with_point(point)


def calibrated(decision: Decision, cases: Cases) -> Decision:
    if decision.point is not None:
        raise InputError(
            "This model has an operating point, which new probabilities would move. "
            "Calibrate the run's model first, and then set the threshold."
        )
    if len(cases.labels) < FEWEST_TO_CALIBRATE:
        raise InputError(
            f"Calibration takes at least {FEWEST_TO_CALIBRATE} labelled images, "
            f"and there are {len(cases.labels)}. Label more."
        )
    return decision.calibrated(fit_calibration(cases.raw, cases.labels), None, decide=True)
