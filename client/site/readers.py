"""The images that want another reader, and how well a site's readers agree."""

import sqlite3
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.keyed import keyed_share
from frugalfed.client.site.wording import counted
from frugalfed.client.store import labels

FEWEST_FOR_KAPPA = 10  # images


class Agreement(NamedTuple):
    readers: tuple[str, str]
    images: int  # that both have labelled
    same: int
    kappa: float | None  # Cohen's

    def __str__(self) -> str:
        kappa = "" if self.kappa is None else f" (kappa {self.kappa:.2f})"
        both = " and ".join(self.readers)
        return f"{both} agree on {self.same} of {counted(self.images, 'image')}{kappa}."


def to_read_again(
    db: sqlite3.Connection, config: SiteConfig, who: str | None = None
) -> dict[str, str]:
    """Image -> path, in order of id, of ties and of what the site wants read twice.

    With `who`, only those that this reader has not answered. No run waits for them.
    """
    wanted = labels.ties(db)
    if config.read_twice or config.read_hold_out_twice:
        for each in labels.read_once(db):
            drawn = each.requested and keyed_share("read twice", each.image) < config.read_twice
            if drawn or (each.held_out and config.read_hold_out_twice):
                wanted[each.image] = each.path
    done = labels.read_by(db, who) if who is not None and wanted else set()
    return {image: wanted[image] for image in sorted(wanted.keys() - done)}


def agreement(db: sqlite3.Connection, config: SiteConfig) -> Iterator[Agreement]:
    """For each two readers with an image in common, of answers given without a label in sight."""
    readings = labels.readings(db, blind=True)
    for first, second in combinations(sorted(readings), 2):
        if not (common := readings[first].keys() & readings[second].keys()):
            continue
        ones, others = (
            [config.class_named(label) or label for label in map(own.__getitem__, common)]
            for own in (readings[first], readings[second])
        )
        same = sum(one == other for one, other in zip(ones, others, strict=True))
        yield Agreement((first, second), len(common), same, _kappa(ones, others))


def _kappa(ones: list[str], others: list[str]) -> float | None:
    if len(ones) < FEWEST_FOR_KAPPA or len({*ones, *others}) < 2:
        return None
    from sklearn.metrics import cohen_kappa_score  # slow to import

    return float(cohen_kappa_score(ones, others))
