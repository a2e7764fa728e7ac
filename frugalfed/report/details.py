"""Folded parts that a run's report and an evaluation's page share."""

from collections.abc import Iterator

from frugalfed.report import charts
from frugalfed.report.page import Block, Chart, Facts, Heading, Table
from frugalfed.results.evaluation import Evaluation

MOST_MISTAKES = 10
WORDS = {
    "Label": "The class that a person gave an image. A label serves either training or scoring.",
    "Site": "A hospital or clinic, whose images stay with it. Together they are the federation.",
    "Hold-out": "Patients whose images only score the model, and never train it.",
    "Cycle": "One request for labels, the training on them, and the model that results.",
    "Accuracy": "The share of images that the model gets right.",
    "Sensitivity": "Of a class's images, the share that the model finds.",
    "Specificity": "Of the other images, the share that the model does not take for that class.",
    "Precision": "Of the images that the model takes for a class, the share that belong to it.",
    "Balanced accuracy": "The mean of the classes' sensitivities, so rare classes count as much.",
    "AUC": "How often an image of a class outscores one of another. 50% is chance.",
    "Confidence": "The probability that the model gives its answer. If it is calibrated, answers "
    "with a confidence of 80% are right 8 times in 10. The calibration error is the mean gap.",
    "95% interval": "The range that the true figure is likely to be in, given so few images. "
    "Pictures show it as a line with two ends.",
    "Forecast": "What the next cycle's labels are likely to add to a score. Its range is meant "
    "to hold the true gain 8 times in 10.",
    "Points": "A difference of percentages. From 70% to 75% is 5 points.",
    "Epsilon": "A bound on how much a private run can give away about one patient. "
    "Smaller is stricter.",
    "Pseudo-label": "The model's own guess for an image, used in training. It is not a label.",
}


def confusion(scored: Evaluation) -> Iterator[Block]:
    classes = list(scored.per_class)
    rows = {name: row for name, row in zip(classes, scored.confusion, strict=True) if any(row)}
    if not rows:
        return
    note = "A class with no scored image has no row." if len(rows) < len(classes) else ""
    svg = charts.grid([*rows.values()], [*rows], classes, "Predicted", "True")
    yield Chart("Confusion matrix", svg, note)
    mistakes = [
        (name, taken_for, count)
        for name, row in rows.items()
        for taken_for, count in zip(classes, row, strict=True)
        if count and taken_for != name
    ]
    if commonest := sorted(mistakes, key=lambda row: row[-1], reverse=True)[:MOST_MISTAKES]:
        header = ["True class", "Taken for", "Images"]
        yield Table("Commonest mistakes", [header, *map(list, commonest)])
    yield Table("Predictions", [["True class", *classes], *([n, *row] for n, row in rows.items())])


def words() -> Iterator[Block]:
    yield Heading("What the words mean", folded=True)
    yield Facts("", list(WORDS.items()))
