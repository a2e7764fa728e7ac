"""The words of a run's report and of an evaluation's page, defined."""

from collections.abc import Iterator

from frugalfed.report.page import Block, Facts, Heading

WORDS = {
    "Case": "What gets one label and one answer: an image, or the slices, frames or views that "
    "belong together.",
    "Label": "What a person said of a case. A label serves either training or scoring.",
    "Weak label": "A label that no reader gave, such as one from a report. It counts for less in "
    "training, and never scores the model.",
    "Site": "A hospital or clinic, whose images stay with it. Together they are the federation.",
    "Hold-out": "Patients whose cases only score the model, and never train it.",
    "Cycle": "One request for labels, the training on them, and the model that results.",
    "Accuracy": "The share of cases that the model gets right.",
    "Sensitivity": "Of a class's cases, the share that the model finds.",
    "Specificity": "Of the other cases, the share that the model does not take for that class.",
    "Precision": "Of the cases that the model takes for a class, the share that belong to it.",
    "Balanced accuracy": "The mean of the classes' sensitivities, so rare classes count as much.",
    "AUC": "How often a case of a class outscores one of another. 50% is chance.",
    "Confidence": "The probability that the model gives its answer. If it is calibrated, answers "
    "with a confidence of 80% are right 8 times in 10. The calibration error is the mean gap.",
    "95% interval": "The range that the true figure is likely to be in, given so few cases. "
    "Pictures show it as a line with two ends.",
    "Forecast": "What the next cycle's labels are likely to add to a score. Its range is meant "
    "to hold the true gain 8 times in 10.",
    "Points": "A difference of percentages. From 70% to 75% is 5 points.",
    "Epsilon": "A bound on how much a private run can give away about one patient. "
    "Smaller is stricter.",
    "Pseudo-label": "The model's own guess for a case, used in training. It is not a label.",
}
FOR_FINDINGS = {
    "Accuracy": "It is not given for findings: a model that never finds a rare one would have a "
    "high accuracy.",
    "Sensitivity": "Of the cases with a finding, the share that the model finds.",
    "Specificity": "Of the cases without a finding, the share that the model clears of it.",
    "Precision": "Of the cases in which the model sees a finding, the share that have it.",
    "Balanced accuracy": "The mean of the findings' sensitivities and specificities. "
    "50% is chance.",
    "AUC": "How often a case with a finding outscores one without it. 50% is chance, and no "
    "threshold changes it.",
    "Threshold": "The probability from which the model answers a finding. A lower one finds more "
    "cases, and raises more false alarms.",
}


def words(findings: bool = False) -> Iterator[Block]:
    yield Heading("What the words mean", folded=True)
    yield Facts("", list((WORDS | FOR_FINDINGS if findings else WORDS).items()))
