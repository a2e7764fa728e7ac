"""Follows an image when its file is saved again.

With equal pixels it stays the same image. A changed picture at the same path is a new image, which
takes over the old one's side, and on request its label.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import answers, cases, files, images, labels
from frugalfed.client.store.images import TRAIN, Known


def follow(site: SiteFolder, db: sqlite3.Connection) -> None:
    """Tie the files that have come to the images that have gone."""
    known = images.to_follow(db)
    pairs = list(_saved_again(db, known))
    cache.forget(site, [new.id for _, new in pairs])
    cache.renew(site, [old.id for old, new in pairs if old.look != new.look])
    for old, new in pairs:
        _merge(db, old, new)
    known = images.to_follow(db) if pairs else known
    by_id = {each.id: each for each in known}
    for new in known:
        if new.expected is None and (before := by_id.get(new.replaces or "")) is not None:
            _inherit(db, before, new)


def _saved_again(db: sqlite3.Connection, known: Sequence[Known]) -> Iterator[tuple[Known, Known]]:
    """Each image that has gone, with one of equal pixels that has no history of its own."""
    gone = defaultdict(list)
    for each in known:
        if not each.present:
            gone[each.pixels or each.look].append(each)
    if not gone:
        return
    with_history = labels.with_history(db)
    with_history |= {each.id for each in known if each.joined in with_history}
    for new in sorted(known, key=lambda each: each.replaces not in with_history):
        if not new.present or new.id in with_history:
            continue
        twins = [
            old
            for key in {new.pixels or new.look, new.look}
            for old in gone.get(key, ())
            # Two with no history would otherwise change places at every scan.
            if (old.id in with_history or _is_newer(new, old))
            and (new.pictures or old.id == new.replaces)
        ]
        if twins:
            old = max(twins, key=lambda e: (e.id in with_history, e.id == new.replaces, e.id))
            gone[old.pixels or old.look].remove(old)
            yield old, new


def _is_newer(new: Known, old: Known) -> bool:
    if new.joined is None:
        return bool(old.expected or not new.expected)
    return new.expected is None


def _merge(db: sqlite3.Connection, old: Known, new: Known) -> None:
    """The old id lives on, so that requests, exports and pinned cycles still find the image."""
    files.hand_over(db, new.id, old.id)
    images.put_decoded(db, [(replace(new, id=old.id), images.acquisition(db, new.id))])
    cases.copy_sheet_cells(db, new.id, old.id)
    cases.set_grouped_by(db, None)
    if new.side is not None and old.side != TRAIN:
        images.set_sides(db, {old.id: new.side})
    if new.sheet_group is not None:
        images.set_sheet_groups(db, {old.id: new.sheet_group})
    if new.expected is None:
        images.remove(db, new.id)
    else:
        images.set_expected(db, {new.id: False})


def _inherit(db: sqlite3.Connection, old: Known, new: Known) -> None:
    if old.side is not None:
        images.set_sides(db, {new.id: old.side})
    if not old.present and new.patient in (None, old.patient):
        cases.copy_sheet_cells(db, old.id, new.id)
        if old.sheet_group is not None:
            images.set_sheet_groups(db, {new.id: old.sheet_group})


def earlier_versions(image: Known, by_id: Mapping[str, Known]) -> Iterator[Known]:
    """The pictures that its path held before and that have gone, the latest first."""
    seen = set()
    while (old := by_id.get(image.replaces or "")) and not old.present and old.id not in seen:
        seen.add(old.id)
        yield (image := old)


def labels_to_carry(known: Sequence[Known], standing: Mapping[str, str | None]) -> dict[str, str]:
    """Each unanswered image whose path held a labelled picture, with that label."""
    by_id, found = {each.id: each for each in known}, {}
    for each in known:
        if each.replaces and each.present and each.id not in standing:
            earlier = (standing.get(old.id) for old in earlier_versions(each, by_id))
            if label := next(filter(None, earlier), None):
                found[each.id] = label
    return found


def carry_over(site: SiteFolder) -> int:
    with site.writing() as db:
        carried = labels_to_carry(images.known(db), labels.standing(db))
        for image, label in carried.items():
            given = answers.Answer(image, label, answers.this_user(), "carried over", initial=True)
            answers.record(db, given)
    return len(carried)
