"""What the page's routes do with a site's requests and answers."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from frugalfed.client import activity
from frugalfed.client.page import alike, guide
from frugalfed.client.page.desk import Desk, Seat
from frugalfed.client.page.guard import Refused
from frugalfed.client.page.review import HeatMap, Review
from frugalfed.client.page.sitting import NOT_ASKED, Change, Cursor, Id, Sitting, clock
from frugalfed.client.page.views import Doubted, Guess, Requested, View
from frugalfed.client.site import cache
from frugalfed.client.site.config import CONFIG_FILE
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import batches, cases, labels, page_answers, requests
from frugalfed.core.arrays import Floats

GRID_CANDIDATES = 300  # the most useful images, of which a grid is made


class Exchange(BaseModel):
    """What a browser sends after each action, and every few seconds."""

    changes: list[Change] = []
    showing: Annotated[list[Id], Field(max_length=200)] = []
    ahead: list[Id] = []  # what it means to show next
    later: list[Id] = []  # what its reader has put off, in that order
    cursor: Cursor = Cursor()  # from the last reply


class GridWanted(BaseModel):
    size: Annotated[int, Field(ge=1, le=100)]
    without: list[str]
    finding: str | None = None  # to ask for, while any case is left for it
    # The browser's answers that are on their way: image -> its findings, or None for all.
    unsaved: dict[str, list[str] | None] = {}

    def left_out(self, finding: str | None) -> set[str]:
        given = self.unsaved.items()
        return {*self.without, *(image for image, asked in given if not asked or finding in asked)}


class Service:
    def __init__(self, site: SiteFolder, review: Review | None = None) -> None:
        self.view: View = Requested() if review is None else Doubted(review.doubted)
        self.desk = Desk()
        self._draw_heat = review.heat_map if review else None
        self._path = site.path
        self._site_with = lru_cache(1)(lambda settings: SiteFolder(self._path))
        self._look = lru_cache(4 * GRID_CANDIDATES)(self._appearance)
        self._dealing_grid = threading.Lock()
        self._drawing_heat = threading.Lock()

    @property
    def site(self) -> SiteFolder:
        """With `site.yaml` as it is at this moment."""
        return self._site_with((self._path / CONFIG_FILE).read_bytes())

    @property
    def has_heat_maps(self) -> bool:
        return self._draw_heat is not None

    @property
    def has_cases(self) -> bool:
        """Whether any case is more than one image."""
        with self.site.reading() as db:
            return bool(cases.makeups(db))

    @contextmanager
    def _sitting(self, who: str, write: bool = False) -> Iterator[Sitting]:
        # The classes are read first. A split changes them last, so the store is never behind them.
        site = self.site
        with site.writing() if write else site.reading() as db:
            yield Sitting(db, site.config, self.view, who)

    def guard(self, who: str, image: str) -> None:
        """Keep a reader to the images that they are asked about."""
        with self._sitting(who) as sitting:
            if not sitting.opens(image):
                raise Refused(404, NOT_ASKED)

    def guesses(
        self, who: str, images: Sequence[str], finding: str | None = None
    ) -> dict[str, Guess | None]:
        """The model's guess for each image that may have one. Records that this person saw it."""
        with self._sitting(who, write=True) as sitting:
            found = self.view.guesses(sitting.db, sitting.config, filter(sitting.opens, images))
            if finding is not None:
                found = {image: guess.of_finding(finding) for image, guess in found.items()}
            for image in found:
                page_answers.see_guess(sitting.db, who, image)
        return {image: found.get(image) for image in images}

    def heat_map(self, who: str, image: str) -> HeatMap:
        self.guard(who, image)
        if self._draw_heat is None:
            raise Refused(404, "This page has no heat maps.")
        with self._drawing_heat:
            found = self._draw_heat(image)
        with self._sitting(who, write=True) as sitting:
            page_answers.see_guess(sitting.db, who, image)
        return found

    def exchange(self, seat: Seat, sent: Exchange) -> dict[str, Any]:
        """Save a browser's changes, and say what has happened and what comes next."""
        refused = self._save(seat.who, sent.changes) if sent.changes else {}
        with self._sitting(seat.who) as sitting:
            db, config = sitting.db, sitting.config
            waiting, done = self.view.work(db, config, seat.who)
            ahead = self.desk.deal(seat, waiting, sent.showing, sent.ahead, sent.later)
            over = [image for image in sent.showing if image not in waiting]
            reply = sitting.news(sent.cursor) | {
                "refused": refused,
                "done": done,
                "total": done + len(waiting),
                "batches": batches.current(db),
                "next": ahead,
                "ended": [image for image in over if not sitting.has_answered(image)],
                "gone": [image for image in over if not sitting.opens(image)],
                "labels": self.view.labels_shown(db, config, {*sent.showing, *ahead}),
            }
        if reply["whole"]:
            reply["classes"] = guide.described(config)
        others = self.desk.on_other_screens(seat)
        reply["shared"] = {
            image: others[image]
            for image in (*sent.showing, *ahead)
            if image in others and image in waiting
        }
        if job := activity.of(self._path):  # which the operator of a private run cannot see
            reply["work"] = f"{job.doing}: {job.done:,} of {job.total:,}"
        return reply | {"now": clock()}

    def _save(self, who: str, changes: Sequence[Change]) -> dict[str, str]:
        """Record the changes. Returns the reason for each that is refused, by its id."""
        refused = {}
        with self._sitting(who, write=True) as sitting:
            for change in changes:
                try:
                    sitting.apply(change)
                except Refused as refusal:
                    refused[change.id] = str(refusal)
        return refused

    def next_grid(self, seat: Seat, wanted: GridWanted) -> dict[str, Any]:
        """A grid's images and, at a site of findings, the first finding that any is left for."""
        config = self.site.config
        questions: Sequence[str | None] = config.classes if config.findings else [None]
        first = questions.index(wanted.finding) if wanted.finding in questions else 0
        for finding in (*questions[first:], *questions[:first]):
            if images := self.grid(seat, wanted.size, wanted.left_out(finding), finding):
                return {"images": images, "finding": finding}
        return {"images": []}

    def grid(
        self, seat: Seat, size: int, without: Collection[str], finding: str | None = None
    ) -> list[str]:
        """The most useful image that is free for a grid, and those most like it."""
        with self._dealing_grid:
            with self._sitting(seat.who) as sitting:
                waiting = self.view.work(sitting.db, sitting.config, seat.who).waiting
                picks = requests.open_picks(sitting.db)
                unasked = labels.unasked(sitting.db) if finding else {}
            asked = (image for image, left in unasked.items() if finding not in left)
            taken = self.desk.taken(seat).union(without, asked)
            free = [image for image, alone in waiting.items() if not alone and image not in taken]
            known = {pick.image: pick.probabilities or {} for pick in picks}
            chosen = self._most_alike({image: known[image] for image in free[:GRID_CANDIDATES]})
            self.desk.hold_grid(seat, chosen[:size])
            return chosen[:size]

    def _most_alike(self, probabilities: Mapping[str, Mapping[str, float]]) -> list[str]:
        """These images, by how like the first they are."""
        if not (candidates := list(probabilities)):
            return []
        names = sorted({name for each in probabilities.values() for name in each})
        chances = [[each.get(name, 0) for name in names] for each in probabilities.values()]
        looks = np.stack([self._look(image) for image in candidates])
        nearest = alike.nearest_to_first(looks, np.array(chances, np.float32))
        return [candidates[at] for at in nearest]

    def _appearance(self, image: str) -> Floats:
        return alike.appearance(cache.thumbnail(self.site, image) or Image.new("L", (1, 1)))
