"""Which patients are kept for evaluation.

Each gets a side before any query or training can see it, and none moves into the hold-out later.
"""

import sqlite3
from dataclasses import dataclass

from frugalfed.client.site.config import SiteConfig
from frugalfed.core.errors import Refusal

TRAIN, HOLD_OUT = "train", "hold_out"


@dataclass(frozen=True)
class Record:
    """One image that the site has now."""

    image: str
    label: str | None
    skipped: bool
    held_out: bool


def records(db: sqlite3.Connection, config: SiteConfig) -> list[Record]:
    """Give each new patient a side, for good, and return the site's images in order of id."""
    rows = db.execute(
        "SELECT id, look, coalesce(sheet_group, path_group), role, label, "
        "labels.image IS NOT NULL, id IN (SELECT image FROM files WHERE image IS NOT NULL) "
        "FROM images LEFT JOIN labels ON id = labels.image ORDER BY id"
    ).fetchall()
    unit_of = _units([row[:3] for row in rows])
    sides: dict[str, str] = {}
    classes: dict[str, str] = {}
    for image, _, _, role, label, _, present in rows:
        # Groups that arrive late can join both sides. Then the patient has been trained on.
        if role is not None and sides.get(unit_of[image]) != TRAIN:
            sides[unit_of[image]] = role
        if present and not classes.get(unit_of[image]):
            classes[unit_of[image]] = _class_of(label, config) if label else ""
    _deal(classes, sides, config.hold_out)
    db.executemany(
        "UPDATE images SET role = ? WHERE id = ?",
        ((sides[unit_of[row[0]]], row[0]) for row in rows if row[3] is None and row[6]),
    )
    return [
        Record(
            image,
            label and _class_of(label, config),
            skipped=answered and label is None,
            held_out=sides[unit_of[image]] == HOLD_OUT,
        )
        for image, _, _, _, label, answered, present in rows
        if present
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


def _class_of(label: str, config: SiteConfig) -> str:
    if (name := config.class_named(label)) is None:
        raise Refusal("A label names a class that site.yaml lacks. See `frugalfed site check`.")
    return name


def _units(images: list[tuple[str, str, str | None]]) -> dict[str, str]:
    """Join (id, look, group) rows that show one picture or share a group."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while (above := parent.get(key, key)) != key:
            parent[key] = parent.get(above, above)
            key = parent[key]
        return key

    for _, look, group in images:
        if group is not None:
            parent[root(look)] = root(f"group {group}")
    return {image: root(look) for image, look, _ in images}
