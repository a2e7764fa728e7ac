"""A slice of a data set, with an oracle that answers requests at once from hidden labels."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np

from frugalfed.client.interface import UNLABELLED, PatientsKnown, SiteImages
from frugalfed.client.pick import Pick
from frugalfed.core.arrays import Integers
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_json
from frugalfed.core.settings import site_name
from frugalfed.data.images import content_id
from frugalfed.nn.blueprint import SavedModel
from frugalfed.simulation.shares import Shares
from frugalfed.targets.labels import is_labelled, only_where, reordered


class VirtualSite:
    is_real = False
    request_limit = None
    min_images = 1

    def __init__(
        self, shares: Shares, index: int, order: Sequence[str], folder: Path, cache: Path
    ) -> None:
        """`order` is the run's order of classes, and `folder` keeps this site's requests."""
        self.cache = self.models = cache
        self.name, self.classes = site_name(index), shares.classes
        self.form = shares.form
        self._shares, self._folder = shares, folder
        rows: dict[str, int] = {}
        for row in np.flatnonzero(shares.site_of == index).tolist():
            rows.setdefault(shares.frames.case(row).id(), row)
        if not rows:
            raise Refusal(f"The partition has no site {index}. Number sites from 0, without gaps.")
        self._ids = sorted(rows)
        self._rows = np.array([rows[key] for key in self._ids])
        self._truth = reordered(shares.labels[self._rows], self.classes, order or self.classes)
        self._pin_images()

    @property
    def patients_known(self) -> PatientsKnown:
        patients = self._shares.patients
        return "all" if len(np.unique(patients)) < len(patients) else "none"

    def caching(self) -> AbstractContextManager[None]:
        return nullcontext()

    def problems(self) -> int:
        return 0

    def recall(self, cycle: int | None) -> None:
        """Its records are part of the run."""

    def revision(self, cycle: int) -> int:
        return 0

    def candidates(self, cycle: int) -> SiteImages:
        return self.pinned(cycle - 1)

    def hold_out_candidates(self) -> Sequence[str]:
        return []

    def hold_out_draw(self, count: int, rng: np.random.Generator) -> Sequence[str]:
        return []

    def hold_out_pool(self, cycle: int) -> SiteImages:
        return self.held_out(cycle)

    def hold_out_part(self, budget: int) -> int:
        return 0

    def requested(self, cycle: int) -> Sequence[str] | None:
        path = self._request_file(cycle)
        return list(json.loads(path.read_bytes())["images"]) if path.exists() else None

    def request(self, cycle: int, picks: Sequence[Pick], query: str) -> None:
        write_json(
            self._request_file(cycle), {"query": query, "images": [pick.image for pick in picks]}
        )

    def progress(self, cycle: int) -> tuple[int, int]:
        return int(is_labelled(self.pinned(cycle).labels).sum()), 0

    def pinned(self, cycle: int) -> SiteImages:
        asked = {key for done in range(1, cycle + 1) for key in self.requested(done) or ()}
        known = self._shares.known[self._rows] | [key in asked for key in self._ids]
        return SiteImages(
            ids=self._ids,
            labels=only_where(known, self._truth),
            patients=self._shares.patients[self._rows],
            source=self._shares.frames,
            rows=self._rows,
        )

    def corrections(self, cycle: int) -> None:
        """Nothing: a test set says what the labels bought."""

    def held_out(self, cycle: int) -> SiteImages:
        """Nothing: the server scores simulated sites on the data set's test images."""
        return self.pinned(0).take(self._rows[:0])

    def audit(self, cycle: int, guesses: Integers) -> tuple[int, int]:
        """For the report alone: no method reads it."""
        hidden = self._truth[~is_labelled(self.pinned(cycle).labels)]
        return int((guesses != UNLABELLED).sum()), int((guesses == hidden).sum())

    def keep_model(self, cycle: int, model: SavedModel) -> None:
        """Nobody works at a virtual site, so the run folder's copy is enough."""

    def finish(self) -> None:
        """No request is ever open, and reports read those that were made."""

    def _request_file(self, cycle: int) -> Path:
        return self._folder / f"request-{cycle}.json"

    def _pin_images(self) -> None:
        path, digest = self._folder / "images.json", content_id("".join(self._ids).encode())
        if not path.exists():
            write_json(path, {"digest": digest})
        elif json.loads(path.read_bytes())["digest"] != digest:
            raise Refusal(
                "The data set has changed since this run began. Restore it, or start a new run."
            )
