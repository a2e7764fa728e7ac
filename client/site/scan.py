"""Brings a site's records up to date with its image folder. Only changed files are read."""

import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from frugalfed.client.site import cache, identity, missing
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.exclusions import Exclusions
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.purge import purge
from frugalfed.client.store import answers, files, labels
from frugalfed.client.store import images as stored
from frugalfed.client.store.files import File
from frugalfed.client.store.images import Known
from frugalfed.core.errors import InputError
from frugalfed.core.files import remove_partials
from frugalfed.core.parallel import in_chunks
from frugalfed.data import image_files, images


@dataclass(frozen=True)
class Unused:
    """Files below the image folder that the site keeps no record of."""

    passed_over: list[image_files.PassedOver]
    kept_out: list[str]  # since they were forgotten


@dataclass(frozen=True)
class _Read:
    file: File
    decoded: tuple[Known, Image.Image] | None = None  # unless the cache has its thumbnail
    kept_out: bool = False


def scan(site: SiteFolder) -> Unused:
    with site.lock():
        remove_partials([site.path, site.cache, site.models, *site.path.glob("state/**/")])
        exclusions = Exclusions.read(site)
        purge(site, exclusions)
        stamps, passed_over = _look(site)
        kept_out = _Reader(site, exclusions).read_changes(stamps)
        masks = {name_of(e.path, site) for e in passed_over if e.reason == image_files.MASK}
        with site.writing() as db:
            known = identity.follow(site, db)
            paths = files.paths_by_image(db)
            explained = {*masks, *kept_out, *(path for each in paths.values() for path in each)}
            gone = missing.take_stock(db, known, explained)
            _apply_paths(db, site.config, known, paths)
        cache.forget(site, gone)
    return Unused(passed_over, kept_out)


def name_of(path: Path, site: SiteFolder) -> str:
    """The path below the image folder, as it is stored."""
    name = "/".join(path.parts[len(site.images.parts) :])
    return name.encode(errors="backslashreplace").decode()


def _look(site: SiteFolder) -> tuple[dict[str, str], list[image_files.PassedOver]]:
    """A stamp for each image file, and the other files."""
    stamps = {}
    found = image_files.listing(site.images) if site.images.is_dir() else None
    for path in found.images if found else ():
        try:
            stat = path.stat()
        except FileNotFoundError:
            continue
        # Copying and renaming can keep a file's size and mtime, but not its ctime.
        stamps[name_of(path, site)] = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    if not (found and stamps):
        raise InputError(
            f"{site.images} has no images. If it is on another disk, mount that; "
            f"if it has moved, correct `images` in {site.path / 'site.yaml'}."
        )
    return stamps, found.passed_over


class _Reader:
    def __init__(self, site: SiteFolder, exclusions: Exclusions) -> None:
        self._site, self._exclusions = site, exclusions
        with site.reading() as db:
            self._files = files.by_path(db)
            self._known = {each.id: each for each in stored.known(db)}
        exclusions.allow(self._known.values())
        self._image_in = {f.content: f.image for f in self._files.values() if f.image}
        self._last_at = {e.last_path: e.id for e in self._known.values() if not e.present}
        self._outdated: set[str] = set()

    def read_changes(self, stamps: Mapping[str, str]) -> list[str]:
        """Record the files as they are now, and return those that are kept out."""
        self._find_outdated(stamps)
        changed = [
            File(path, stamp)
            for path, stamp in stamps.items()
            # A file that failed is tried again, since a decoder may have been installed since.
            if (file := self._files.get(path)) is None
            or file.error
            or file.stamp != stamp
            or file.image in self._outdated
        ]
        kept_out = []
        for chunk in in_chunks(self._read, changed, "Reading images"):
            kept_out += [each.file.path for each in chunk if each.kept_out]
            self._store([each for each in chunk if not each.kept_out])
        with self._site.writing() as db:
            files.remove(db, [*(self._files.keys() - stamps), *kept_out])
        return kept_out

    def _find_outdated(self, stamps: Mapping[str, str]) -> None:
        """The images that an earlier release may have decoded wrongly, or without their patient."""
        old = {e.id for e in self._known.values() if e.present and e.decoder < images.DECODER}
        unchanged = [
            file
            for path, file in self._files.items()
            if file.image in old and file.stamp == stamps.get(path)
        ]

        def if_still_right(file: File) -> str | None:
            return (
                None
                if images.decoded_otherwise_before(self._site.images / file.path)
                else file.image
            )

        chunks = in_chunks(if_still_right, unchanged, "Checking images")
        if right := {image for chunk in chunks for image in chunk if image}:
            with self._site.writing() as db:
                stored.set_decoder(db, right, images.DECODER)
        self._outdated = old - right

    def _read(self, file: File) -> _Read:
        excluded = self._exclusions
        if excluded.bars_path(file.path, self._site.config):
            return _Read(file, kept_out=True)
        try:
            read = self._examine(file)
        except images.Unreadable as error:
            read = _Read(file._replace(error=error.reason))
        # A picture that is new at a forgotten path may be the old one, encoded again.
        at_path = read.file.image not in self._known and excluded.has("path", file.path)
        if at_path or (read.decoded and excluded.bars(read.decoded[0])):
            return _Read(file, kept_out=True)
        return read

    def _examine(self, file: File) -> _Read:
        path = self._site.images / file.path
        if "\\udc" in file.path:
            raise images.Unreadable(path, "its name is not valid UTF-8. Rename it")
        content = images.read_content(path)
        digest = images.content_id(content)
        if self._exclusions.has("image", digest):
            return _Read(file, kept_out=True)
        image = self._image_in.get(digest, digest)
        file = file._replace(image=image, content=digest)
        if digest in self._image_in and image not in self._outdated:
            return _Read(file)
        found = images.examine(path, content)
        before = self._files.get(file.path)
        decoded = Known.of(image, file.path, found)
        decoded.decoder = images.DECODER
        decoded.replaces = (before and before.image) or self._last_at.get(file.path)
        return _Read(file, (decoded, found.thumbnail))

    def _store(self, chunk: Sequence[_Read]) -> None:
        decoded = [each.decoded for each in chunk if each.decoded]
        # Before the records, so that a kill leaves nothing stale that they call current.
        differing = [e.id for e, _ in decoded if self._known.get(e.id, e).look != e.look]
        cache.renew(self._site, differing)
        cache.keep(self._site, ((image.id, thumbnail) for image, thumbnail in decoded))
        with self._site.writing() as db:
            stored.put_decoded(db, (image for image, _ in decoded))
            files.put(db, (each.file for each in chunk))


def _apply_paths(
    db: sqlite3.Connection,
    config: SiteConfig,
    known: Sequence[Known],
    paths_of: Mapping[str, list[str]],
) -> None:
    """Take each image's place, group and folder label from where it lies now."""
    places = {each.id: (each.last_path, each.path_group) for each in known}
    from_folders = labels.from_folders(db)
    for image, paths in paths_of.items():
        # An image that moves to a path with no group is still the same patient's.
        group = next(filter(None, map(config.group_of, paths)), config.groups and places[image][1])
        if places[image] != (paths[0], group):
            stored.set_place(db, image, paths[0], group)
        classes = {name for path in paths for name in config.classes_in(path)}
        if len(classes) == 1 and config.class_named(from_folders.get(image, "")) not in classes:
            given = answers.Answer(image, classes.pop(), answers.FOLDER, "folder", initial=True)
            answers.record(db, given)
