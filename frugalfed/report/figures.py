"""An evaluation as rows of text, for the terminal and the report alike."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev

from frugalfed.results.cycle import CENTRAL_SETS, Cycle
from frugalfed.results.evaluation import Figure
from frugalfed.results.label_gain import in_points, in_words
from frugalfed.results.paired import OverAlone

TOO_FEW = "too few cases to tell"
IN_THE_NOISE = "too few patients to tell"
UNTRAINED = "not learnt"
BRACKETS = "Brackets give 95% intervals."
IN_TOTAL = "all of these"
ALONE = "Scores on the same held-out cases. Gains are in points, with 95% intervals."
HEADINGS = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "auc": "AUC"}
BEATS_ALONE = {"together": "Yes, in total.", "alone": "No, not in total.", None: "Not known yet."}


def listed(names: Sequence[str], most: int = 5) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def in_range(figure: Figure) -> str:
    return f"{figure.low:.0%} to {figure.high:.0%}"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def with_interval(figure: Figure | None, absent: str = "-") -> str:
    if figure is None:
        return absent
    return f"{figure.value:.1%} ({figure.low * 100:.1f} to {figure.high * 100:.1f})"


def scored_on(cycle: Cycle) -> str:
    if cycle.noised is not None:
        return f"about {cycle.noised.patients} held-out patients, counted with noise"
    if cycle.withheld:
        return f"nothing, since there are {missing(cycle)}"
    if not cycle.evaluation.images:
        return "nothing, since no site sent scores of a labelled hold-out"
    if cycle.evaluated_on[0] in CENTRAL_SETS:
        return f"{cycle.evaluation.images} cases of the {cycle.evaluated_on[0]}"
    return f"{cycle.evaluation.images} held-out cases at {listed(cycle.evaluated_on)}"


def weak_labels(cycle: Cycle) -> str:
    """What follows a count of labels."""
    if cycle.noised_labels is not None:
        return ", and weak labels" if cycle.noised_labels.weak else ""
    return f", and {cycle.weak} weak labels" if cycle.weak else ""


def missing(cycle: Cycle) -> str:
    where = f" at {listed(cycle.withheld_by)}" if cycle.withheld_by else ""
    return f"no scores of {cycle.withheld} held-out cases{where}"


def against_alone(total: OverAlone, sites: Mapping[str, OverAlone]) -> str:
    """The federation's model against the sites' own, in sentences."""
    scores = "is right for" if total.gain.accuracy else f"has a {total.gain.score_name} of"
    parts = [
        f"On {total.gain.images} held-out cases the federation's model {scores} "
        f"{total.together:.0%}, against {total.alone:.0%} for each site's own. "
        f"That is {in_words(total.change)}."
    ]
    if total.better is None:
        parts.append("So few cases cannot tell that from no difference.")
    for side, words in (("together", "It is better at"), ("alone", "Their own model is better at")):
        if names := [site for site, each in sites.items() if each.better == side]:
            parts.append(f"{words}: {listed(names)}.")
    return " ".join(parts)


def alone_rows(compared: Mapping[str, OverAlone]) -> list[list[str]]:
    """The scores are those that the gain is in. Beside accuracy stands the balanced gain."""
    score = next(iter(compared.values())).gain.score
    gains = {f"Gain in {score.replace('_', ' ')}": score}
    if score == "accuracy":
        gains["Balanced gain"] = "balanced_accuracy"
    rows = [["Site", "Cases", "Together", "Alone", *gains, "Better"]]
    for name, each in compared.items():
        scores = map(percent, (each.together, each.alone))
        points = (in_points(getattr(each.gain, figure)) for figure in gains.values())
        rows.append([name, str(each.gain.images), *scores, *points, each.better or "cannot tell"])
    return rows


def compared_with_alone(cycle: Cycle) -> list[list[str]]:
    """No rows, unless the run has compared."""
    total = cycle.over_alone
    return [] if total is None else alone_rows(cycle.over_alone_per_site | {IN_TOTAL: total})


def mean_and_spread(values: Iterable[float | None]) -> str:
    """In percent, with the standard deviation if there are several."""
    if not (known := [100 * each for each in values if each is not None]):
        return "-"
    return f"{fmean(known):.1f}" + (f" ± {stdev(known):.1f}" if len(known) > 1 else "")
