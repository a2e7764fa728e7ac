"""Which labelled images are kept for evaluation.

Only labels that no model chose can be held out, since the others are unusually hard. A patient's
images stay on one side, and an image never moves from training to the hold-out.
"""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass

from frugalfed.client.site.config import SiteConfig
from frugalfed.core.errors import Refusal

TRAIN, HOLD_OUT = "train", "hold_out"
UNBIASED = (None, "random")  # labels that nobody asked for, or that were asked for at random


@dataclass(frozen=True)
class Record:
    """One image that the site has now."""

    image: str
    label: str | None
    skipped: bool
    held_out: bool  # also true of a held-out patient's unlabelled images


def records(db: sqlite3.Connection, config: SiteConfig) -> list[Record]:
    """Give each new label its side, for good, and return the site's images in order of id."""
    rows = db.execute(
        "SELECT id, look, coalesce(sheet_group, path_group), role, label, chosen_by, "
        "labels.image IS NOT NULL, id IN (SELECT image FROM files WHERE image IS NOT NULL) "
        "FROM images LEFT JOIN labels ON id = labels.image ORDER BY id"
    ).fetchall()
    unit_of = _units([row[:3] for row in rows])
    sides: dict[str, str] = {}
    new = defaultdict(list)
    labelled = held = 0
    for image, _, _, role, label, chosen_by, _, present in rows:
        # Groups that arrive late can join both sides. Then the patient has been trained on.
        if role is not None and sides.get(unit_of[image]) != TRAIN:
            sides[unit_of[image]] = role
        if label is not None and present:
            if role is None:
                new[unit_of[image]].append((_class_of(label, config), image, chosen_by in UNBIASED))
            elif chosen_by in UNBIASED:
                labelled, held = labelled + 1, held + (role == HOLD_OUT)
    # Going through the units by class spreads the hold-out over the classes.
    for unit, members in sorted(new.items(), key=lambda item: min(item[1])):
        unbiased = sum(each[2] for each in members)
        labelled += unbiased
        fits = unbiased == len(members) and held + unbiased <= config.hold_out * labelled + 1e-9
        side = sides.setdefault(unit, HOLD_OUT if fits else TRAIN)
        held += unbiased if side == HOLD_OUT else 0
        db.executemany("UPDATE images SET role = ? WHERE id = ?", [(side, m[1]) for m in members])
    return [
        Record(
            image,
            label and _class_of(label, config),
            skipped=answered and label is None,
            held_out=sides.get(unit_of[image]) == HOLD_OUT,
        )
        for image, _, _, _, label, _, answered, present in rows
        if present
    ]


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
