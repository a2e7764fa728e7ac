"""A report's first screen: each question with an answer in plain words, and one picture."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from frugalfed.core.arrays import Floats, Integers
from frugalfed.report import charts, figures
from frugalfed.report.figures import listed
from frugalfed.report.page import Answer, Block, Chart, Facts, Heading, Table
from frugalfed.results import curves
from frugalfed.results.evaluation import Evaluation, Figure
from frugalfed.results.label_gain import (
    FIRM,
    Gain,
    hold_out_advice,
    in_words,
    more_images,
    what_it_takes,
)
from frugalfed.results.run_folder import Cycle

MOST_ROWS = 7  # in a picture of the first screen
MOST_MISTAKES = 10
WEAK = 0.8  # a sensitivity below this is named
VAGUE = 0.5  # the width of an interval that says nothing of a class
LIMITS = (
    "The scores hold for images like those that were scored, and take their labels as true. The "
    "model names one of its classes for any image, even one that shows none. It is no approved "
    "medical device."
)
PRIVATE = Answer(
    "How good is the model?",
    "Withheld.",
    "Under differential privacy, sites send no scores. Each can score the model for itself, with "
    "frugalfed evaluate MODEL SITE --out FILE.html.",
)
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
    "Points": "A difference of percentages. From 70% to 75% is 5 points.",
    "Pseudo-label": "The model's own guess for an image, used in training. It is not a label.",
}


def how_good(scored: Evaluation, scored_on: str, advice: str = "") -> Answer:
    question = "How good is the model?"
    if (right := scored.accuracy) is None:
        return _advising(question, "Not known yet.", f"It was scored on {scored_on}. {advice}")
    text = f"It was scored on {scored_on}. The true figure is likely to be {_range(right)}."
    rows = {"Accuracy": right}
    # Without the rare classes, which are the hard ones, it would flatter the model.
    if (balanced := scored.balanced_accuracy) and all(c.images for c in scored.per_class.values()):
        rows["Balanced accuracy"] = balanced
        text += f" With every class counted alike, it is {balanced.value:.0%}."
    if more := more_images(right, scored.images, FIRM):
        text += f" To know it within {100 * FIRM:.0f} points takes about {more:,} more images."
    svg = charts.intervals(rows, "Right (%)")
    return Answer(question, f"It is right for {right.value:.0%} of images.", text, svg)


def where_weak(scored: Evaluation, withheld: int = 0) -> Answer:
    question = "For which classes is it weak?"
    found = {name: each.sensitivity for name, each in scored.per_class.items() if each.sensitivity}
    ranked = sorted(found, key=lambda name: found[name].value)
    vague = [n for n in ranked if found[n].high - found[n].low > VAGUE and found[n].high >= WEAK]
    weak = [name for name in ranked if found[name].value < WEAK and name not in vague]
    absent = [name for name in scored.per_class if name not in found]
    parts = []
    if weak:
        lead = f"It misses most often: {listed(weak[:3])}."
        first = found[weak[0]]
        parts.append(f"It finds {first.value:.0%} of {weak[0]} (likely {_range(first)}).")
        if len(weak) > 3:
            parts.append(f"{len(weak)} classes are weak: it finds less than {WEAK:.0%} of each.")
    elif len(vague) == len(found):
        lead = "Not known yet."
    elif unknown := len(vague) + len(absent):
        lead = f"Not known for {unknown} of the {len(scored.per_class)} classes."
        parts.append(f"It finds at least {WEAK:.0%} of each of the others.")
    else:
        lead = f"It finds at least {WEAK:.0%} of every class."
    if vague:
        parts.append(f"Too few images to judge: {listed(vague)}.")
    if absent and figures.unseen(scored, withheld):
        parts.append(f"Withheld for privacy, as they have few images or none: {listed(absent)}.")
        if (pooled := figures.unseen(scored)) and scored.accuracy:
            right = round(scored.accuracy.value * scored.images) - np.trace(scored.confusion)
            parts.append(f"It is right for {right} of the {pooled} images of such small classes.")
        parts.append("More held-out labels would show them, and each site can score its own.")
    elif absent:
        parts.append(f"No image to score: {listed(absent)}.")
    rows = {name: found[name] for name in ranked[:MOST_ROWS]}
    axis = "Found (%)" + f", the {MOST_ROWS} weakest" * (len(ranked) > MOST_ROWS)
    return Answer(question, lead, " ".join(parts), charts.intervals(rows, axis) if rows else None)


def label_more(cycles: Sequence[Cycle]) -> Answer:
    question = "Should we label more?"
    if len(cycles) > 1:
        # Not the cycles' own scores: those are of different hold-outs.
        gains = {n: Gain(*pair) for n, pair in enumerate(pairwise(cycles), 2)}
        known = {f"Cycle {n}": each.accuracy for n, each in gains.items() if each.accuracy}
        shown = dict([*known.items()][-MOST_ROWS:])
        svg = charts.gains(shown, "Gain in accuracy (points)") if shown else None
        last = gains[len(cycles)]
        return _advising(question, last.answer(), last.verdict(), svg)
    found = cycles[0].evaluation.accuracy
    svg = charts.intervals({"Cycle 1": found}, "Right (%)") if found else None
    text = (
        f"There is one model so far, from {cycles[0].training_labels} labels for training. "
        "A second cycle would show what more labels buy."
    )
    return Answer(question, "Not known yet.", text, svg)


def beats_alone(cycle: Cycle) -> Answer:
    question = "Did the federation beat each site alone?"
    if (total := cycle.over_alone) is None:
        text = "It takes sites that have both labels for training and enough held-out ones."
        return _advising(question, "Not known yet.", f"{text} {advice_for(cycle)}".strip())
    gain, images, sites = total.accuracy, total.gain.images, cycle.over_alone_per_site
    parts = [
        f"On {images} held-out images it is right for {total.together:.0%}, and each site's own "
        f"model for {total.alone:.0%}. That is {in_words(gain)}."
    ]
    for side, words in (("together", "It is better at"), ("alone", "Their own model is better at")):
        if names := [site for site, each in sites.items() if each.better == side]:
            parts.append(f"{words}: {listed(names)}.")
    if not sites:
        parts.append("Under secure sums, only the total is known.")
    if total.better is None:
        parts.append(what_it_takes(cycle, gain, images))
    worst = sorted(sites, key=lambda site: sites[site].accuracy.value)[: MOST_ROWS - 1]
    shown = {site: sites[site].accuracy for site in worst} | {figures.IN_TOTAL: gain}
    leads = {"together": "Yes, in total.", "alone": "No, not in total.", None: "Not known yet."}
    svg = charts.gains(shown, "Gain in accuracy (points)")
    return _advising(question, leads[total.better], " ".join(parts), svg)


def how_sure(probs: Floats, labels: Integers, calibrated: bool) -> Answer:
    confidence, right, counts = curves.reliability(probs, labels)
    sure, hits = (float(each @ counts / counts.sum()) for each in (confidence, right))
    text = f"The calibration error is {100 * curves.calibration_error(probs, labels):.1f} points."
    text += " It was calibrated." if calibrated else " It has not been calibrated."
    lead = f"It is {sure:.0%} confident on average, and {hits:.0%} right."
    svg = charts.reliability(confidence, right, counts)
    return Answer("Can its confidence be trusted?", lead, text, svg)


def advice_for(cycle: Cycle) -> str:
    """Where nothing could be scored."""
    return "" if cycle.evaluation.accuracy else hold_out_advice(cycle, None)


def confusion(scored: Evaluation) -> Iterator[Block]:
    classes = list(scored.per_class)
    rows = {name: row for name, row in zip(classes, scored.confusion, strict=True) if any(row)}
    if not rows:
        return
    note = "A class with no scored image has no row." * (len(rows) < len(classes))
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


def _advising(question: str, lead: str, text: str, svg: bytes | None = None) -> Answer:
    """A command that ends the text gets a line of its own."""
    note, command = text.rsplit("`", 2)[:2] if text.endswith("`") else (text, "")
    return Answer(question, lead, note, svg, [command] if command else [])


def _range(figure: Figure) -> str:
    return f"{figure.low:.0%} to {figure.high:.0%}"
