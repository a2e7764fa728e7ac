"""Brings a site's records up to date with its image folder. Only changed files are read."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from frugalfed.client.site import cache, identity, missing
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.exclusions import Exclusions
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.purge import purge
from frugalfed.client.site.regroup import may_join, regroup
from frugalfed.client.store import answers, cases, files, labels
from frugalfed.client.store import images as stored
from frugalfed.client.store.files import File
from frugalfed.client.store.images import Known
from frugalfed.core.errors import InputError
from frugalfed.core.files import remove_partials
from frugalfed.core.parallel import in_chunks
from frugalfed.data import image_files, images
from frugalfed.data.acquisition import Acquisition
from frugalfed.data.cases import Scanned


@dataclass(frozen=True)
class Unused:
    """Files below the image folder that the site keeps no record of."""

    passed_over: list[image_files.PassedOver]
    kept_out: list[str]  # since they were forgotten


@dataclass(frozen=True)
class _Read:
    file: File
    decoded: tuple[Known, Acquisition] | None = None  # unless its image is known
    thumbnail: Image.Image | None = None  # unless it may be part of a case
    kept_out: bool = False


def scan(site: SiteFolder) -> Unused:
    with site.lock():
        remove_partials([site.path, site.cache, site.models, *site.path.glob("state/**/")])
        exclusions = Exclusions.read(site)
        purge(site, exclusions)
        unused, removed = _Reader(site, exclusions).read_changes()
        masks = {name_of(e.path, site) for e in unused.passed_over if e.reason == image_files.MASK}
        with site.writing() as db:
            if files.remove(db, [*removed, *unused.kept_out]) > 0:
                cases.set_grouped_by(db, None)
            identity.follow(site, db)
            regroup(site, db)
            known = stored.known(db)
            gone = missing.take_stock(db, known, {*masks, *unused.kept_out})
            apply_paths(db, site.config, known)
        cache.forget(site, gone)
    return unused


def name_of(path: Path, site: SiteFolder) -> str:
    """The path below the image folder, as it is stored."""
    name = "/".join(path.parts[len(site.images.parts) :])
    return name.encode(errors="backslashreplace").decode()


class _Reader:
    def __init__(self, site: SiteFolder, exclusions: Exclusions) -> None:
        self._site = site
        self._exclusions = exclusions
        with site.reading() as db:
            exclusions.allow(stored.every(db))
            self._outdated = stored.decoded_before(db, images.DECODER)
            self._gone = stored.gone(db)
        self._last_at = {path: image for image, path in self._gone.items()}
        self._image_in: dict[str, str] = {}  # by the hash of a file

    def read_changes(self) -> tuple[Unused, list[str]]:
        """Record the files that are new or have changed. Also gives the paths that have gone."""
        changed, removed, passed_over = self._compare()
        if changed:
            with self._site.reading() as db:
                self._image_in = {f.content: f.own for f in files.every(db) if f.content and f.own}
        kept_out = []
        for chunk in in_chunks(self._read, changed, "Reading images"):
            kept_out += [each.file.path for each in chunk if each.kept_out]
            self._store([each for each in chunk if not each.kept_out])
        return Unused(passed_over, kept_out), removed

    def _compare(self) -> tuple[list[File], list[str], list[image_files.PassedOver]]:
        """The files to read, the paths that have gone, and the files that are no image."""
        site = self._site
        stamps: dict[str, str | None] = {}
        old: dict[str, File] = {}
        with site.reading() as db:
            for file in files.every(db):
                # A file that failed is tried again, since a decoder may have been installed since.
                stamps[file.path] = None if file.error else file.stamp
                if file.own in self._outdated:
                    old[file.path] = file
        changed = []
        unchanged_old = []
        passed_over = []
        count = 0
        for found in image_files.walk(site.images) if site.images.is_dir() else ():
            if isinstance(found, image_files.PassedOver):
                passed_over.append(found)
            elif stamp := _stamp(found):
                count += 1
                path = name_of(found, site)
                if stamps.pop(path, None) != stamp:
                    changed.append(File(path, stamp))
                elif path in old:
                    unchanged_old.append(old[path])
        if not count:
            raise InputError(
                f"{site.images} has no images. If it is on another disk, mount that; "
                f"if it has moved, correct `images` in {site.path / 'site.yaml'}."
            )
        return changed + self._decoded_otherwise(unchanged_old), list(stamps), passed_over

    def _decoded_otherwise(self, old: Sequence[File]) -> list[File]:
        """Those that an earlier release may have decoded wrongly, or without their header."""

        def if_still_right(file: File) -> str | None:
            path = self._site.images / file.path
            return None if images.decoded_otherwise_before(path) else file.own

        chunks = in_chunks(if_still_right, old, "Checking images")
        if right := {image for chunk in chunks for image in chunk if image}:
            with self._site.writing() as db:
                stored.set_decoder(db, right, images.DECODER)
        self._outdated -= right
        return [File(file.path, file.stamp) for file in old if file.own not in right]

    def _read(self, file: File) -> _Read:
        if self._exclusions.bars_path(file.path, self._site.config):
            return _Read(file, kept_out=True)
        try:
            read = self._examine(file)
        except images.NoPicture as error:
            read = _Read(file._replace(left_out=error.reason))
        except images.Unreadable as error:
            read = _Read(file._replace(error=error.reason))
        return _Read(file, kept_out=True) if read.kept_out or self._is_barred(read) else read

    def _is_barred(self, read: _Read) -> bool:
        excluded = self._exclusions
        file = read.file
        config = self._site.config
        if file.own is None:
            return excluded.has("path", file.path)
        if read.decoded is None:
            return excluded.bars_case_of(Scanned(file.path, file.own, Acquisition()), config)
        image, about = read.decoded
        if excluded.bars(image):
            return True
        if file.content in self._image_in or file.own in self._gone:
            return False
        # A picture that is new at a forgotten path may be the old one, encoded again. A slice is
        # known by its series, which saves a slow hash for each of thousands.
        scanned = Scanned(file.path, image.id, about)
        in_series = about.is_slice and may_join(scanned, config)
        at_path = not in_series and excluded.has("path", file.path)
        return at_path or excluded.bars_case_of(scanned, config)

    def _examine(self, file: File) -> _Read:
        path = self._site.images / file.path
        if "\\udc" in file.path:
            raise images.Unreadable(path, "its name is not valid UTF-8. Rename it")
        content = images.read_content(path)
        digest = images.content_id(content)
        if self._exclusions.has("image", digest):
            return _Read(file, kept_out=True)
        image = self._image_in.get(digest, digest)
        file = file._replace(own=image, content=digest)
        if digest in self._image_in and image not in self._outdated:
            return _Read(file)
        found = images.examine(path, content)
        decoded = Known.of(image, file.path, found)
        decoded.decoder = images.DECODER
        about = found.acquisition
        is_lone = not may_join(Scanned(file.path, image, about), self._site.config)
        return _Read(file, (decoded, about), found.thumbnail if is_lone else None)

    def _store(self, chunk: Sequence[_Read]) -> None:
        site = self._site
        decoded = [each.decoded for each in chunk if each.decoded]
        with site.reading() as db:
            before = {each.file.path: files.at(db, each.file.path) for each in chunk}
            differing = [e.id for e, _ in decoded if (stored.with_id(db, e.id) or e).look != e.look]
        for image, _ in decoded:
            old = before[image.last_path]
            image.replaces = (old and old.own) or self._last_at.get(image.last_path)
        # Before the records, so that a kill leaves nothing stale that they call current.
        cache.renew(site, differing)
        cache.keep(site, ((e.file.own, e.thumbnail) for e in chunk if e.file.own and e.thumbnail))
        rows = [_in_its_case(each.file, before[each.file.path]) for each in chunk]
        if decoded or any(row != before[row.path] for row in rows):
            with site.writing() as db:
                stored.put_decoded(db, decoded)
                files.put(db, rows)
                cases.set_grouped_by(db, None)


def _stamp(path: Path) -> str | None:
    try:
        stat = path.stat()
    except FileNotFoundError:
        return None
    # Copying and renaming can keep a file's size and mtime, but not its ctime.
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _in_its_case(file: File, before: File | None) -> File:
    """A file that holds the same image as before stays in its case. Others wait for grouping."""
    if before is not None and file.own is not None and file.own == before.own:
        return file._replace(image=before.image, left_out=before.left_out)
    return file


def apply_paths(
    db: sqlite3.Connection, config: SiteConfig, known: Sequence[Known] | None = None
) -> None:
    """Take each case's place, group and folder label from where its files lie now."""
    places = {e.id: (e.last_path, e.path_group) for e in known or stored.known(db)}
    from_folders = labels.from_folders(db)
    for image, paths in files.paths_by_image(db).items():
        # An image that moves to a path with no group is still the same patient's.
        group = next(filter(None, map(config.group_of, paths)), config.groups and places[image][1])
        if places[image] != (paths[0], group):
            stored.set_place(db, image, paths[0], group)
        label = config.label_of_folders(paths)
        if label and label != config.label_named(from_folders.get(image, "")):
            given = answers.Answer(image, label, answers.FOLDER, "folder", initial=True)
            answers.record(db, given)
