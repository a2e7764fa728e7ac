"""What a page asks its readers: to label the requested images, or to review doubtful labels."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from frugalfed.client.page import order
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.store import batches, files, images, labels, page_answers, requests


class Work(NamedTuple):
    waiting: dict[str, bool]  # each image in its turn, and whether it is kept out of grids
    done: int


class Guess(NamedTuple):
    label: str
    text: str


class View(Protocol):
    @property
    def is_review(self) -> bool: ...

    def work(self, db: sqlite3.Connection, config: SiteConfig, who: str) -> Work: ...

    def opens(self, db: sqlite3.Connection, config: SiteConfig, who: str, image: str) -> bool:
        """Whether that person may see an image, and answer it."""

    def guess(self, db: sqlite3.Connection, config: SiteConfig, image: str) -> Guess | None: ...

    def labels_shown(
        self, db: sqlite3.Connection, config: SiteConfig, wanted: Iterable[str]
    ) -> dict[str, str]:
        """The label that the reader sees beside each image, if any."""


class Requested:
    is_review = False

    def work(self, db: sqlite3.Connection, config: SiteConfig, who: str) -> Work:
        return Work(order.waiting(db, batches.current(db)), requests.ended_beside_open(db))

    def opens(self, db: sqlite3.Connection, config: SiteConfig, who: str, image: str) -> bool:
        return batches.latest_with(db, image) is not None

    def guess(self, db: sqlite3.Connection, config: SiteConfig, image: str) -> Guess | None:
        pick = requests.latest_pick(db, image)
        if pick is None or not pick.probabilities or order.is_blind(db, image):
            return None
        # Classes may have been renamed, merged or split since the model guessed.
        chances: dict[str | None, float] = defaultdict(float)
        for name, chance in pick.probabilities.items():
            chances[config.class_named(name)] += chance
        best = max(chances, key=chances.__getitem__)
        return None if best is None else Guess(best, f"{best} ({chances[best]:.0%})")

    def labels_shown(
        self, db: sqlite3.Connection, config: SiteConfig, wanted: Iterable[str]
    ) -> dict[str, str]:
        return {}


@dataclass(frozen=True)
class Doubted:
    """Never a held-out image: correcting those where the model differs would flatter its scores."""

    doubted: Mapping[str, str]
    is_review = True

    def work(self, db: sqlite3.Connection, config: SiteConfig, who: str) -> Work:
        reviewed = page_answers.reviewed(db)
        waiting: dict[str, bool] = {}
        done = 0
        for image in self.doubted:
            own = page_answers.about(db, who, image)
            if image in reviewed or any(each.stands and each.in_review for each in own):
                done += 1
            elif labels.label_of(db, image) and self.opens(db, config, who, image):
                waiting[image] = True
        return Work(waiting, done)

    def opens(self, db: sqlite3.Connection, config: SiteConfig, who: str, image: str) -> bool:
        if image not in self.doubted:
            return any(each.in_review for each in page_answers.about(db, who, image))
        return bool(files.holding(db, image)) and not images.is_held_out(db, image)

    def guess(self, db: sqlite3.Connection, config: SiteConfig, image: str) -> Guess | None:
        name = config.class_named(self.doubted.get(image, ""))
        return None if name is None else Guess(name, name)

    def labels_shown(
        self, db: sqlite3.Connection, config: SiteConfig, wanted: Iterable[str]
    ) -> dict[str, str]:
        given = {image: labels.label_of(db, image) for image in wanted if image in self.doubted}
        return {image: config.class_named(name) or name for image, name in given.items() if name}
