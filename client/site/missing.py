"""Tells a share that is not mounted from a few images that were removed."""

import sqlite3
from collections.abc import Collection, Mapping, Sequence

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import files, images, labels
from frugalfed.client.store.images import Known
from frugalfed.core.errors import Refusal

ALARMING_SHARE = 0.1
ALARMING_COUNT = 4


def take_stock(
    db: sqlite3.Connection, known: Sequence[Known], explained: Collection[str]
) -> set[str]:
    """Expect the cases that are here, and return those that were expected and are not.

    A case has not vanished if its path holds another image, or is in `explained`. If many have,
    they stay expected.
    """

    def is_explained(path: str) -> bool:
        return path in explained or bool((file := files.at(db, path)) and file.own)

    gone = {each.id for each in known if each.expected and not each.present}
    vanished = {each.id for each in known if each.id in gone and not is_explained(each.last_path)}
    if vanished and _alarming(vanished, {e.id for e in known if e.expected}, labels.standing(db)):
        given_up = gone - vanished
    else:
        given_up = gone
    changes = {e.id: bool(e.present) for e in known if e.expected is None or e.present > e.expected}
    images.set_expected(db, changes | dict.fromkeys(given_up, False))
    return gone


def _alarming(vanished: set[str], expected: set[str], standing: Mapping[str, str | None]) -> bool:
    return any(
        len(vanished & among) >= max(ALARMING_COUNT, ALARMING_SHARE * len(among))
        for among in (expected, {image for image in expected if standing.get(image)})
    )


def vanished(known: Sequence[Known]) -> list[Known]:
    """After a scan: nothing, unless a good part of the site's images has gone."""
    return [each for each in known if each.expected and not each.present]


def refuse_if_vanished(site: SiteFolder) -> None:
    with site.reading() as db:
        known = images.known(db)
    if vanished(known):
        raise Refusal(
            f"Images of {site.config.name} have vanished. If a disk or share is not mounted, mount "
            "it and run this again. To go on without them, run `frugalfed site check SITE "
            "--accept-missing` at the site first, or in a pilot give that flag to `resume`."
        )


def accept(site: SiteFolder) -> int:
    """Go on without the images that have vanished. Labels and requests come back with them."""
    with site.writing() as db:
        gone = vanished(images.known(db))
        images.set_expected(db, {each.id: False for each in gone})
    return len(gone)
