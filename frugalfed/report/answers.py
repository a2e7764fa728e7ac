"""A report's first screen: each question with an answer in plain words, and one picture."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from frugalfed.core.arrays import Floats, Mask
from frugalfed.core.settings import Params
from frugalfed.report import charts, figures
from frugalfed.report.figures import listed
from frugalfed.report.page import Answer, Block
from frugalfed.results import curves
from frugalfed.results.cycle import Cycle
from frugalfed.results.evaluation import Figure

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
