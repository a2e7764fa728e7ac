"""A report's first screen: each question with an answer in plain words, and one picture."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from frugalfed.core.arrays import Floats, Mask
from frugalfed.core.settings import Params
from frugalfed.report import charts, figures
from frugalfed.report.figures import in_range, listed
from frugalfed.report.page import Answer, Block
from frugalfed.results import curves
from frugalfed.results.cycle import Cycle
from frugalfed.results.evaluation import FEW, Evaluation, Figure

HOW_GOOD = "How good is the model?"
WHERE_WEAK = "Where is it weak?"
NOT_KNOWN = "Not known yet."
NO_PATIENTS = "Patients are not known. If one has several cases, the score may be too high."
MOST_ROWS = 7  # in a picture of the first screen
MOST_NAMED = 3  # classes in an answer's lead
WEAK = 0.8  # a class's sensitivity, or a finding's AUC, below this is named
WIDE = 0.3  # an interval of the leading figure that says next to nothing


@dataclass(frozen=True)
class View(ABC):
    """How one kind of scores is shown. `view.view_of` chooses the kind."""

    heading: ClassVar[str] = "Classes"
    noun: ClassVar[str] = "Class"
    scored: Params
    untrained: Collection[str]  # the classes that had no label to learn from
    thresholds: Mapping[str, float]  # of findings, on the probabilities that the model shows

    @abstractmethod
    def how_good(self, scored_on: str, caveats: Sequence[str] = ()) -> Answer:
        """`scored_on` names the cases, as in "30 held-out cases at north and west"."""

    @abstractmethod
    def where_weak(self, of_sites: str = "") -> Answer:
        """`of_sites` ends the answer, as paragraphs."""

    @abstractmethod
    def headline_rows(self) -> list[list[str]]:
        """Each figure of the whole model, after its name."""

    @abstractmethod
    def class_rows(self) -> list[list[str]]:
        """A header, and a row for each class."""

    # Scores with noise have none of these three.

    def mistakes(self) -> Iterator[Block]:
        yield from ()

    def site_row(self) -> dict[str, str]:
        """The figures by which sites are compared, under their headings."""
        return {}

    def weakest_site(self, sites: Mapping[str, Any]) -> str:
        """A paragraph, from each site's scores of this kind."""
        return ""

    def _doubts(self, few: Sequence[str], untested: Sequence[str]) -> str:
        unlearnt = ""
        if untrained := list(self.untrained):
            unlearnt = f"It has not learnt {listed(untrained)}: there was no label to train on."
        unsure = [
            f"Too few cases to be sure of: {listed(few)}." if few else "",
            f"Not tested, for lack of cases: {listed(untested)}." if untested else "",
        ]
        return paragraphs(unlearnt, joined(unsure))

    @staticmethod
    def _least_well(site: str, scores: str, gap: Figure | None) -> str:
        """`gap` is that site's score, less the others'."""
        if gap is None or not gap.value:
            return "It did equally well at every site."
        text = f"It did least well at {site}: {scores} elsewhere."
        return text if gap.high < 0 else f"{text} That may be chance."

    @staticmethod
    def _caution(leading: Figure | None) -> list[list[str]]:
        is_wide = leading is not None and leading.high - leading.low > WIDE
        return [["Caution", "too few cases to tell models apart"]] if is_wide else []

    @staticmethod
    def _lost_in_noise() -> Answer:
        note = "Too few held-out patients have a label for a score to stand out from the noise."
        return Answer(HOW_GOOD, NOT_KNOWN, note)

    @staticmethod
    def _hidden(figures: Mapping[str, Figure | None]) -> str:
        hidden = [name for name, each in figures.items() if each is None]
        if len(hidden) in (0, len(figures)):
            return ""
        return f"Too few held-out patients to stand out from the noise: {listed(hidden)}."


def how_good(scored: Evaluation, scored_on: str, caveats: Sequence[str] = ()) -> Answer:
    """`scored_on` names the images, as in "30 held-out images at north and west"."""
    if (accuracy := scored.accuracy) is None:
        return Answer(HOW_GOOD, NOT_KNOWN, f"It was scored on {scored_on}.")
    if (only := scored.only_class) is not None:
        note = (
            f"It was scored on {scored_on}, and all are {only}. That cannot show whether it tells "
            "the classes apart."
        )
        return Answer(HOW_GOOD, NOT_KNOWN, paragraphs(note, *caveats))
    measured = (
        f"It was right for {scored.right} of {scored_on}. "
        f"On new images like those, expect {in_range(accuracy)}."
    )
    rows = {"All images": accuracy}
    context = [_against_guessing(scored, accuracy)]
    # Without the rare classes, which are the hard ones, it would flatter the model.
    if (balanced := scored.balanced_accuracy) and all(c.images for c in scored.per_class.values()):
        rows["Mean of the classes"] = balanced
        context.append(f"With every class counted alike, it is right for {balanced.value:.0%}.")
    note = paragraphs(measured, joined(context), *caveats)
    lead = f"It is right for {accuracy.value:.0%} of images."
    return Answer(HOW_GOOD, lead, note, charts.intervals(rows, "Right (%)"))


def _against_guessing(scored: Evaluation, accuracy: Figure) -> str:
    """Where one class is so common that accuracy says less than it seems to."""
    name = max(scored.per_class, key=lambda name: scored.per_class[name].images)
    share = scored.per_class[name].images / scored.images
    if share < min(0.5, accuracy.low):
        return ""
    return f"Always answering {name} would be right for {share:.0%}."


def where_weak(scored: Evaluation, untrained: Sequence[str] = (), of_sites: str = "") -> Answer:
    """`untrained` classes had no label to learn from. `of_sites` is a paragraph on the sites."""
    counts = {name: each.images for name, each in scored.per_class.items()}
    found = {name: each.sensitivity for name, each in scored.per_class.items() if each.sensitivity}
    ranked = sorted(found, key=lambda name: (found[name].value, -counts[name]))
    tallies = {n: f"{round(found[n].value * counts[n])} of {counts[n]} {n}" for n in ranked}
    unlearnt = ""
    if untrained:
        unlearnt = f"It has not learnt {listed(untrained)}: there was no label to train on."
    unsure = []
    if few := [name for name in ranked if counts[name] < FEW]:
        unsure.append(f"Too few images to be sure of: {listed(few)}.")
    if found and (absent := [name for name in counts if name not in found]):
        unsure.append(f"Not tested, for lack of images: {listed(absent)}.")
    return _weak(found, tallies, counts, [unlearnt, joined(unsure), of_sites])


def _weak(
    found: Mapping[str, Figure],
    tallies: Mapping[str, str],
    classes: Collection[str],
    notes: Sequence[str],
) -> Answer:
    """`tallies` says how much of each class was found, the weakest class first."""
    weak = [name for name in tallies if found[name].value < WEAK]
    shares = ""
    if weak:
        lead = f"It misses most often: {listed(weak[:MOST_NAMED])}."
        shares = f"It found {listed([tallies[name] for name in weak[:MOST_NAMED]])}."
        if len(weak) > MOST_NAMED:
            shares += f" {len(weak)} classes are weak: it finds less than {WEAK:.0%} of each."
    elif len(found) < 2:
        lead = NOT_KNOWN
    elif unknown := len(classes) - len(found):
        lead = f"Not known for {unknown} of the {len(classes)} classes."
        shares = f"It found at least {WEAK:.0%} of each of the others."
    else:
        weakest = next(iter(tallies))
        lead = f"It found at least {WEAK:.0%} of every class."
        shares = f"At its weakest, it found {tallies[weakest]}."
    rows = {name: found[name] for name in list(tallies)[:MOST_ROWS]}
    axis = "Found (%)" if len(found) == len(rows) else f"Found (%), the {MOST_ROWS} weakest"
    svg = charts.intervals(rows, axis) if len(rows) > 1 else None
    return Answer(WHERE_WEAK, lead, paragraphs(shares, *notes), svg)


def beats_alone(cycle: Cycle) -> Answer:
    question = "Did the federation beat each site alone?"
    if (total := cycle.over_alone) is None:
        note = "It takes sites that have both labels for training and enough held-out ones."
        return Answer(question, NOT_KNOWN, note)
    sites = cycle.over_alone_per_site
    note = figures.against_alone(total, sites)
    if not sites:
        note += " The sites' scores were masked, so only the total is known."
    worst = sorted(sites, key=lambda site: sites[site].change.value)[: MOST_ROWS - 1]
    shown = {site: sites[site].change for site in worst} | {figures.IN_TOTAL: total.change}
    svg = charts.gains(shown, f"Gain in {total.gain.score_name} (points)")
    return Answer(question, figures.BEATS_ALONE[total.better], note, svg)


def how_sure(confidence: Floats, right: Mask, how_fitted: str) -> Answer:
    """Of the answers that the model gives: [N] confidences in them, and which are right."""
    lead = f"It is {np.mean(confidence):.0%} confident on average, and {np.mean(right):.0%} right."
    error = curves.calibration_error(confidence, right)
    note = f"Its confidence is off by {100 * error:.1f} points on average. {how_fitted}"
    svg = charts.reliability(*curves.reliability(confidence, right))
    return Answer("Can its confidence be trusted?", lead, note, svg)


def paragraphs(*texts: str) -> str:
    return "\n".join(filter(None, texts))


def joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))
