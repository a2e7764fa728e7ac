"""The learning curve: each cycle's score against its labels."""

from collections.abc import Sequence

from frugalfed.report import charts
from frugalfed.report.figures import HEADINGS
from frugalfed.report.page import Chart
from frugalfed.results.cycle import Cycle

NOT_PAIRED = "The cycles were scored on different cases, so a step here is no measure of a gain."


def curve_of(cycles: Sequence[Cycle]) -> Chart | None:
    """A picture that a phone shows whole, with 95% intervals. None until a cycle has a score."""
    scored = [(cycle, figure) for cycle in cycles if (figure := cycle.leading)]
    if not scored:
        return None
    labels = [cycle.training_labels for cycle, _ in scored]
    name = HEADINGS[cycles[-1].evaluation.lead]
    svg = charts.steps(labels, [f for _, f in scored], "Labels for training", f"{name} (%)")
    sizes = {cycle.noised.patients if cycle.noised else cycle.evaluation.images for cycle in cycles}
    return Chart("Learning curve", svg, NOT_PAIRED if len(sizes) > 1 else "", small=True)
