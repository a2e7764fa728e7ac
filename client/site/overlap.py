"""Checks the sites of a pilot against each other, which only sites on one machine can do."""

from collections.abc import Sequence
from pathlib import Path

from frugalfed.client.site import hold_out
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.patients import patients
from frugalfed.client.site.wording import counted, noun, some
from frugalfed.client.store import images, pins
from frugalfed.client.store.images import Known


def leave_out_shared(paths: Sequence[Path], run: str) -> list[str]:
    """Keep a run from scoring a patient whom another site trains on, or already scores.

    Sites share a patient if they share a picture, since equal ids prove nothing.
    No side is changed. Returns a line for each site that loses held-out images.
    """
    sites = [SiteFolder(path) for path in paths]
    dealt = [_by_side(site) for site in sites]
    lines = []
    for at, (site, (_, held)) in enumerate(zip(sites, dealt, strict=True)):
        trained_elsewhere = (each for other, _ in dealt[:at] + dealt[at + 1 :] for each in other)
        scored_before = (each for _, other in dealt[:at] for each in other)
        taken = {mark for each in (*trained_elsewhere, *scored_before) for mark in each.pictures}
        with site.writing() as db:
            patient_of = patients(images.known(db), site.config)
            shared = {patient_of[each.id] for each in held if taken.intersection(each.pictures)}
            left = [each for each in held if patient_of[each.id] in shared]
            pins.leave_unscored(db, run, (each.id for each in left))
        if left:
            count = counted(len(left), f"held-out {noun(left)}")
            lines.append(
                f"{site.config.name} is not scored on {count} "
                f"({some(sorted(each.name for each in left))}), since another site has the "
                "same patients."
            )
    return lines


def _by_side(site: SiteFolder) -> tuple[list[Known], list[Known]]:
    """The images that the site trains on, and those that it holds out."""
    with site.writing() as db:
        hold_out.records(db, site.config)
        present = [each for each in images.known(db) if each.present]
    return (
        [each for each in present if each.side == images.TRAIN],
        [each for each in present if each.side == images.HOLD_OUT],
    )
