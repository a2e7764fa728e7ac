"""An evaluation as rows of text, for the terminal and the report alike."""

from collections.abc import Iterable
from statistics import fmean, stdev

from frugalfed.results.evaluation import Evaluation, Figure
from frugalfed.results.run_folder import Cycle

TOO_FEW = "too few images to tell"
WIDE = 0.3  # an interval of accuracy that says next to nothing


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def with_interval(figure: Figure | None, absent: str = "-") -> str:
    if figure is None:
        return absent
    return f"{figure.value:.1%} ({figure.low * 100:.1f} to {figure.high * 100:.1f})"


def headline_rows(scored: Evaluation) -> list[list[str]]:
    rows = [
        ["Accuracy", with_interval(scored.accuracy, TOO_FEW)],
        ["Balanced accuracy", with_interval(scored.balanced_accuracy, TOO_FEW)],
        ["AUC", with_interval(scored.auc, TOO_FEW)],
    ]
    missing = [name for name, each in scored.per_class.items() if not each.images]
    if missing and scored.balanced_accuracy:
        rows.append(["Those two omit", f"{', '.join(missing)}: {TOO_FEW}"])
    if scored.accuracy and scored.accuracy.high - scored.accuracy.low > WIDE:
        rows.append(["Caution", "too few images to tell models apart; see `site hold-out --help`"])
    return rows


def scored_on(cycle: Cycle) -> str:
    if not cycle.evaluated_on:
        if cycle.withheld:
            return "nothing: under secure sums, three sites need a labelled hold-out"
        return "nothing: no site has a labelled hold-out"
    text = f"{cycle.evaluation.images} images ({', '.join(cycle.evaluated_on)})"
    return text + (f"; {cycle.withheld} more are too few to be sent" if cycle.withheld else "")


def class_rows(scored: Evaluation) -> list[list[str]]:
    return [
        ["Class", "Images", "Sensitivity", "Specificity", "AUC"],
        *(
            [name, str(c.images), *map(with_interval, (c.sensitivity, c.specificity, c.auc))]
            for name, c in scored.per_class.items()
        ),
    ]


def site_rows(cycle: Cycle) -> list[list[str]]:
    return [
        ["Site", "Images", "Accuracy", "Balanced accuracy", "AUC"],
        *(
            [site, str(e.images), *map(with_interval, (e.accuracy, e.balanced_accuracy, e.auc))]
            for site, e in cycle.per_site.items()
        ),
    ]


def names_for(last_rounds: int) -> dict[str, str]:
    """The figures to show, with their headings."""
    names = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "auc": "AUC"}
    return names | (
        {"last_rounds": f"Mean of last {last_rounds} rounds"} if last_rounds > 1 else {}
    )


def mean_and_spread(values: Iterable[float | None]) -> str:
    """In percent, with the standard deviation if there are several."""
    if not (known := [100 * each for each in values if each is not None]):
        return "-"
    return f"{fmean(known):.1f}" + (f" ± {stdev(known):.1f}" if len(known) > 1 else "")
