"""What a case takes over when images are joined, or a case is divided.

Any of its files that was trained on keeps it out of the hold-out. Labels and requests pass on only
from what has joined it whole: a series' label is not that of each slice.
"""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.wording import some
from frugalfed.client.store import answers, cases, heirs, images, labels, weak_labels
from frugalfed.client.store.images import HOLD_OUT, TRAIN
from frugalfed.targets.labels import united

JOINED = "joined"  # the source of a label that is made of those of a case's images


@dataclass
class Sources:
    """The earlier cases that a case has files of."""

    whole: list[str] = field(default_factory=list)
    partly: list[str] = field(default_factory=list)

    @property
    def every(self) -> list[str]:
        return self.whole + self.partly


def inherit(
    db: sqlite3.Connection, config: SiteConfig, image: str, sources: Sources, is_back: bool
) -> None:
    """`is_back` says that it is new, or an earlier case that comes back just as it was."""
    side_of = {key: row.side for key in (image, *sources.every) if (row := images.with_id(db, key))}
    used = any(heirs.used_since(db, old, image) for old in sources.every)
    # A setting that was put back before any run went by it costs the hold-out nothing.
    if used or not (is_back and side_of[image]):
        # In this order, so that a case with both sides is noted as having left the hold-out.
        for side in (HOLD_OUT, TRAIN):
            if side in side_of.values():
                images.set_sides(db, {image: side})
        for old in sources.every:
            heirs.pass_on_use(db, old, image)
    for old in sources.whole:
        heirs.pass_on_requests(db, old, image)
    if sources.whole:
        weak_labels.carry(db, sources.whole, image)
        _take_label(db, config, image, sources.whole, is_back)


def _take_label(
    db: sqlite3.Connection, config: SiteConfig, image: str, sources: Sequence[str], is_back: bool
) -> None:
    """Answers pass on where the labels agree. Otherwise they stay in the history, and are named."""
    stored = {key: labels.label_of(db, key) for key in (*sources, *([] if is_back else [image]))}
    given = {key: config.label_named(text) or text for key, text in stored.items() if text}
    if len(set(given.values())) < 2:
        had_none = labels.label_of(db, image) is None
        for old in sources:
            if old in given or len(stored) == 1:
                answers.carry(db, old, image)
        if given and had_none and is_back:
            cases.set_grown_from(db, image, given)
        return
    if config.findings and labels.label_of(db, image) is None:
        label = united(given.values())
        answers.record(db, answers.Answer(image, label, answers.this_user(), JOINED, initial=True))
        return
    firsts = {label: images.with_id(db, key) for key, label in reversed(given.items())}
    views = sorted(f"{row.last_path}: {label}" for label, row in firsts.items() if row)
    cases.set_conflict(db, image, some(views))
