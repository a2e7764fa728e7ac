"""What the worker needs from a site, whether an oracle or people give its labels."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, Protocol

from numpy.random import Generator

from frugalfed.client.pick import Pick
from frugalfed.core.arrays import Floats, Inputs, Integers, Mask
from frugalfed.data.cases import Form
from frugalfed.data.frames import FrameSource
from frugalfed.nn.blueprint import SavedModel
from frugalfed.targets.labels import UNLABELLED as UNLABELLED

PatientsKnown = Literal["all", "some", "none"]


@dataclass(frozen=True)
class WeakLabels:
    """Labels that no reader gave, such as those from reports. They never score a model."""

    labels: Integers  # in the form of the others
    confidence: Floats  # [N], from 0 to 1

    def take(self, rows: Integers | Mask) -> "WeakLabels":
        return WeakLabels(self.labels[rows], self.confidence[rows])


@dataclass(frozen=True, kw_only=True)
class SiteCases:
    """A site's cases, in order of id, with the labels that a method may see."""

    ids: Sequence[str]
    labels: Integers  # as `targets.labels` has them, in the run's order of classes
    patients: Integers | None = None  # [N] equal for one patient's cases, where that is known
    patient_keys: Sequence[str] | None = None  # [N] likewise, and the same in every cycle
    weak: WeakLabels | None = None  # of these cases, whether or not they have a label too


@dataclass(frozen=True, kw_only=True)
class SiteInputs(SiteCases):
    """Cases as a network takes them."""

    values: Inputs  # features [M, D], or images [M, C, H, W], often with those of other cases
    rows: Integers  # [N] rows of `values`


@dataclass(frozen=True, kw_only=True)
class SiteImages(SiteCases):
    """Cases with their frames."""

    source: FrameSource  # often with other cases too
    rows: Integers  # [N] rows of `source`

    def take(self, rows: Integers) -> "SiteImages":
        return SiteImages(
            ids=[self.ids[row] for row in rows],
            labels=self.labels[rows],
            patients=None if self.patients is None else self.patients[rows],
            patient_keys=self.patient_keys and [self.patient_keys[row] for row in rows],
            weak=self.weak and self.weak.take(rows),
            source=self.source,
            rows=self.rows[rows],
        )

    def with_inputs(self, values: Inputs, rows: Integers) -> SiteInputs:
        shared = {each.name: getattr(self, each.name) for each in fields(SiteCases)}
        return SiteInputs(**shared, values=values, rows=rows)


class Site(Protocol):
    """One site, as one run sees it."""

    @property
    def name(self) -> str: ...

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def form(self) -> Form: ...

    @property
    def is_real(self) -> bool: ...

    @property
    def request_limit(self) -> int | None:
        """The most labels that one request may ask of this site."""

    @property
    def min_images(self) -> int:
        """The fewest patients that a figure may rest on, if it leaves the site."""

    @property
    def patients_known(self) -> PatientsKnown:
        """Of how many of its images the site knows the patient."""

    @property
    def cache(self) -> Path:
        """The folder for features. Runs share it, and it can be deleted."""

    @property
    def models(self) -> Path:
        """The folder for models and their encoders."""

    def caching(self) -> AbstractContextManager[None]:
        """For work that writes to the cache, which must not keep a case erased meanwhile."""

    def problems(self) -> int:
        """How many things are wrong with the site's files and labels."""

    def recall(self, cycle: int | None) -> None:
        """Take the last cycle that the run knows it to have pinned. Refuse if that is news."""

    def candidates(self, cycle: int) -> SiteImages:
        """The labelled images, and those that this cycle's request may name."""

    def hold_out_candidates(self) -> Sequence[str]:
        """The ids of held-out images that nobody has labelled. No query may see them."""

    def hold_out_draw(self, count: int, rng: Generator) -> Sequence[str]:
        """So many of those at random, of which the first `min_images` are of different patients."""

    def hold_out_pool(self, cycle: int) -> SiteImages:
        """The held-out images that have a label or may be asked for. No query may see them."""

    def hold_out_part(self, budget: int) -> int:
        """How much of a site's first, random request goes to those."""

    def requested(self, cycle: int) -> Sequence[str] | None:
        """The ids of this cycle's request, or None if it has not been made."""

    def request(self, cycle: int, picks: Sequence[Pick], query: str) -> None:
        """Ask for these images' labels. The request is on disk when this returns."""

    def progress(self, cycle: int) -> tuple[int, int]:
        """How many labels there are to train on, and how many of this cycle's requests are open."""

    def pinned(self, cycle: int) -> SiteImages:
        """What this cycle trains on: fixed by the first call, but for erasures."""

    def revision(self, cycle: int) -> int:
        """Changes if images are erased from what the cycle has pinned."""

    def corrections(self, cycle: int) -> tuple[int, int] | None:
        """How many of this cycle's answers had a guess, and how many of those differ from it."""

    def held_out(self, cycle: int) -> SiteImages:
        """Labelled images that only evaluation may see."""

    def audit(self, cycle: int, guesses: Integers) -> tuple[int, int] | None:
        """How many unlabelled images have a guess, and how many are right, if an oracle knows."""

    def keep_model(self, cycle: int, model: SavedModel) -> None:
        """Take the model that this cycle ended with."""

    def finish(self) -> None:
        """End the run's open requests, and drop what only resuming needed."""
