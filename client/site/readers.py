"""The images that want another reader, and how well a site's readers agree."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.keyed import keyed_share
from frugalfed.client.site.wording import counted
from frugalfed.client.store import labels
from frugalfed.targets.labels import UNLABELLED, encoded

FEWEST_FOR_KAPPA = 10  # images


class Tally(NamedTuple):
    images: int  # that both have labelled
    same: int
    kappa: float | None  # Cohen's

    def __str__(self) -> str:
        kappa = "" if self.kappa is None else f" (kappa {self.kappa:.2f})"
        return f"{self.same} of {counted(self.images, 'image')}{kappa}"


class Agreement(NamedTuple):
    readers: tuple[str, str]
    tallies: dict[str, Tally]  # by finding; of classes there is one, with no name

    def __str__(self) -> str:
        each = (
            f"{name} in {tally}" if name else str(tally) for name, tally in self.tallies.items()
        )
        return f"{' and '.join(self.readers)} agree on {', '.join(each)}."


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
        ones, others = ([readings[who][image] for image in common] for who in (first, second))
        if config.findings:
            tallies = dict(_by_finding(ones, others, config.classes))
        else:
            named = (
                [config.class_named(label) or label for label in own] for own in (ones, others)
            )
            tallies = {"": _tally(*map(np.array, named))}
        if tallies:
            yield Agreement((first, second), tallies)


def _by_finding(
    ones: Sequence[str], others: Sequence[str], findings: Sequence[str]
) -> Iterator[tuple[str, Tally]]:
    """Over the cases in which both could tell."""
    one, other = (encoded(own, findings, findings=True) for own in (ones, others))
    both = (one != UNLABELLED) & (other != UNLABELLED)
    for at, name in enumerate(findings):
        if (rows := both[:, at]).any():
            yield name, _tally(one[rows, at], other[rows, at])


def _tally(ones: NDArray[Any], others: NDArray[Any]) -> Tally:
    same = int((ones == others).sum())
    if len(ones) < FEWEST_FOR_KAPPA or len({*ones, *others}) < 2:
        return Tally(len(ones), same, None)
    from sklearn.metrics import cohen_kappa_score  # slow to import

    return Tally(len(ones), same, float(cohen_kappa_score(ones, others)))
