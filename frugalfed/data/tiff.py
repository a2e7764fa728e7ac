"""TIFF in any layout, depth and byte order: the full-size pictures in a file."""

import io
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from frugalfed.data.acquisition import Acquisition
from frugalfed.data.picture import (
    Between,
    Deep,
    Frames,
    Picture,
    Reading,
    Unsupported,
    deep_colour,
    deep_grey,
)
from frugalfed.data.stretch import Values

MOST_LEVELS = 64  # no pyramid has more, so each page of a longer file is a frame
COMPARED_SIDE = 16
_CHANNELS = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,  # the JPEG decoder turns it into RGB
    PHOTOMETRIC.SEPARATED: 4,
}
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its remarks name no file


@contextmanager
def open_tiff(content: bytes, reading: Reading) -> Iterator[Frames]:
    with TiffFile(io.BytesIO(content)) as file:
        yield _Tiff(file, content, reading).frames()


class _Tiff:
    def __init__(self, file: TiffFile, content: bytes, reading: Reading) -> None:
        self._file, self._content, self._reading = file, content, reading
        self._last: tuple[TiffPage, Values] | None = None

    def frames(self) -> Frames:
        file = self._file
        if len(file.pages) > MOST_LEVELS:
            first = file.pages.first
            self._reading.check_size(first.imagewidth, first.imagelength, len(file.pages))
            return self._stack(len(file.pages), lambda at: self._picture(file.pages[at].aspage()))
        pages = self._full_size_pages()
        depths = [self._depth(page) for page in pages]
        starts = np.cumsum([0, *depths])

        def picture(at: int) -> Picture:
            index = int(np.searchsorted(starts, at, side="right")) - 1
            return self._picture(pages[index], at - int(starts[index]))

        return self._stack(sum(depths), picture)

    def _stack(self, count: int, picture: Callable[[int], Picture]) -> Frames:
        """ImageJ interleaves the channels, which are each made a volume."""
        metadata = self._file.imagej_metadata or {}
        channels = metadata.get("channels", 1)
        slices = metadata.get("slices", 1)
        times = metadata.get("frames", 1)
        if channels * slices * times != count or channels == count:
            return Frames(count, picture)
        order = np.arange(count).reshape(-1, channels).T.ravel().tolist()
        volumes = channels * times if slices > 1 else channels
        return Frames(count, lambda at: picture(order[at]), lambda: Acquisition(count, volumes))

    def _full_size_pages(self) -> list[TiffPage]:
        pages = [page for page in _pages(self._file) if not page.is_mask]
        if not pages:
            raise ValueError("it has no page")
        whole = [page for page in pages if not page.is_reduced]
        main = max(whole or pages, key=lambda page: page.imagewidth * page.imagelength)
        self._reading.check_size(main.imagewidth, main.imagelength)
        smaller = [page for page in whole or pages if _has_shape_of_copy(page, main)]
        if whole and smaller:  # not marked as copies, so only their pictures can tell
            original = self._picture(main).shown(16 * COMPARED_SIDE)
            smaller = [page for page in smaller if _alike(self._picture(page).shown(), original)]
        return [page for page in whole or pages if not any(page is each for each in smaller)]

    def _depth(self, page: TiffPage) -> int:
        """ImageJ can store a whole stack behind one page."""
        stacked = (self._file.imagej_metadata or {}).get("images", 1)
        return int(max(page.imagedepth, stacked if len(self._file.pages) == 1 else 1))

    def _picture(self, page: TiffPage, layer: int = 0) -> Picture:
        self._reading.check_size(page.imagewidth, page.imagelength, self._depth(page))
        self._reading.check_unpacked(page.nbytes)
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        # Some programs overstate the length of uncompressed data, which is checked when read.
        if page.compression != COMPRESSION.NONE and max(ends) > len(self._content):
            raise ValueError("it is cut short")
        orientation = int(page.tags.valueof("Orientation", 1))
        across, down = (_resolution(page, key) for key in ("XResolution", "YResolution"))
        if _is_for_pillow(page):
            image = Image.open(io.BytesIO(self._content), formats=["TIFF"])
            image.seek(page.index)
            image.load()  # which also turns it upright
            sides = (across, down) if orientation > 4 else (down, across)
            return Picture(image, profile=page.iccprofile, aspect=self._reading.aspect(*sides))
        if page.compression not in TIFF.DECOMPRESSORS:
            raise Unsupported("there is no decoder for its compression. Save it with LZW, or none")
        stored = _stored(page, self._samples(page)[layer], self._reading)
        return Picture(stored, orientation, page.iccprofile, self._reading.aspect(down, across))

    def _samples(self, page: TiffPage) -> Values:
        """[depth, height, width, samples]."""
        if self._last is None or self._last[0] is not page:
            _kind(page)  # refuses what is no picture, before it is decoded
            if self._depth(page) > page.imagedepth:
                samples = self._file.asarray()
            else:  # [separate samples, depth, height, width, interleaved samples]
                samples = np.moveaxis(page.asarray(squeeze=False, maxworkers=1), 0, -1)
            shape = self._depth(page), page.imagelength, page.imagewidth, -1
            self._last = page, samples.reshape(shape)
        return self._last[1]


def _pages(file: TiffFile) -> Iterator[TiffPage]:
    for each in file.pages:
        page = each.aspage()
        yield page
        yield from (below.aspage() for below in page.pages or ())


def _has_shape_of_copy(page: TiffPage, main: TiffPage) -> bool:
    """As a thumbnail or a pyramid's level has: the same shape, smaller."""
    scale = max(page.imagewidth, page.imagelength) / max(main.imagewidth, main.imagelength)
    gaps = page.imagewidth - scale * main.imagewidth, page.imagelength - scale * main.imagelength
    return bool(scale < 0.6 and max(map(abs, gaps)) < 2)


def _alike(small: Image.Image, large: Image.Image) -> bool:
    """Whether they are one picture, though a thumbnail may have another contrast."""
    sides = min(small.width, COMPARED_SIDE), min(small.height, COMPARED_SIDE)
    first, second = (
        np.asarray(each.resize(sides, Image.Resampling.BOX).convert("RGB"), float).reshape(-1, 3)
        for each in (small, large)
    )
    if np.abs(first - second).mean() < 8:
        return True
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    return bool((first * second).sum() > 0.95 * np.linalg.norm(first) * np.linalg.norm(second))


def _resolution(page: TiffPage, key: str) -> float:
    """Pixels per unit of length, or 0."""
    value = page.tags.valueof(key, 0)
    if isinstance(value, tuple) and len(value) == 2:
        return float(value[0] / value[1]) if value[1] else 0
    return float(value) if isinstance(value, int | float) else 0


def _is_for_pillow(page: TiffPage) -> bool:
    """The colour spaces that tifffile leaves unconverted, and JPEG in its first, withdrawn form."""
    if page.is_subifd:
        return False
    if page.photometric == PHOTOMETRIC.YCBCR:
        return bool(page.compression != COMPRESSION.JPEG or page.planarconfig != 1)
    return bool(page.photometric == PHOTOMETRIC.CIELAB or page.compression == COMPRESSION.OJPEG)


def _stored(page: TiffPage, samples: Values, reading: Reading) -> Image.Image | Deep:
    kind, bits, channels = _kind(page), page.bitspersample, _CHANNELS[_kind(page)]
    has_alpha = bool(page.extrasamples) and page.extrasamples[0] in _ALPHA
    if kind == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        has_alpha = True  # some programs leave the tag out
    if channels == 1 and page.samplesperpixel > 1 + has_alpha:
        raise Unsupported(f"it has {page.samplesperpixel} grey channels. Save it as grey or RGB")
    samples = samples.astype(np.uint8) if samples.dtype == bool else samples
    values = samples[..., 0] if channels == 1 else samples[..., :channels]
    white = 1 if samples.dtype.kind == "f" else 2**bits - 1
    # Associated alpha has laid the colours on black already.
    straight = has_alpha and EXTRASAMPLE.ASSOCALPHA not in page.extrasamples[:1]
    opacity = samples[..., channels] / np.float32(white) if straight else None

    if kind == PHOTOMETRIC.SEPARATED:
        inks = (values * np.float32(255 / white)).round().astype(np.uint8)
        return Image.frombytes("CMYK", (page.imagewidth, page.imagelength), inks.tobytes())
    if kind == PHOTOMETRIC.PALETTE:
        values, white = _palette(page)[values], 255
    if values.dtype != np.uint8:
        if values.ndim == 3:
            return deep_colour(values, white, reading, opacity)
        return deep_grey(values, reading, opacity, white_is_zero=kind == PHOTOMETRIC.MINISWHITE)
    if kind == PHOTOMETRIC.MINISWHITE:
        values = white - values
    if white == 255 and opacity is None:
        return Image.fromarray(values)
    return Deep(values, Between(0, white), opacity=opacity).image()


def _kind(page: TiffPage) -> PHOTOMETRIC:
    if "PhotometricInterpretation" not in page.tags:
        return PHOTOMETRIC.RGB if page.samplesperpixel >= 3 else PHOTOMETRIC.MINISBLACK
    raw = page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG
    if raw or page.photometric not in _CHANNELS or page.sampleformat > 3:
        raise Unsupported("it holds raw or complex values, and no picture. Export it as RGB")
    return PHOTOMETRIC(page.photometric)


def _palette(page: TiffPage) -> Values:
    """[entries, 3]. Entries should have 16 bits, but some programs write 8."""
    colours = np.asarray(page.colormap).T
    return np.asarray(colours >> 8 if colours.max() > 255 else colours, np.uint8)
