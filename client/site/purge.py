"""Removes what the exclusions name from every file that a site keeps."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache as remembered
from functools import partial

from frugalfed.client.private import spending
from frugalfed.client.site import cache, pinned
from frugalfed.client.site.exclusions import Exclusions
from frugalfed.client.site.folder import DATABASE_FILE, SiteFolder
from frugalfed.client.site.patients import patient_key, patients
from frugalfed.client.store import database, erasure, images


@contextmanager
def heeding_erasures(site: SiteFolder) -> Iterator[None]:
    """Around long work, which may cache what it read before an erasure that came meanwhile."""
    before = Exclusions.read(site).erasures
    try:
        yield
    finally:
        if (exclusions := Exclusions.read(site)).erasures != before:
            cache.erase(site, partial(exclusions.has, "image"))


def purge(site: SiteFolder, exclusions: Exclusions) -> None:
    """Does nothing unless an erasure is new, was cut short, or older labels have been restored."""
    with site.reading() as db:
        if erasure.done(db) >= exclusions.erasures:
            return
        known = images.known(db)
        barred = {each.id for each in images.every(db) if exclusions.bars(each)}
        barred |= {images.case_of(db, image) for image in barred}

    @remembered
    def is_forgotten(image: str) -> bool:
        return image in barred or exclusions.has("image", image)

    def at_forgotten_path(path: str) -> bool:
        return exclusions.has("path", path) or exclusions.bars_path(path, site.config)

    for replies in site.path.glob("state/*/replies"):  # sums that are kept for a retry
        shutil.rmtree(replies)
    # A patient may have spent on a request before any cycle has pinned them.
    patient_of = patients(known, site.config)
    staying = {patient for image, patient in patient_of.items() if image not in barred}
    keys = {patient_key(patient) for patient in set(patient_of.values()) - staying}
    spending.forget(site.path, barred | keys | pinned.forgotten_names(site, is_forgotten))
    pinned.erase(site, is_forgotten)
    cache.erase(site, is_forgotten)
    labels = site.path / DATABASE_FILE
    for path in (*database.backups(labels), labels):
        erasure.erase(path, is_forgotten, at_forgotten_path, partial(exclusions.has, "group"))
    with site.writing() as db:
        erasure.set_done(db, exclusions.erasures)
