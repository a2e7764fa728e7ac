"""Which patients are kept for evaluation.

Each gets a side before any query or training can see it, and none moves into the hold-out later.
"""

import sqlite3
from dataclasses import dataclass

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.store import images, labels
from frugalfed.client.store.images import HOLD_OUT, TRAIN, Known
from frugalfed.core.errors import Refusal


@dataclass(frozen=True)
class Record:
    """One image that the site has now."""

    image: str
    label: str | None
    skipped: bool
    held_out: bool


def records(db: sqlite3.Connection, config: SiteConfig) -> list[Record]:
    """Give each new patient a side, for good, and return the site's images in order of id."""
    known, standing = images.known(db), labels.standing(db)
    class_of = {
        image: _class_of(standing[image], config)
        for image in (e.id for e in known if e.present)
        if image in standing
    }
    unit_of = _units(known)
    sides: dict[str, str] = {}
    classes: dict[str, str] = {}
    for each in known:
        unit = unit_of[each.id]
        # Groups that arrive late can join both sides. Then the patient has been trained on.
        if each.side is not None and sides.get(unit) != TRAIN:
            sides[unit] = each.side
        if each.present and not classes.get(unit):
            classes[unit] = class_of.get(each.id) or ""
    _deal(classes, sides, config.hold_out)
    images.set_sides(db, {e.id: sides[unit_of[e.id]] for e in known if e.present and not e.side})
    return [
        Record(
            each.id,
            class_of.get(each.id),
            skipped=each.id in standing and standing[each.id] is None,
            held_out=sides[unit_of[each.id]] == HOLD_OUT,
        )
        for each in known
        if each.present
    ]


def unlabelled(db: sqlite3.Connection, config: SiteConfig) -> list[str]:
    """The held-out images that a request may name."""
    found = records(db, config)
    return [each.image for each in found if each.held_out and not (each.label or each.skipped)]


def _deal(classes: dict[str, str], sides: dict[str, str], share: float) -> None:
    """Hold out new units at even steps. Going by class spreads the hold-out over the classes.

    `classes` has each unit's class, or "" without a label, in the order of the images' hashes.
    """
    count, held = len(sides), sum(side == HOLD_OUT for side in sides.values())
    for unit in sorted(classes, key=lambda unit: (not classes[unit], classes[unit])):
        if unit not in sides:
            count += 1
            sides[unit] = HOLD_OUT if held + 1 <= share * count + 1e-9 else TRAIN
            held += sides[unit] == HOLD_OUT


def _class_of(label: str | None, config: SiteConfig) -> str | None:
    if label is None:
        return None
    if (name := config.class_named(label)) is None:
        raise Refusal("A label names a class that site.yaml lacks. See `frugalfed site check`.")
    return name


def _units(known: list[Known]) -> dict[str, str]:
    """Each image with a name for all those that show the same picture or share its group."""
    group_of = {each.look: each.group for each in known if each.group}
    if links := {
        (e.group, group_of[e.look]) for e in known if e.group not in (None, group_of.get(e.look))
    }:
        # Imported only for a picture in two groups, since it takes a third of a second.
        from scipy.cluster.hierarchy import DisjointSet

        groups = DisjointSet(each.group for each in known if each.group)
        for link in links:
            groups.merge(*link)
        group_of = {look: groups[group] for look, group in group_of.items()}
    return {e.id: f"group {group_of[e.look]}" if e.look in group_of else e.look for e in known}
