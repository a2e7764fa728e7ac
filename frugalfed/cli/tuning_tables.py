"""What `threshold` and `calibrate` print. Each function returns the decision that it fitted."""

from collections.abc import Sequence
from statistics import fmean

from frugalfed.assess import each_finding, tuning
from frugalfed.assess.cases import ScoredCases
from frugalfed.assess.costs import PointCost, finding_rows
from frugalfed.assess.trial import Trial, caveats, likeliest
from frugalfed.cli.model_options import warn
from frugalfed.nn.predict import Predictor
from frugalfed.report.terminal import show_rows
from frugalfed.results.curves import calibration_error
from frugalfed.targets.decision import Aim, Decision

SAME_ANSWERS = "Only its confidence changes: every answer stays as it was."


def class_point(
    model: Predictor, cases: ScoredCases, name: str, aim: Aim, target: float
) -> Decision:
    classes = model.classes
    tuned = tuning.with_point(model.decision, cases, classes, name, aim, target)
    cost = PointCost(cases, classes, name, likeliest(cases, classes, model.decision), tuned.chosen)
    print(f"It answers {tuned.decision.point}.", cost, sep="\n")
    show_rows(cost.rows())
    _say_how(cases, "threshold")
    return tuned.decision


def finding_points(
    model: Predictor, cases: ScoredCases, names: Sequence[str], aim: Aim, target: float
) -> Decision:
    tuned = each_finding.with_points(model.decision, cases, model.classes, names, aim, target)
    print(f"For {100 * target:g}% {aim}. Counts go from those without the new threshold.")
    show_rows(finding_rows(tuned.outcomes, tuned.decision.thresholds(model.classes)))
    _say_how(cases, "threshold", tuned.skipped)
    return tuned.decision


def class_calibration(model: Predictor, cases: ScoredCases, change_answers: bool) -> Decision:
    tuned = tuning.calibrated(model.decision, cases, model.classes, change_answers)
    before = Trial(cases, model.classes, model.decision)
    right = tuned.chosen == cases.labels
    _compare_errors(before.calibration_error, calibration_error(tuned.confidence, right))
    if change_answers:
        rows = [["Class", "Cases", "Found before", "Found now"]]
        for at, name in enumerate(model.classes):
            own = cases.labels == at
            rows.append([name, *(str(e.sum()) for e in (own, before.right[own], right[own]))])
        show_rows(rows)
    else:
        print(SAME_ANSWERS)
    _say_how(cases, "calibration")
    return tuned.decision


def finding_calibration(model: Predictor, cases: ScoredCases, change_answers: bool) -> Decision:
    tuned = each_finding.calibrated(model.decision, cases, model.classes, change_answers)
    outcomes = tuned.outcomes.values()
    _compare_errors(fmean(e.before for e in outcomes), fmean(e.after for e in outcomes))
    rows = [["Finding", "Cases with it", "Error before", "Error now"]]
    for name, each in tuned.outcomes.items():
        rows.append([name, str(each.cases_with_it), f"{each.before:.3f}", f"{each.after:.3f}"])
    show_rows(rows)
    if change_answers:
        costs = {name: each.cost for name, each in tuned.outcomes.items()}
        show_rows(finding_rows(costs, tuned.decision.thresholds(model.classes)))
    else:
        print(SAME_ANSWERS)
    _say_how(cases, "calibration", tuned.skipped)
    return tuned.decision


def _compare_errors(before: float, after: float) -> None:
    print(f"Calibration error: from {before:.3f} to {after:.3f}")
    if after > before:
        warn("these cases do not show that the new confidence is better than the old.")


def _say_how(cases: ScoredCases, fitted: str, skipped: Sequence[str] = ()) -> None:
    judged = f"Each case was judged by a {fitted} that was chosen without its patient."
    print(f"\nOn {cases}.", judged, *caveats(cases))
    for reason in skipped:
        warn(reason)
