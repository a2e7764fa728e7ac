"""What the page's routes do with a site's requests and answers."""

import sqlite3
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from frugalfed.client.page import alike, order, sitting
from frugalfed.client.page.desk import Desk
from frugalfed.client.page.sitting import NOT_REQUESTED, Change, Refused
from frugalfed.client.pick import Pick
from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import batches, page_answers, requests
from frugalfed.core.arrays import Floats

GRID_CANDIDATES = 300  # the most useful images, of which a grid is made
ENDED = "Someone else has answered this image, or its request has ended."


class Service:
    def __init__(self, site: SiteFolder) -> None:
        self._site, self._classes, self._desk = site, site.config.classes, Desk()
        self._look = lru_cache(4 * GRID_CANDIDATES)(self._appearance)

    def requested(self, image: str) -> Pick:
        """Also the guard that keeps annotators to the images that were requested."""
        with self._site.reading() as db:
            if (pick := requests.latest_pick(db, image)) is None:
                raise Refused(404, NOT_REQUESTED)
        return pick

    def guess(self, who: str, image: str) -> str | None:
        pick = self.requested(image)
        with self._site.writing() as db:
            if not pick.probabilities or order.is_blind(db, image):
                return None
            page_answers.see_guess(db, who, image)
        return f"{pick.guess} ({max(pick.probabilities.values()):.0%})"

    def exchange(
        self,
        who: str,
        changes: Sequence[Change],
        showing: Sequence[str],
        since: int,
        fetched: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Save a browser's changes, and say what has happened and what comes next."""
        refused = self._save(who, changes) if changes else []
        with self._site.reading() as db:
            current = batches.current(db)
            waiting = order.waiting(db, current)
            ended = [
                image
                for image in showing
                if image not in waiting and not page_answers.has_answered(db, who, image)
            ]
            reply = {
                **_progress(db, waiting),
                "classes": self._classes,
                "batches": current,
                "refused": refused,
                "sitting": sitting.news(db, who, since, (each.image for each in changes)),
                "since": page_answers.last_number(db),
            }
        ahead = self._desk.deal(who, waiting, showing, fetched)
        others = self._desk.on_other_screens(who)
        notices = dict.fromkeys(ended, ENDED) | {
            image: f"{others[image]} has the same image on screen."
            for image in (*showing, *ahead)
            if image in others and image in waiting
        }
        return reply | {"next": ahead, "notices": notices, "now": sitting.clock()}

    def _save(self, who: str, changes: Sequence[Change]) -> list[str]:
        """Returns the reason for each that is refused, which holds up no other."""
        refused = []
        with self._site.writing() as db:
            for change in changes:
                try:
                    sitting.apply(db, who, change, self._classes)
                except Refused as refusal:
                    refused.append(str(refusal))
        return refused

    def grid(self, who: str, size: int, without: Collection[str]) -> list[str]:
        """The most useful image that may be in a grid, and those most like it."""
        taken = {*without, *self._desk.on_other_screens(who)}
        with self._site.reading() as db:
            waiting = order.waiting(db, batches.current(db))
            known = {pick.image: pick.probabilities or {} for pick in requests.open_picks(db)}
        free = [image for image, blind in waiting.items() if not blind and image not in taken]
        if not (free := free[:GRID_CANDIDATES]):
            return []
        looks = np.stack([self._look(image) for image in free])
        chances = [[known[image].get(name, 0) for name in self._classes] for image in free]
        nearest = alike.nearest_to_first(looks, np.array(chances, np.float32))
        return [free[at] for at in nearest[:size]]

    def _appearance(self, image: str) -> Floats:
        return alike.appearance(cache.thumbnail(self._site, image) or Image.new("L", (1, 1)))


def _progress(db: sqlite3.Connection, waiting: Collection[str]) -> dict[str, Any]:
    done = requests.ended_beside_open(db)
    return {"done": done, "total": done + len(waiting)}
