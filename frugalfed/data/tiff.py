"""TIFF in any layout, depth and byte order: the one full-size picture in a file."""

import io
import logging
from collections.abc import Iterator

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from frugalfed.data.picture import (
    Deep,
    Picture,
    Unsupported,
    Values,
    between,
    check_size,
    deep_colour,
    deep_grey,
)

MOST_PAGES = 64  # no pyramid has so many levels, so a longer stack is refused unread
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


def read_tiff(content: bytes, max_pixels: int) -> Picture:
    with TiffFile(io.BytesIO(content)) as file:
        page = _main_page(file, max_pixels)
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        # Some programs overstate the length of uncompressed data, which is checked when read.
        if page.compression != COMPRESSION.NONE and max(ends) > len(content):
            raise ValueError("it is cut short")
        if _is_for_pillow(page):
            image = Image.open(io.BytesIO(content), formats=["TIFF"])
            image.seek(page.index)
            image.load()  # which also turns it upright
            return Picture(image, profile=page.iccprofile)
        if page.compression not in TIFF.DECOMPRESSORS:
            raise Unsupported("there is no decoder for its compression. Save it with LZW, or none")
        return Picture(_stored(page), int(page.tags.valueof("Orientation", 1)), page.iccprofile)


def _pages(file: TiffFile) -> Iterator[TiffPage]:
    for each in file.pages:
        page = each.aspage()
        yield page
        yield from (below.aspage() for below in page.pages or ())


def _main_page(file: TiffFile, max_pixels: int) -> TiffPage:
    if len(file.pages) > MOST_PAGES:
        check_size(0, 0, len(file.pages), max_pixels)
    pages = [page for page in _pages(file) if not page.is_mask]
    if not pages:
        raise ValueError("it has no page")
    whole = [page for page in pages if not page.is_reduced] or pages
    main = max(whole, key=lambda page: page.imagewidth * page.imagelength)
    frames = sum(page.imagedepth for page in whole if not _is_smaller_copy(page, main))
    # ImageJ can store a whole stack behind one page.
    frames = max(frames, (file.imagej_metadata or {}).get("images", 1))
    check_size(main.imagewidth, main.imagelength, frames, max_pixels)
    return main


def _is_smaller_copy(page: TiffPage, main: TiffPage) -> bool:
    """A thumbnail or a pyramid's level that is not marked as one: the same shape, smaller."""
    scale = max(page.imagewidth, page.imagelength) / max(main.imagewidth, main.imagelength)
    gaps = page.imagewidth - scale * main.imagewidth, page.imagelength - scale * main.imagelength
    return bool(scale < 0.6 and max(map(abs, gaps)) < 2)


def _is_for_pillow(page: TiffPage) -> bool:
    """The colour spaces that tifffile leaves unconverted, and JPEG in its first, withdrawn form."""
    if page.is_subifd:
        return False
    if page.photometric == PHOTOMETRIC.YCBCR:
        return bool(page.compression != COMPRESSION.JPEG or page.planarconfig != 1)
    return bool(page.photometric == PHOTOMETRIC.CIELAB or page.compression == COMPRESSION.OJPEG)


def _stored(page: TiffPage) -> Image.Image | Deep:
    kind, bits, channels = _kind(page), page.bitspersample, _CHANNELS[_kind(page)]
    has_alpha = bool(page.extrasamples) and page.extrasamples[0] in _ALPHA
    if kind == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        has_alpha = True  # some programs leave the tag out
    if channels == 1 and page.samplesperpixel > 1 + has_alpha:
        raise Unsupported(f"it has {page.samplesperpixel} grey channels. Save it as grey or RGB")
    # [separate samples, depth, height, width, interleaved samples] to [height, width, samples]
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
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
            return deep_colour(values, white, opacity)
        return deep_grey(values, kind == PHOTOMETRIC.MINISWHITE, opacity)
    if kind == PHOTOMETRIC.MINISWHITE:
        values = white - values
    if white == 255 and opacity is None:
        return Image.fromarray(values)
    return Deep(values, between(0, white), opacity=opacity).image()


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
