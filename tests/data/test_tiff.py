from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from frugalfed.data.images import Unreadable, decode

RAMP = np.tile(np.linspace(0, 1, 64), (32, 1))
COLOUR = np.dstack([RAMP, 1 - RAMP, RAMP * 0 + 0.3])
RGB = (COLOUR * 255).round().astype(np.uint8)
FILE = Path("x.tif")


def error(expected):
    found = np.asarray(decode(FILE))
    assert found.shape == expected.shape
    return np.abs(found - expected * 255.0).max()


def scaled(picture, kind, white):
    return (picture * white if kind[0] == "f" else (picture * white).round()).astype(kind)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize(
    ("kind", "white"),
    [("u1", 255), ("u2", 4095), ("i2", 900), ("u4", 2**32 - 1), ("f2", 1), ("f4", 7), ("f8", 1e-9)],
)
def test_grey_of_any_depth_and_byte_order(kind, white, order, negative):
    photometric = "miniswhite" if negative else "minisblack"
    tifffile.imwrite(FILE, scaled(RAMP, kind, white), byteorder=order, photometric=photometric)
    assert error(1 - RAMP if negative else RAMP) < 1


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">", "compression": "lzw"}, {"tile": (16, 16), "bigtiff": True}]
)
@pytest.mark.parametrize(("kind", "white"), [("u1", 255), ("u2", 4095), ("u2", 65535), ("f4", 1)])
def test_colour_of_any_depth_and_layout(kind, white, options, planar):
    values = scaled(COLOUR, kind, white)
    layout = {"planarconfig": "separate"} if planar else {}
    values = np.moveaxis(values, 2, 0) if planar else values
    tifffile.imwrite(FILE, values, photometric="rgb", **layout, **options)
    assert error(COLOUR) < 1


def test_colour_that_uses_its_16_bits_is_not_stretched():
    pale = 0.5 + COLOUR / 4
    tifffile.imwrite(FILE, scaled(pale, "u2", 65535), photometric="rgb")
    assert error(pale) < 1


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *(("1", each) for each in ("raw", "group4", "packbits")),
        *(
            ("P", "tiff_lzw"),
            ("LA", "raw"),
            ("RGBA", "tiff_adobe_deflate"),
            ("CMYK", "raw"),
            ("CMYK", "jpeg"),
        ),
        *(("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", "tiff_lzw"), ("L", "jpeg"), ("LAB", "raw")),
    ],
)
def test_what_pillow_writes(mode, compression):
    picture = Image.fromarray(RGB).convert(mode)
    picture.save(FILE, compression=compression)
    found, expected = (np.asarray(each.convert("RGB"), int) for each in (decode(FILE), picture))
    assert np.abs(found - expected).mean() < 3


@pytest.mark.parametrize(("kind", "white"), [("u1", 255), ("u2", 65535)])
@pytest.mark.parametrize("alpha", ["unassalpha", "assocalpha", "unspecified"])
def test_transparency_is_laid_on_black_once(alpha, kind, white):
    colours = COLOUR / 2 if alpha == "assocalpha" else COLOUR
    values = scaled(np.dstack([colours, RAMP * 0 + 0.5]), kind, white)
    tifffile.imwrite(FILE, values, photometric="rgb", extrasamples=[alpha])
    assert error(COLOUR if alpha == "unspecified" else COLOUR / 2) < 1.5


def test_a_deep_picture_is_turned_upright():
    tifffile.imwrite(FILE, scaled(RAMP, "u2", 4095), extratags=[(274, "H", 1, 6)])
    assert error(np.rot90(RAMP, -1)) < 1


@pytest.mark.parametrize(
    "pages",
    [
        [(1, {}), (4, {"subfiletype": 1})],
        [(4, {"subfiletype": 1}), (1, {})],
        [(4, {"subfiletype": 1, "subifds": 1}), (1, {})],
        [(1, {"subifds": 2}), (2, {"subfiletype": 1}), (4, {"subfiletype": 1})],
        [(1, {}), (2, {}), (5, {})],
    ],
)
def test_the_full_size_page_is_read_among_thumbnails_and_levels(pages):
    with tifffile.TiffWriter(FILE) as file:
        for step, options in pages:
            file.write(RGB[::step, ::step], photometric="rgb", metadata=None, **options)
    assert error(COLOUR) < 1


@pytest.mark.parametrize(
    ("values", "options", "reason"),
    [
        (np.zeros((70, 4, 5), "u1"), {}, "it has 70 frames"),
        (np.zeros((5, 8, 8), "u1"), {"imagej": True, "truncate": True}, "it has 5 frames"),
        (np.zeros((5, 16, 16), "u1"), {"volumetric": True, "tile": (16, 16)}, "it has 5 frames"),
        (RGB, {"photometric": "minisblack", "planarconfig": "contig"}, "it has 3 grey channels"),
        (RGB[..., 0], {"photometric": "cfa"}, "raw or complex values"),
    ],
)
def test_what_is_no_single_picture_is_refused(values, options, reason):
    tifffile.imwrite(FILE, values, **options)
    with pytest.raises(Unreadable, match=reason):
        decode(FILE)


def test_a_second_picture_of_another_shape_is_no_thumbnail():
    tifffile.imwrite(FILE, RGB)
    tifffile.imwrite(FILE, RGB[:16, :16], append=True)
    with pytest.raises(Unreadable, match="it has 2 frames"):
        decode(FILE)


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
def test_a_file_that_is_cut_short_is_damaged(compression):
    tifffile.imwrite(FILE, RGB, compression=compression)
    FILE.write_bytes(FILE.read_bytes()[:-100])
    with pytest.raises(Unreadable, match="it is damaged"):
        decode(FILE)
