"""Groups a site's files into cases, and gives each case the id that it had before.

No file is opened, and nothing is deleted: putting a setting back brings the earlier cases back.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from frugalfed.client.private import spending
from frugalfed.client.site import cache
from frugalfed.client.site.case_files import signature
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.inheritance import Sources, inherit
from frugalfed.client.store import cases, files, images, labels
from frugalfed.client.store.cases import Makeup
from frugalfed.client.store.images import Known
from frugalfed.data.acquisition import SLICED
from frugalfed.data.cases import Case, Part, Scanned
from frugalfed.data.grouping import FILE, Grouping, group_in_order
from frugalfed.data.images import content_id
from frugalfed.data.patients import Seen, volume_picture

TELLING_SLICES = 3  # whose hashes know a volume again, even if a copy of it lacks a few others

_SETTINGS = {"cases", "parts", "multi_frame", "groups", "dicom_patients"}
_SEVERAL_FRAMES = "it has several frames. To use it, set `multi_frame: true` in site.yaml"


def regroup(site: SiteFolder, db: sqlite3.Connection) -> None:
    """Does nothing unless files, sheets or settings have changed."""
    config = site.config
    settings = config.model_dump_json(include=_SETTINGS)
    if cases.grouped_by(db) == settings:
        return
    grouping = _grouped(db, config)
    found = [_Found.of(db, case, config) for case in grouping.cases]
    stored = cases.makeups(db)
    _give_ids(db, found, stored)
    were_present = files.present(db)
    joined = {each.id: each for each in reversed(found) if each.row is not None}
    differing = (key for key, each in joined.items() if each.differs_from(stored.get(key)))
    cache.renew(site, list(differing))
    for each in joined.values():
        each.store(db)
    laid_out = ((each.id, each.case) for each in found if each.row is not None)
    cases.assign(db, laid_out, grouping.left_out)
    sources = _sources(db, found, stored)
    for image, own in sources.items():
        as_before = image not in stored or stored[image].members == joined[image].made.members
        inherit(db, config, image, own, is_back=as_before and image not in were_present)
    spending.follow(site.path, {image: own.every for image, own in sources.items()})
    cases.set_grouped_by(db, settings)


def _grouped(db: sqlite3.Connection, config: SiteConfig) -> Grouping:
    """Of the files that may be part of a case, or have been."""
    unwanted = []

    def wanted() -> Iterator[Scanned]:
        for file, was_joined in cases.scanned(db):
            if file.acquisition.frames > 1 and not config.multi_frame:
                unwanted.append((file.path, _SEVERAL_FRAMES))
            elif was_joined or may_join(file, config):
                yield file

    grouping = group_in_order(wanted(), config.cases, config.parts)
    return replace(grouping, left_out=grouping.left_out + unwanted)


def may_join(file: Scanned, config: SiteConfig) -> bool:
    """Whether the file may be anything but a lone image. The others need no grouping."""
    if file.case or file.part or config.parts or file.acquisition.frames > 1:
        return True
    if config.cases is None:
        return file.acquisition.modality in SLICED
    return config.cases != FILE


def _is_lone(case: Case) -> bool:
    return case.is_image and case.key.startswith(f"{FILE} ") and not case.parts[0].name


@dataclass(slots=True)
class _Found:
    """A case as the files are now."""

    case: Case
    made: Makeup
    before: set[str]  # the cases that its files were in
    row: Known | None  # None for a lone image
    id: str = ""

    @classmethod
    def of(cls, db: sqlite3.Connection, case: Case, config: SiteConfig) -> Self:
        members = {path: _placed(db, path, config) for path in case.files}
        ids = sorted({each.id for each in members.values()})
        made = Makeup(case.key, _hash(ids), len(ids), signature(db, case))
        earlier = (_case_before(db, path, each) for path, each in members.items())
        before = set(filter(None, earlier))
        if _is_lone(case):
            return cls(case, made, before, None, ids[0])
        row = _row_of(case, members, config)
        if not before:
            row.replaces = _replaced_case(db, members[case.cover])
        return cls(case, made, before, row)

    def differs_from(self, stored: Makeup | None) -> bool:
        return stored is not None and stored.signature != self.made.signature

    def store(self, db: sqlite3.Connection) -> None:
        assert self.row is not None
        images.put_case(db, replace(self.row, id=self.id))
        links = images.LINKS.dump_json(list(self.row.links), exclude_defaults=True).decode()
        cases.put(db, self.id, self.case, self.made, links)


def _hash(texts: Sequence[str]) -> str:
    return content_id(" ".join(texts).encode())


def _placed(db: sqlite3.Connection, path: str, config: SiteConfig) -> Known:
    """A file's image, with its place brought up to date."""
    image = images.held_at(db, path)
    group = config.group_of(path) or (config.groups and image.path_group)
    if (image.last_path, image.path_group) != (path, group):
        images.set_place(db, image.id, path, group)
    return replace(image, last_path=path, path_group=group)


def _case_before(db: sqlite3.Connection, path: str, image: Known) -> str | None:
    if (file := files.at(db, path)) is not None and file.image is not None:
        return file.image
    # Many cases may have the same blank slice.
    if image.joined == "" or not image.pictures:
        return None
    return images.case_of(db, image.id)


def _replaced_case(db: sqlite3.Connection, image: Known) -> str | None:
    return image.replaces and images.case_of(db, image.replaces)


def _row_of(case: Case, members: Mapping[str, Known], config: SiteConfig) -> Known:
    links = [link for part in case.parts for link in _links(part, members)]
    links = [link for link in links if link.pictures] or links[:1]
    first = links[0]
    sides = {link.laterality for link in links}
    pixels = sorted({link.pixels or link.look for link in links})
    row = Known(
        "",
        min(case.files),
        first.look,
        first.pixels and _hash(pixels),
        first.patient,
        first.issuer,
        first.study,
        sides.pop() if len(sides) == 1 else None,
        next(filter(None, (link.path_group for link in links)), None),
        next(filter(None, (link.sheet_group for link in links)), None),
    )
    for link in links:
        link.sheet_group = link.sheet_group or row.sheet_group
        if not config.dicom_patients:
            link.patient = None
            link.study = None
    row.links = links
    return row


def _links(part: Part, members: Mapping[str, Known]) -> Iterator[Seen]:
    """A part as one picture, once for each patient that it is said to be of.

    No single slice stands for a volume, since the nearly empty ones of two patients may be equal.
    """
    slices = [members[path] for path in part.files]
    shown = [each for each in slices if each.pictures] or slices[:1]
    look = shown[0].look
    pixels = shown[0].pixels
    if len(slices) > 1 and shown[0].pictures:
        hashes = sorted({each.pixels or each.look for each in shown})
        look = _hash(hashes[:TELLING_SLICES])
        pixels = volume_picture(part, slices)
    tags = (
        (each.patient, each.issuer, each.study, each.laterality, each.path_group, each.sheet_group)
        for each in shown
    )
    for own in dict.fromkeys(tags):
        yield Seen("", "", look, pixels, *own)


def _give_ids(
    db: sqlite3.Connection, found: Sequence[_Found], stored: Mapping[str, Makeup]
) -> None:
    """By the same key, or else the same images, or else as the only heir of one case."""
    taken: set[str] = set()
    for each in found:
        same = (old for old in each.before if old in stored and stored[old].key == each.made.key)
        if not each.id and (old := min(set(same) - taken, default=None)):
            each.id = old
            taken.add(old)
    by_members = {made.members: image for image, made in stored.items() if image not in taken}
    by_members |= {each.made.members: each.id for each in found if each.id in taken}
    for each in found:
        each.id = each.id or by_members.get(each.made.members, "")
    taken |= {each.id for each in found}
    heirs = defaultdict(set)
    for each in found:
        for old in each.before:
            heirs[old].add(each.made.members)
    for each in found:
        members = each.made.members
        if not each.id and members not in by_members:
            old = min(each.before, default="")
            is_heir = each.before == {old} and old in stored and len(heirs[old]) == 1
            by_members[members] = old if is_heir and old not in taken else _new_id(db, members)
        each.id = each.id or by_members[members]


def _new_id(db: sqlite3.Connection, members: str) -> str:
    """It follows from the images, as a lone image's does, unless an earlier case has it."""
    image = _hash(["case", members])
    while images.exists(db, image):
        image = _hash(["case", image])
    return image


def _sources(
    db: sqlite3.Connection, found: Sequence[_Found], stored: Mapping[str, Makeup]
) -> dict[str, Sources]:
    """For each case that has got files of others, those others. Ends those that have none left."""
    heirs = defaultdict(set)
    sources: dict[str, Sources] = defaultdict(Sources)
    for each in found:
        for old in each.before:
            heirs[old].add(each.id)
        if each.id not in stored and each.row is not None and each.row.replaces:
            sources[each.id].partly.append(each.row.replaces)
    present = files.present(db)
    for old, new in sorted(heirs.items()):
        is_divided = old in stored and (len(new) > 1 or old in present)
        if old in stored and old not in present:
            cases.end(db, old, None if is_divided else min(new))
        for image in new - {old}:
            (sources[image].partly if is_divided else sources[image].whole).append(old)
        if is_divided:
            _return_pieces(db, old)
    answered = labels.ever_answered(db) | labels.with_history(db)
    for image, own in sources.items():
        if own.partly and image not in stored:
            earlier = (each.id for each in images.members(db, image) if each.id in answered)
            own.whole += [key for key in earlier if key not in own.whole]
    return sources


def _return_pieces(db: sqlite3.Connection, divided: str) -> None:
    """The cases that it was joined from now belong to those that have their files."""
    for each in images.members(db, divided):
        if (case := cases.layout(db, each.id)) is not None:
            now = {file.image for path in case.files if (file := files.at(db, path))}
            cases.end(db, each.id, now.pop() if len(now) == 1 else None)
