"""What a page asks its readers: to label the requested images, or to review doubtful labels."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from frugalfed.client.page import order
from frugalfed.client.pick import Pick
from frugalfed.client.site import readers
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.store import batches, files, images, labels, page_answers, requests
from frugalfed.targets.labels import JOINER, NONE, Findings


class Work(NamedTuple):
    waiting: dict[str, bool]  # each image in its turn, and whether it is kept out of grids
    done: int


class Guess(NamedTuple):
    label: str
    text: str

    def of_finding(self, name: str) -> "Guess":
        """What a guess of findings says of one."""
        if name in Findings.from_text(self.label).present:
            return Guess(name, "Guess: yes")
        return Guess(NONE, "Guess: no")


class View(Protocol):
    @property
    def is_review(self) -> bool: ...

    def work(self, db: sqlite3.Connection, config: SiteConfig, who: str) -> Work: ...

    def opens(self, db: sqlite3.Connection, config: SiteConfig, who: str, image: str) -> bool:
        """Whether that person may see an image, and answer it."""

    def guesses(
        self, db: sqlite3.Connection, config: SiteConfig, wanted: Iterable[str]
    ) -> dict[str, Guess]:
        """The model's guess for each image that may show one."""

    def labels_shown(
        self, db: sqlite3.Connection, config: SiteConfig, wanted: Iterable[str]
    ) -> dict[str, str]:
        """The label that the reader sees beside each image, if any."""


class Requested:
    """The open requests, and then the images that want another reader."""

    is_review = False

    def work(self, db: sqlite3.Connection, config: SiteConfig, who: str) -> Work:
        waiting = order.waiting(db, batches.current(db))
        again = dict.fromkeys(readers.to_read_again(db, config, who), True)
        done = requests.ended_beside_open(db) + page_answers.count_second_readings(db, who)
        return Work(waiting | again, done)

    def opens(self, db: sqlite3.Connection, config: SiteConfig, who: str, image: str) -> bool:
        return (
            batches.latest_with(db, image) is not None
            or bool(page_answers.about(db, who, image))
            or image in readers.to_read_again(db, config)
        )

    def guesses(
        self, db: sqlite3.Connection, config: SiteConfig, wanted: Iterable[str]
    ) -> dict[str, Guess]:
        sighted = order.sighted(db, wanted).difference(readers.to_read_again(db, config))
        picks = {image: requests.latest_pick(db, image) for image in sighted}
        found = {image: _guess(pick, config) for image, pick in picks.items() if pick}
        return {image: guess for image, guess in found.items() if guess}

    def labels_shown(
        self, db: sqlite3.Connection, config: SiteConfig, wanted: Iterable[str]
    ) -> dict[str, str]:
        return {}


def _guess(pick: Pick, config: SiteConfig) -> Guess | None:
    """By today's classes, which may have been renamed, merged or split since the model guessed."""
    if config.findings:
        known = set(map(config.class_named, pick.probabilities or ()))
        is_whole = known.issuperset(config.classes)
        return _as_guess(pick.guessed_findings, config) if is_whole else None
    chances: dict[str | None, float] = defaultdict(float)
    for name, chance in (pick.probabilities or {}).items():
        chances[config.class_named(name)] += chance
    best = max(chances, key=chances.__getitem__, default=None)
    return None if best is None else Guess(best, f"{best} ({chances[best]:.0%})")


def _as_guess(label: str | None, config: SiteConfig) -> Guess | None:
    """With no percentages: those of findings are class-balanced, and would mislead."""
    if not label or (today := config.label_named(label)) is None:
        return None
    if not config.findings:
        return Guess(today, today)
    return Guess(today, "no finding" if today == NONE else today.replace(JOINER, ", "))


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

    def guesses(
        self, db: sqlite3.Connection, config: SiteConfig, wanted: Iterable[str]
    ) -> dict[str, Guess]:
        found = {image: _as_guess(self.doubted.get(image), config) for image in wanted}
        return {image: guess for image, guess in found.items() if guess}

    def labels_shown(
        self, db: sqlite3.Connection, config: SiteConfig, wanted: Iterable[str]
    ) -> dict[str, str]:
        given = {image: labels.label_of(db, image) for image in wanted if image in self.doubted}
        return {image: config.label_named(name) or name for image, name in given.items() if name}
