"""Brings a site's records up to date with its image folder. Only changed files are read."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from PIL import Image

from frugalfed.client.site import cache
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import answers, files, labels
from frugalfed.client.store import images as stored_images
from frugalfed.core.errors import InputError
from frugalfed.core.parallel import in_chunks
from frugalfed.data import images
from frugalfed.data.image_files import image_files


@dataclass(frozen=True)
class _Read:
    path: str
    image: str | None = None
    error: str | None = None
    thumbnail: Image.Image | None = None  # only of an image that is new to the site


def scan(site: SiteFolder) -> None:
    with FileLock(site.path / ".scan.lock"):
        stamps = _stamps(site.images)
        with site.reading() as db:
            # A file that failed is tried again, since a decoder may have been installed since.
            before = {p: "" if f.error else f.stamp for p, f in files.by_path(db).items()}
            had = files.present(db)
        if not stamps:
            raise InputError(
                f"{site.images} has no images. If it is on another disk, mount that; "
                f"if it has moved, correct `images` in {site.path / 'site.yaml'}."
            )
        changed = [path for path, stamp in stamps.items() if before.get(path) != stamp]
        for chunk in in_chunks(lambda path: _read(site, path, had), changed, "Reading images"):
            _store(site, chunk, stamps)
        with site.writing() as db:
            files.remove(db, before.keys() - stamps)
            _apply_paths(db, site.config)
            gone = had - files.present(db)
        cache.forget(site, gone)


def _stamps(folder: Path) -> dict[str, str]:
    stamps, skip = {}, len(folder.parts)
    for path in image_files(folder) if folder.is_dir() else ():
        try:
            stat = path.stat()
        except FileNotFoundError:
            continue
        name = "/".join(path.parts[skip:]).encode(errors="backslashreplace").decode()
        # Copying and renaming can keep a file's size and mtime, but not its ctime.
        stamps[name] = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    return stamps


def _read(site: SiteFolder, path: str, known: set[str]) -> _Read:
    if "\\udc" in path:
        return _Read(path, error="its name is not valid UTF-8. Rename it")
    try:
        content = images.read_content(site.images / path)
        if (image := images.content_id(content)) in known:
            return _Read(path, image)
        return _Read(path, image, thumbnail=images.decode(site.images / path, content, small=True))
    except images.Unreadable as error:
        return _Read(path, error=error.reason)


def _store(site: SiteFolder, chunk: list[_Read], stamps: dict[str, str]) -> None:
    new = [
        (each.image, each.path, each.thumbnail) for each in chunk if each.image and each.thumbnail
    ]
    cache.keep(site, ((image, thumbnail) for image, _, thumbnail in new))
    with site.writing() as db:
        stored_images.add(
            db, ((image, path, images.content_id(small.tobytes())) for image, path, small in new)
        )
        files.put(db, (files.File(e.path, stamps[e.path], e.image, e.error) for e in chunk))


def _apply_paths(db: sqlite3.Connection, config: SiteConfig) -> None:
    """Take each image's place, group and folder label from where it lies now."""
    stored = {each.id: (each.last_path, each.path_group) for each in stored_images.known(db)}
    from_folders = labels.from_folders(db)
    for image, paths in files.paths_by_image(db).items():
        # An image that moves to a path with no group is still the same patient's.
        group = next(filter(None, map(config.group_of, paths)), config.groups and stored[image][1])
        if stored[image] != (paths[0], group):
            stored_images.set_place(db, image, paths[0], group)
        classes = {name for path in paths for name in config.classes_in(path)}
        if len(classes) == 1 and config.class_named(from_folders.get(image, "")) not in classes:
            answers.record(db, answers.Answer(image, classes.pop(), answers.FOLDER, "folder"))
