import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from dicom_files import write
from picture_files import png, save, save_deep
from PIL import Image, ImageCms
from pydicom.uid import JPEGBaseline8Bit, RLELossless, SecondaryCaptureImageStorage, generate_uid

from frugalfed.data import images
from frugalfed.data.image_files import image_files
from frugalfed.data.images import Unreadable, decode, model_input

RAMP = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (32, 1))
COLOUR = np.dstack([RAMP, 252 - RAMP, np.full_like(RAMP, 90)])
TWELVE_BITS = np.arange(4096, dtype=np.uint16).reshape(64, 64)


def pixels(name):
    return np.asarray(decode(Path(name))).astype(int)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *((f"x.{suffix}", "RGB") for suffix in ("jpg", "png", "tif", "bmp", "webp", "heic")),
        *((f"x.{suffix}", "RGB") for suffix in ("avif", "gif", "jp2", "j2k", "ppm", "pcx", "tga")),
        *(("x.png", "P"), ("x.png", "RGBA"), ("x.jpg", "CMYK"), ("x.tif", "CMYK")),
    ],
)
def test_every_format_and_mode_shows_the_same_picture(name, mode):
    picture = Image.fromarray(COLOUR)
    save(picture.quantize() if mode == "P" else picture.convert(mode), name)
    assert np.abs(pixels(name) - COLOUR).mean() < 3


@pytest.mark.parametrize("name", ["x.jpg", "x.tif", "x.webp", "x.heic", "x.avif"])
def test_exif_rotation_is_applied_once(name):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    save(Image.fromarray(COLOUR), name, exif=exif.tobytes())
    assert np.abs(pixels(name) - np.rot90(COLOUR, -1)).mean() < 5


def test_colours_under_full_transparency_stay_hidden():
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save("x.png")
    assert not pixels("x.png").any()


@pytest.mark.parametrize(("name", "kind"), [("x.png", "<u2"), ("x.tif", ">u2"), ("x.tif", "f4")])
def test_a_12_bit_ramp_is_neither_white_nor_dark(name, kind):
    Image.fromarray(TWELVE_BITS.astype(kind)).save(name)
    assert np.abs(pixels(name) - TWELVE_BITS / 4095 * 255).max() <= 0.501


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("name", ["x.heic", "x.avif", "x.jp2", "x.pgm", "x.jpg", "x.jls"])
@pytest.mark.parametrize("colour", [False, True])
def test_10_and_12_bits_are_not_white(name, bits, colour):
    picture = (COLOUR if colour else RAMP) / 252
    save_deep((picture * (2**bits - 1)).round().astype(np.uint16), name, bits)
    assert np.abs(pixels(name) - picture * 255).mean() < 2


@pytest.mark.parametrize(
    ("bits", "row", "clear", "expected"),
    [
        (1, [0, 1], 1, [0, 0]),
        (2, [1, 2, 3], 2, [85, 0, 255]),
        (4, [0, 5, 15], 15, [0, 85, 0]),
        (8, [9, 85, 255], 255, [9, 85, 0]),
        (16, [100, 200, 400, 65535], 65535, [0, 85, 255, 0]),
    ],
)
def test_a_grey_pngs_transparent_value_is_black(bits, row, clear, expected):
    Path("x.png").write_bytes(png(row, bits, clear))
    assert np.asarray(decode(Path("x.png")).convert("L")).tolist() == [expected]
    assert images.decoded_otherwise_before(Path("x.png"))


def test_only_a_file_that_is_cut_short_is_called_not_whole():
    Path("x.gif").write_bytes(b"GIF89a\1")
    Path("x.nii").write_bytes(bytes(400))
    with pytest.raises(Unreadable, match="not a whole GIF file"):
        decode(Path("x.gif"))
    with pytest.raises(Unreadable, match=r"it is no JPEG, .* file\. Convert"):
        decode(Path("x.nii"))


def write_dicom(name, values, kind="MONOCHROME2", compress=False, **header):
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    data.set_pixel_data(values, kind, 8 if values.dtype == np.uint8 else 12)
    data.update(header)
    if compress:
        data.compress(RLELossless)
    data.save_as(name, enforce_file_format=True)


@pytest.mark.parametrize("window", [{}, {"WindowCenter": 2048, "WindowWidth": 2000}])
def test_monochrome1_and_monochrome2_give_one_picture(window):
    write_dicom("two.dcm", TWELVE_BITS, **window)
    write_dicom("one.dcm", 4095 - TWELVE_BITS, "MONOCHROME1", **window)
    assert np.abs(pixels("one.dcm") - pixels("two.dcm")).max() <= 1
    assert (pixels("one.dcm")[0, 0], pixels("one.dcm")[-1, -1]) == (0, 255)


def test_a_dicom_window_applies_after_the_rescale_and_is_not_stretched():
    stored = np.array(
        [[924, 1024], [1074, 1124]], np.uint16
    )  # -100, 0, 50 and 100 Hounsfield units
    header = {
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
        "WindowCenter": [0, 9],
        "WindowWidth": [400, 9],
    }
    write_dicom("ct.dcm", stored, **header)
    assert pixels("ct.dcm").ravel().tolist() == [64, 128, 160, 192]


def test_compressed_colour_dicom_with_no_extension_is_found():
    write_dicom("1.2.840.7", COLOUR, "RGB", compress=True)
    Path("notes.txt").write_text("no image")
    assert list(image_files(Path())) == [Path("1.2.840.7")]
    assert np.array_equal(pixels("1.2.840.7"), COLOUR)


@pytest.mark.parametrize("name", ["x.png", "x.dcm", "x.heic"])
@pytest.mark.parametrize("content", [b"", b"not an image" * 20])
def test_junk_is_named(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(Unreadable, match=name):
        decode(Path(name))


def test_the_limits(monkeypatch):
    Image.fromarray(RAMP).save("x.png")
    monkeypatch.setattr(images, "MAX_PIXELS", RAMP.size - 1)
    with pytest.raises(Unreadable, match="megapixels"):
        decode(Path("x.png"))
    with Path("x.png").open("wb") as file:
        file.truncate(images.MAX_BYTES + 1)
    with pytest.raises(Unreadable, match="over 4 GB"):
        decode(Path("x.png"))


def test_mixed_sizes_become_one():
    Image.fromarray(COLOUR).save("small.png")
    Image.fromarray(COLOUR).resize((3000, 1100)).save("large.jpg")
    small, large = (
        model_input(Path(name), 16, 3).astype(int) for name in ("small.png", "large.jpg")
    )
    assert small.shape == (3, 16, 16)
    assert np.abs(small - large).max() < 6


def test_a_link_back_up_the_tree_is_followed_once():
    Path("top/sub").mkdir(parents=True)
    Image.fromarray(RAMP).save("top/sub/x.png")
    Path("top/sub/up").symlink_to("..")
    assert list(image_files(Path("top"))) == [Path("top/sub/x.png")]


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("alpha", [False, True])
def test_a_deep_colour_png(white, alpha):
    values = np.dstack([COLOUR / 252 * white, *[np.full(RAMP.shape, 2**15)] * alpha])
    Path("x.png").write_bytes(imagecodecs.png_encode(values.round().astype(np.uint16)))
    assert np.abs(pixels("x.png") - COLOUR / 252 * 255 / (1 + alpha)).max() < 1


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Adobe RGB (1998): its white and primaries as x and y, and its gamma.
ADOBE = imagecodecs.cms_profile(
    "rgb",
    whitepoint=[0.3127, 0.329, 1],
    primaries=[0.64, 0.33, 1, 0.21, 0.71, 1, 0.15, 0.06, 1],
    gamma=563 / 256,
)
RED, RED_IN_ADOBE = (200, 70, 60), (175, 72, 63)


@pytest.mark.parametrize("name", ["x.png", "x.jpg", "x.tif", "x.webp", "x.heic", "x.dcm"])
def test_a_colour_profile_is_applied(name):
    picture = Image.new("RGB", (16, 16), RED_IN_ADOBE)
    if name == "x.dcm":
        write(np.asarray(picture), ICCProfile=ADOBE)
    else:
        save(picture, name, icc_profile=ADOBE, **({} if name == "x.tif" else {"quality": 100}))
    assert np.abs(pixels(name) - RED).max() <= 3
    assert np.abs(model_input(Path(name), 4, 3).T.astype(int) - RED).max() <= 3
    assert images.decoded_otherwise_before(Path(name))


def test_a_grey_profile_is_applied():
    linear = imagecodecs.cms_profile("gray", gamma=1)
    Image.new("L", (4, 4), 128).save("x.png", icc_profile=linear)
    assert pixels("x.png").tolist() == [[188] * 4] * 4  # half of the light, in sRGB


@pytest.mark.parametrize("profile", [None, SRGB, SRGB[:200], b"junk"])
def test_srgb_and_a_broken_profile_change_nothing(profile):
    Image.fromarray(COLOUR).save("x.png", icc_profile=profile)
    assert np.array_equal(pixels("x.png"), COLOUR)
    assert not images.decoded_otherwise_before(Path("x.png"))


def test_the_pixel_id_outlasts_metadata_and_a_lossless_change_of_format():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(COLOUR).save("a.png", exif=exif, icc_profile=ADOBE)
    Image.fromarray(COLOUR).save("b.bmp")
    Image.fromarray(COLOUR).save("c.tif")
    write(COLOUR, "d.dcm")
    Image.fromarray(COLOUR.reshape(64, 32, 3)).save("e.png")
    *same, other = (images.examine(path).pixel_id for path in image_files(Path()))
    assert same == [same[0]] * 4
    assert other != same[0]


def test_depth_is_upright_and_unrounded():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(TWELVE_BITS).save("deep.png", exif=exif)
    Image.fromarray(RAMP).save("flat.png")
    assert np.allclose(images.depth(Path("deep.png")).values, np.rot90(TWELVE_BITS, -1))
    assert images.depth(Path("flat.png")) is None


TOO_LITTLE_MEMORY = """
import re, resource, sys
from pathlib import Path
from frugalfed.data import dicom, images, tiff

used = int(re.search(r"VmSize:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_AS, (used + 30 * 2**20,) * 2)
for name in sys.argv[1:]:
    try:
        images.decode(Path(name))
    except images.Unreadable as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")
def test_too_little_memory_is_not_called_damage():
    large = np.zeros((7000, 7000), np.uint8)
    Image.fromarray(large).save("x.jpg")
    Image.fromarray(large).save("x.tif", compression="packbits")
    write(large, "x.dcm", syntax=JPEGBaseline8Bit, frame=Path("x.jpg").read_bytes())
    command = [sys.executable, "-c", TOO_LITTLE_MEMORY, "x.jpg", "x.tif", "x.dcm"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert shown.count("too little memory to decode it. Keep the file") == 3, shown
