"""The order in which requests are shown, with hold-out images mixed in and hard to tell apart.

A hold-out image has no guess and is never in a grid. Either would give it away, so as many of the
query's images are treated alike, up to half of them.
"""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from frugalfed.client.store import batches


class Turn(NamedTuple):
    image: str
    is_open: bool
    blind: bool  # answered singly, and without a guess


def _turns(db: sqlite3.Connection, numbers: Sequence[int]) -> list[Turn]:
    """All of those batches, so that the order is the same whatever has been answered."""
    asked: dict[str, batches.Asked] = {}
    for each in (each for batch in numbers for each in batches.asked(db, batch)):
        if each.is_open or each.image not in asked:
            asked[each.image] = each

    def chance(purpose: str, image: str) -> float:
        text = f"{purpose} {asked[image].at} {image}"  # an annotator does not know that time
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest()) / 2**48

    drawn = sorted(asked, key=lambda image: chance("draw", image))
    chosen = [image for image in asked if not asked[image].held_out]
    held = [image for image in drawn if asked[image].held_out]
    decoys = [image for image in drawn if not asked[image].held_out]
    blind = {*held, *decoys[: min(len(held), len(chosen) // 2)]}
    # Each kind is spread over the whole order, so any first part of it has its share of both.
    place = {
        image: (at + chance("place", image)) / len(kind)
        for kind in (chosen, held)
        for at, image in enumerate(kind)
    }
    in_order = sorted(asked, key=place.__getitem__)
    return [Turn(image, asked[image].is_open, image in blind) for image in in_order]


def waiting(db: sqlite3.Connection, current: Sequence[int]) -> dict[str, bool]:
    """Each open request in its turn, and whether it is blind. The oldest query comes first."""
    return {turn.image: turn.blind for turn in _turns(db, current) if turn.is_open}


def sighted(db: sqlite3.Connection, images: Iterable[str]) -> set[str]:
    """Those of the images that were requested, and are not blind."""
    current = tuple(batches.current(db))
    among: dict[tuple[int, ...], set[str]] = defaultdict(set)
    for image in images:
        if (batch := batches.latest_with(db, image)) is not None:
            among[current if batch in current else (batch,)].add(image)
    return {
        turn.image
        for numbers, wanted in among.items()
        for turn in _turns(db, numbers)
        if turn.image in wanted and not turn.blind
    }
