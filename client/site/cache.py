"""The disposable `cache/`: each image decoded once, and arrays at the sizes that runs use."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np
from PIL import Image

from frugalfed.client.site import case_files
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import files
from frugalfed.client.store.database import BUSY_SECONDS
from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import Refusal
from frugalfed.core.files import replacing
from frugalfed.core.parallel import in_chunks
from frugalfed.data import feature_cache, images
from frugalfed.data.cache_table import cache_table
from frugalfed.data.volumes import Volume

ARRAYS_KEPT = 2
GONE = "An image of this cycle has gone. Restore it, or start a new run."


def _thumbnails(site: SiteFolder) -> AbstractContextManager[sqlite3.Connection]:
    columns = "id TEXT PRIMARY KEY, mode TEXT, width INTEGER, height INTEGER, pixels BLOB"
    table = f"thumbnails ({columns})"
    return cache_table(site.cache / "thumbnails.sqlite", table, BUSY_SECONDS, disposable=site.cache)


def keep(site: SiteFolder, thumbnails: Iterable[tuple[str, Image.Image]]) -> None:
    rows = ((key, each.mode, *each.size, each.tobytes()) for key, each in thumbnails)
    with _thumbnails(site) as db:
        db.executemany("INSERT OR IGNORE INTO thumbnails VALUES (?, ?, ?, ?, ?)", rows)


def forget(site: SiteFolder, ids: Collection[str]) -> None:
    feature_cache.forget(site.cache, ids)
    with _thumbnails(site) as db:
        db.executemany("DELETE FROM thumbnails WHERE id = ?", ([key] for key in ids))


def renew(site: SiteFolder, ids: Collection[str]) -> None:
    """These images now decode otherwise, so drop all that was made from them."""
    if ids:
        _drop_arrays(site)
        forget(site, ids)


def erase(site: SiteFolder, is_forgotten: Callable[[str], bool]) -> None:
    """Leave no byte of those images, not even in a database's free pages."""
    _drop_arrays(site)
    with _thumbnails(site) as db:
        db.create_function("forgotten", 1, is_forgotten)
        db.execute("DELETE FROM thumbnails WHERE forgotten(id)")
        db.commit()
        db.execute("VACUUM")
    feature_cache.erase(site.cache, is_forgotten)


def _drop_arrays(site: SiteFolder) -> None:
    for path in site.cache.glob("*.npy"):
        path.unlink(missing_ok=True)


def size_in_bytes(site: SiteFolder) -> int:
    return sum(path.stat().st_size for path in site.cache.glob("*"))


def original(
    site: SiteFolder, image: str, small: bool = False, decoder: int = images.DECODER
) -> Image.Image | None:
    """Decode an image from a file that still holds it, if any. Of a case, a telling frame."""
    if found := source(site, image):
        return images.decode(*found, small, decoder)
    if (case := case_files.files_of(site, image)) is None:
        return None
    part = case.parts[0]
    with suppress(images.Unreadable), Volume(site.images, part, case_files.reader(site)) as volume:
        picture = volume.picture(part.middle)
        if small:
            picture.thumbnail((images.THUMBNAIL_SIDE, images.THUMBNAIL_SIDE))
        return picture
    return None


def source(site: SiteFolder, image: str) -> tuple[Path, bytes] | None:
    """A file that still holds a lone image, with its content."""
    with site.reading() as db:
        holding = [file for file in files.holding(db, image) if image in (file.own, file.content)]
    for file in holding:
        try:
            content = images.read_content(site.images / file.path)
        except images.Unreadable:
            continue
        if images.content_id(content) == file.content:
            return site.images / file.path, content
    return None


def thumbnail(site: SiteFolder, image: str) -> Image.Image | None:
    """A case's is made when it is first asked for."""
    with _thumbnails(site) as db:
        row = db.execute("SELECT * FROM thumbnails WHERE id = ?", [image]).fetchone()
    if row:
        return Image.frombytes(row[1], row[2:4], row[4])
    if (picture := original(site, image, small=True)) is not None:
        keep(site, [(image, picture)])
    return picture


def pixel_array(
    site: SiteFolder, ids: Sequence[str], size: int, channels: int, decoder: int = images.DECODER
) -> Pixels:
    """Lone images: [len(ids), channels, size, size], memory-mapped."""
    chunks = _fitted(site, ids, size, channels, decoder)
    return array_of(site, ids, size, channels, f"decoder{decoder}", chunks)


def array_of(
    site: SiteFolder,
    ids: Sequence[str],
    size: int,
    channels: int,
    how: str,
    chunks: Iterable[list[Pixels]],
) -> Pixels:
    """`chunks` are read only if the cache lacks that array. `how` is all else that decides it."""
    shape = (len(ids), channels, size, size)
    if not ids:
        return np.empty(shape, np.uint8)
    digest = images.content_id("".join([how, *ids]).encode())
    path = site.cache / f"{size}x{channels}-{digest}.npy"
    if not _is_whole(path, shape):
        with replacing(path) as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for chunk in chunks:
                file.write(np.stack(chunk).tobytes())
    path.touch()
    pixels: Pixels = np.load(path, mmap_mode="c")
    for old in sorted(site.cache.glob("*.npy"), key=_modified)[:-ARRAYS_KEPT]:
        old.unlink(missing_ok=True)
    return pixels


def fitted(site: SiteFolder, image: str, size: int, channels: int, decoder: int) -> Pixels:
    """One image as `pixel_array` has it."""
    small = size <= images.THUMBNAIL_SIDE
    if small and decoder == images.DECODER:
        picture = thumbnail(site, image)
    else:
        picture = original(site, image, small, decoder)
    if picture is None:
        raise Refusal(GONE)
    return images.fit(picture, size, channels)


def _is_whole(path: Path, shape: tuple[int, ...]) -> bool:
    try:
        return bool(np.load(path, mmap_mode="r").shape == shape)
    except (FileNotFoundError, EOFError, ValueError):
        return False


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns


def _fitted(
    site: SiteFolder, ids: Sequence[str], size: int, channels: int, decoder: int
) -> Iterator[list[Pixels]]:
    small = size <= images.THUMBNAIL_SIDE

    def decoded(image: str) -> tuple[str, Image.Image]:
        if (found := original(site, image, small, decoder)) is None:
            raise Refusal(GONE)
        return image, found

    if not small or decoder != images.DECODER:  # thumbnails are the newest decoder's
        yield from in_chunks(
            lambda key: images.fit(decoded(key)[1], size, channels), ids, "Decoding"
        )
        return
    with _thumbnails(site) as db:
        cached = {key for (key,) in db.execute("SELECT id FROM thumbnails")}
    for chunk in in_chunks(decoded, [key for key in ids if key not in cached], "Decoding"):
        keep(site, chunk)
    with _thumbnails(site) as db:
        for key in ids:
            row = db.execute("SELECT * FROM thumbnails WHERE id = ?", [key]).fetchone()
            picture = Image.frombytes(row[1], row[2:4], row[4]) if row else decoded(key)[1]
            yield [images.fit(picture, size, channels)]
