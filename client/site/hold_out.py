"""Which patients are kept for evaluation.

Each gets a side before any query or training can see it, and none moves into the hold-out later.
"""

import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.keyed import keyed_share
from frugalfed.client.site.patients import patients
from frugalfed.client.store import images, labels
from frugalfed.client.store.images import HOLD_OUT, TRAIN, Known
from frugalfed.core.errors import Refusal


@dataclass(frozen=True)
class Record:
    """One case that the site has now."""

    image: str
    label: str | None
    skipped: bool
    held_out: bool
    patient: str  # a name that must not leave the site


def records(db: sqlite3.Connection, config: SiteConfig) -> list[Record]:
    """Give each new patient a side, for good, and return the site's cases in order of id."""
    known, standing = images.known(db), labels.standing(db)
    patient_of = patients(known, config)
    side_of = sides(known, patient_of, config)
    present = [each for each in known if each.present]
    images.set_sides(db, {e.id: side_of[e.id] for e in present if e.side != side_of[e.id]})
    return [
        Record(
            each.id,
            _class_of(standing.get(each.id), config),
            skipped=each.id in standing and standing[each.id] is None,
            held_out=side_of[each.id] == HOLD_OUT,
            patient=patient_of[each.id],
        )
        for each in present
    ]


def unlabelled(db: sqlite3.Connection, config: SiteConfig) -> list[str]:
    """The held-out images that a request may name."""
    found = records(db, config)
    return [each.image for each in found if each.held_out and not (each.label or each.skipped)]


def sides(
    known: Sequence[Known], patient_of: Mapping[str, str], config: SiteConfig
) -> dict[str, str]:
    """The side that each image has, or would get now."""
    side_of: dict[str, str] = {}
    for each in known:
        # Groups that arrive late can join both sides. Then the patient has been trained on.
        if each.side is not None and side_of.get(patient_of[each.id]) != TRAIN:
            side_of[patient_of[each.id]] = each.side
    for patient in set(patient_of.values()) - side_of.keys():
        side_of[patient] = deal(patient, config)
    return {image: side_of[patient] for image, patient in patient_of.items()}


def deal(patient: str, config: SiteConfig) -> str:
    """A new patient's side, which depends on no other patient and can be derived again."""
    return HOLD_OUT if keyed_share(config.hold_out_key, patient) < config.hold_out else TRAIN


def _class_of(label: str | None, config: SiteConfig) -> str | None:
    if label is None:
        return None
    if (name := config.label_named(label)) is None:
        raise Refusal("A label names a class that site.yaml lacks. See `frugalfed site check`.")
    return name
