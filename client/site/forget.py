"""Chooses what an erasure takes from one site folder, and erases it. A case goes whole."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from frugalfed.client.site.cases import named
from frugalfed.client.site.exclusions import Exclusions, every_group
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.purge import purge
from frugalfed.client.site.scan import scan
from frugalfed.client.store import cases, files, images
from frugalfed.client.store.images import Known
from frugalfed.core.errors import InputError
from frugalfed.data.grouping import FILE
from frugalfed.data.names import Names
from frugalfed.data.patients import group_name, is_id, with_issuer
from frugalfed.data.text import folded


@dataclass(frozen=True)
class Marks:
    """What knows erased images again, in any site folder."""

    groups: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()  # of cases, images and files
    pictures: frozenset[str] = frozenset()  # of lone images, views and whole volumes
    slices: frozenset[str] = frozenset()  # the pictures within those volumes

    def __or__(self, other: "Marks") -> "Marks":
        return Marks(**{name: own | getattr(other, name) for name, own in vars(self).items()})


@dataclass(frozen=True)
class Selection:
    """What an erasure takes."""

    images: list[Known] = field(default_factory=list)  # cases, and images that are left out
    paths: list[str] = field(default_factory=list)
    marks: Marks = Marks()
    keys: list[str] = field(default_factory=list)  # of the cases, as in `Case`
    names: list[str] = field(default_factory=list)  # that a sheet may call the cases by

    @property
    def is_empty(self) -> bool:
        return not (self.images or self.paths)


def select_group(site: SiteFolder, name: str, issuer: str | None = None) -> Selection:
    if not is_id(folded(name)):
        raise InputError(f"{name!r} is no patient's id. Forget each of the images with --image.")
    exact = with_issuer(folded(name), issuer and folded(issuer))
    in_sheets = group_name(name)

    def is_theirs(each: Known) -> bool:
        groups = set(every_group(each))
        in_sheet = in_sheets in (link.sheet_group for link in (each, *each.links))
        return exact in groups or (not each.issuer and (in_sheet or folded(name) in groups))

    _scan(site)
    with site.reading() as db:
        found = _cases_of(db, is_theirs)
        issuers = {each.issuer for each in found if each.issuer}
        unread = [*files.errors(db), *files.left_out(db)]
        paths = [path for path in unread if site.config.group_of(path) == exact]
        paths += _reports_beside(db, {each.id for each in found})
    if len(issuers) > 1:
        raise InputError(
            f"{name} is the id of several patients, from {' and '.join(sorted(issuers))}. "
            "Say which with --issuer."
        )
    groups = frozenset([exact] if issuer else [exact, in_sheets])
    return _with_copies(site, found, paths, Marks(groups))


def select_image(site: SiteFolder, given: Path) -> Selection | None:
    """The case that has that file. None if it has been forgotten already."""
    kept_out = _scan(site)
    with site.reading() as db:
        current = files.by_path(db)
        gone = images.gone(db)
    names = Names(site.images, [*current, *kept_out, *gone.values()])
    paths = (given.is_file() and names.find(str(given.absolute()))) or names.find(str(given))
    if len(paths) > 1:
        raise InputError(f"{given} matches {', '.join(paths[:5])}. Give the whole path.")
    if not paths and not Exclusions.read(site).has("name", str(given)):
        raise InputError(
            f"{given} matches no image. Give its path below the image folder, or name a series' "
            "folder with --case."
        )
    if not paths or paths[0] in kept_out:
        return None
    ids = {image for image, path in gone.items() if path == paths[0]}
    if (file := current.get(paths[0])) and file.own:
        ids.add(file.image or file.own)
    with site.reading() as db:
        found = _cases_of(db, lambda each: each.id in ids)
    return _with_copies(site, found, paths, Marks())


def select_case(site: SiteFolder, name: str) -> Selection | None:
    """By its name or its series' UID. None if it has been forgotten already."""
    _scan(site)
    with site.reading() as db:
        known = images.known(db)
        ids = named(db)(name)
    found = [each for each in known if each.id in ids or each.name == name]
    if len(present := [each.name for each in found if each.present]) > 1:
        raise InputError(f"{name} matches {', '.join(present[:5])}. Name one of them.")
    if found:
        return _with_copies(site, found, [], Marks())
    if Exclusions.read(site).has("name", name):
        return None
    raise InputError(
        f"{site.config.name} has no case {name}. Give its name as a sheet or its folder has it, "
        "or name one of its files with --image."
    )


def select_known(site: SiteFolder, ids: Collection[str]) -> Selection:
    with site.reading() as db:
        found = _cases_of(db, lambda each: each.id in ids)
    return _with_copies(site, found, [], Marks())


def widened(site: SiteFolder, selection: Selection | None, marks: Marks) -> Selection:
    """With the cases that show what is being erased from other site folders."""

    def is_marked(each: Known) -> bool:
        if not marks.pictures.isdisjoint(each.pictures):
            return True
        is_case = each.joined is None
        return is_case and (each.id in marks.ids or not marks.slices.isdisjoint(each.pictures))

    if selection is None:
        _scan(site)
    selection = selection or Selection()
    with site.reading() as db:
        found = _cases_of(db, is_marked)
    return _with_copies(site, [*selection.images, *found], selection.paths, marks)


def _scan(site: SiteFolder) -> list[str]:
    """The paths that are kept out. Records can be erased while the images are not mounted."""
    with suppress(InputError):
        return scan(site).kept_out
    return []


def _cases_of(db: sqlite3.Connection, wanted: Callable[[Known], bool]) -> list[Known]:
    """The cases that the wanted rows are, or are part of. A divided case stands for nothing."""
    found: dict[str, Known] = {}
    for each in filter(wanted, images.every(db)):
        if (key := images.case_of(db, each.id)) not in found:
            case = images.with_id(db, key) or each
            chosen = each if case.is_divided else case
            if not chosen.is_divided:
                found[chosen.id] = chosen
    return list(found.values())


def _reports_beside(db: sqlite3.Connection, chosen: Collection[str]) -> list[str]:
    """Files with no picture, in whose nearest folder with any case only those cases lie."""
    reports = [file.path for file in files.every(db) if file.left_out and file.own is None]
    only_theirs: dict[PurePosixPath, bool] = {}
    for file in files.every(db) if reports else ():
        for folder in PurePosixPath(file.path).parents if file.image else ():
            only_theirs[folder] = only_theirs.get(folder, True) and file.image in chosen

    def is_theirs(path: str) -> bool:
        above = PurePosixPath(path).parents
        return next((only_theirs[folder] for folder in above if folder in only_theirs), False)

    return list(filter(is_theirs, reports))


def _with_copies(
    site: SiteFolder, found: Sequence[Known], paths: Iterable[str], marks: Marks
) -> Selection:
    """Add other files of the same pictures, and the pictures that their paths held or hold."""
    with site.reading() as db:
        chosen = _related(db, found)
        members = _members(db, chosen)
        theirs = []
        staying: set[str] = set()  # the other files' paths and images
        for file in files.every(db):
            if (file.image or file.own) in chosen:
                theirs.append(file)
            elif file.own:
                staying |= {file.own, file.path}
        # A slice that another case has too, such as an empty one, is nobody's own.
        members = [each for each in members if each.id not in staying]
        slices = {*marks.slices, *(picture for each in members for picture in each.pictures)}
        for each in images.every(db) if slices else ():
            slices.difference_update(each.pictures if each.id in staying else ())
        layouts = list(filter(None, (cases.layout(db, image) for image in chosen)))
    rows = [*chosen.values(), *members]
    contents = (file.content for file in theirs if file.content and file.own not in staying)
    ids = marks.ids.union((each.id for each in rows), contents) - staying
    pictures = marks.pictures.union(*(each.pictures for each in chosen.values()))
    every_path = {*paths, *(file.path for file in theirs), *(each.last_path for each in rows)}
    return Selection(
        list(chosen.values()),
        sorted(every_path - staying),
        Marks(marks.groups, ids, pictures, frozenset(slices)),
        [case.key for case in layouts if not case.key.startswith(f"{FILE} ")],
        [name for case in layouts for name in (case.name, *case.uids)],
    )


def _related(db: sqlite3.Connection, found: Sequence[Known]) -> dict[str, Known]:
    known = images.known(db)
    chosen: dict[str, Known] = {}
    while found:
        chosen |= {each.id: each for each in found}
        pictures = {key for each in found for key in each.pictures}
        theirs = {group for each in found for group in every_group(each)}
        members = _members(db, [each.id for each in found])
        before = {each.replaces for each in (*found, *members)}
        gone = {each.id for each in found if not each.present}
        found = [
            each
            for each in known
            if each.id not in chosen
            and (
                not pictures.isdisjoint(each.pictures)
                or (
                    ((each.id in before and not each.present) or each.replaces in gone)
                    and theirs.issuperset(every_group(each))
                )
            )
        ]
    return chosen


def _members(db: sqlite3.Connection, ids: Iterable[str]) -> list[Known]:
    return [member for image in ids for member in images.members(db, image)]


def forget(site: SiteFolder, selection: Selection) -> None:
    marks = selection.marks
    with site.lock():
        stored = Exclusions.read(site)
        purge(site, stored)
        stored.erasures += 1
        # Only this erasure is left to purge, and in memory it needs no slow hash.
        new = Exclusions(erasures=stored.erasures, slow=frozenset())
        for exclusions in (stored, new):
            exclusions.add("image", marks.ids)
            exclusions.add("picture", marks.pictures | marks.slices)
            exclusions.add("group", marks.groups)
            exclusions.add("case", selection.keys)
            exclusions.add("path", selection.paths)
            exclusions.add("name", [*selection.paths, *selection.names])
        stored.write(site)  # from here on, any command finishes an erasure that was cut short
        purge(site, new)
