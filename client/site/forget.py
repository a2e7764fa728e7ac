"""Erases a patient or an image from a site, and tells what erasing cannot reach."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from frugalfed.client.site import patients, pinned
from frugalfed.client.site.exclusions import Exclusions, every_group
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.purge import purge
from frugalfed.client.site.scan import scan
from frugalfed.client.store import files, images, labels, pins, sheets
from frugalfed.client.store.images import Known
from frugalfed.core.errors import InputError
from frugalfed.data.names import Names
from frugalfed.data.patients import group_name, is_id, with_issuer
from frugalfed.data.text import folded

LARGEST_SEARCHED = 2**26  # bytes


@dataclass(frozen=True)
class Selection:
    """What an erasure takes."""

    images: list[Known]
    paths: list[str]
    groups: list[str]


@dataclass(frozen=True)
class Traces:
    """What stays after an erasure."""

    labels: int  # that go with it
    runs: list[pins.Use]
    open_runs: list[str]
    models: list[Path]
    older_models: list[Path]  # from before runs were recorded
    exported: int
    linked: list[str]  # images that may be the same patient's, under another id
    files: list[Path]  # of the owner's own, in the site folder


def select_group(site: SiteFolder, name: str, issuer: str | None = None) -> Selection | None:
    """None if that patient has been forgotten already."""
    scan(site)
    with site.reading() as db:
        known, unreadable = images.known(db), files.errors(db)
    exact = with_issuer(folded(name), issuer and folded(issuer))
    if not is_id(folded(name)):
        raise InputError(f"{name!r} is no patient's id. Forget each of the images with --image.")
    in_sheets = group_name(name)
    found = [
        each
        for each in known
        if exact in every_group(each)
        or (
            not each.issuer and (each.sheet_group == in_sheets or folded(name) in every_group(each))
        )
    ]
    if len(issuers := {each.issuer for each in found if each.issuer}) > 1:
        raise InputError(
            f"{name} is the id of several patients, from {' and '.join(sorted(issuers))}. "
            "Say which with --issuer."
        )
    paths = [path for path in unreadable if site.config.group_of(path) == exact]
    if not (found or paths):
        if Exclusions.read(site).has("group", exact):
            return None
        raise InputError(
            f"{site.config.name} has no patient {name}. Give the id as it stands in the DICOM "
            "files, the sheet or the path, or name one image with --image."
        )
    return _with_copies(site, found, paths, [exact] if issuer else [exact, in_sheets])


def select_image(site: SiteFolder, given: Path) -> Selection | None:
    """None if that image has been forgotten already."""
    kept_out = scan(site).kept_out
    with site.reading() as db:
        known, current = images.known(db), files.by_path(db)
    names = Names(site.images, [*current, *kept_out, *(each.last_path for each in known)])
    paths = (given.is_file() and names.find(str(given.absolute()))) or names.find(str(given))
    if len(paths) > 1:
        raise InputError(f"{given} matches {', '.join(paths[:5])}. Give the whole path.")
    if not paths and not Exclusions.read(site).has("name", str(given)):
        raise InputError(f"{given} matches no image. Give its path below the image folder.")
    if not paths or paths[0] in kept_out:
        return None
    now = current[paths[0]].image if paths[0] in current else None
    found = [each for each in known if each.id == now or each.last_path == paths[0]]
    return _with_copies(site, found, paths, [])


def select_known(site: SiteFolder, ids: Collection[str]) -> Selection:
    with site.reading() as db:
        found = [each for each in images.known(db) if each.id in ids]
    return _with_copies(site, found, [], [])


def _with_copies(
    site: SiteFolder, found: Sequence[Known], paths: Sequence[str], groups: list[str]
) -> Selection:
    """Add other files of the same pictures, and the pictures that their paths held or hold."""
    with site.reading() as db:
        known, paths_of = images.known(db), files.paths_by_image(db)
    chosen: dict[str, Known] = {}
    while found:
        chosen |= {each.id: each for each in found}
        pictures = {key for each in found for key in each.pictures}
        theirs = {group for each in found for group in every_group(each)}
        before = {each.replaces for each in found}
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
    own = (path for each in chosen.values() for path in paths_of.get(each.id, [each.last_path]))
    others = {path for image, each in paths_of.items() if image not in chosen for path in each}
    return Selection(list(chosen.values()), sorted({*paths, *own} - others), groups)


def traces(site: SiteFolder, selection: Selection) -> Traces:
    """To be asked before the erasure, after which nothing tells."""
    ids = {each.id for each in selection.images}
    with site.reading() as db:
        known, standing = images.known(db), labels.standing(db)
        uses, recorded = pins.uses(db, ids), pins.runs(db)
        exported = {image for each in sheets.named(db, exported=True).values() for image in each}
    holding = {path.parent.name for path in pinned.files(site) if ids & pinned.ids_in(path)}
    used = {use.run for use in uses} | holding
    models = sorted(site.models.glob("*.safetensors"))
    patient_of = patients.patients(known, site.config)
    theirs = {patient_of[image] for image in ids} if selection.groups else set()
    return Traces(
        labels=sum(bool(standing.get(image)) for image in ids),
        runs=uses,
        open_runs=sorted(holding),
        models=[path for path in models if _is_of(path, used)],
        older_models=[path for path in models if not _is_of(path, recorded | used)],
        exported=len(ids & exported),
        linked=[e.last_path for e in known if patient_of[e.id] in theirs and e.id not in ids],
        files=list(_own_files(site, selection)),
    )


def _is_of(model: Path, runs: Collection[str]) -> bool:
    return any(run[:8] in model.name for run in runs)


def _own_files(site: SiteFolder, selection: Selection) -> Iterator[Path]:
    """Exports, sheets and settings in the site folder that name any of the images."""
    names = [*(e.id for e in selection.images), *(Path(path).name for path in selection.paths)]
    pattern = re.compile(b"|".join(rb"(?<!\w)" + re.escape(name.encode()) for name in names))
    ours = (site.images, site.cache, site.models, site.path / "state")
    for top in site.path.iterdir():
        if top not in ours and top.suffix != ".sqlite":
            for path in [top] if top.is_file() else top.rglob("*"):
                searched = path.is_file() and path.stat().st_size < LARGEST_SEARCHED
                if searched and pattern.search(f"{path.name}\n".encode() + path.read_bytes()):
                    yield path


def forget(site: SiteFolder, selection: Selection) -> None:
    with site.lock():
        stored = Exclusions.read(site)
        purge(site, stored)
        stored.erasures += 1
        # Only this erasure is left to purge, and in memory it needs no slow hash.
        new = Exclusions(erasures=stored.erasures, slow=frozenset())
        with site.reading() as db:
            contents = [f.content for e in selection.images for f in files.holding(db, e.id)]
        for exclusions in (stored, new):
            exclusions.add("image", [*(e.id for e in selection.images), *filter(None, contents)])
            exclusions.add("picture", (key for each in selection.images for key in each.pictures))
            exclusions.add("group", selection.groups)
            exclusions.add("path", selection.paths)
            exclusions.add("name", selection.paths)
        stored.write(site)  # from here on, any command finishes an erasure that was cut short
        purge(site, new)
