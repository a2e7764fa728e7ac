"""The record of one cycle."""

from pydantic import Field

from frugalfed.core.settings import Params
from frugalfed.results.evaluation import Evaluation
from frugalfed.results.paired import OverAlone, Paired


class Cycle(Params):
    """How a cycle ended."""

    labels: int  # the hold-outs included
    label_counts: dict[str, list[int]]  # trained on, per site and class
    accuracy: float | None
    balanced_accuracy: float | None
    auc: float | None
    evaluation: Evaluation
    per_site: dict[str, Evaluation]  # where sites score their own hold-outs
    withheld: int  # held-out images that sites kept out of their figures, as too few
    evaluated_on: list[str]
    model_sha256: str
    # Per real site: its new labels that the model before had a guess for, and the wrong guesses.
    corrections: dict[str, tuple[int, int]] = Field(default_factory=dict)
    gain: Paired | None = None  # over the model of the cycle before, on this cycle's images
    over_alone: OverAlone | None = None  # with compare_alone, in total over the sites
    over_alone_per_site: dict[str, OverAlone] = Field(default_factory=dict)
    hold_out_left: int | None = None  # the sites' held-out images that can still be labelled
    by_patient: bool = False  # whether the intervals allow for patients with several images

    @property
    def training_labels(self) -> int:
        return sum(map(sum, self.label_counts.values()))
