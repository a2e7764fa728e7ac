from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import RLELossless, SecondaryCaptureImageStorage, generate_uid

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
        *(("x.png", "P"), ("x.png", "RGBA"), ("x.jpg", "CMYK"), ("x.tif", "CMYK")),
    ],
)
def test_every_format_and_mode_shows_the_same_picture(name, mode):
    picture = Image.fromarray(COLOUR)
    (picture.quantize() if mode == "P" else picture.convert(mode)).save(name)
    assert np.abs(pixels(name) - COLOUR).mean() < 3


@pytest.mark.parametrize("name", ["x.jpg", "x.tif", "x.webp", "x.heic"])
def test_exif_rotation_is_applied_once(name):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    Image.fromarray(COLOUR).save(name, exif=exif.tobytes())
    assert np.abs(pixels(name) - np.rot90(COLOUR, -1)).mean() < 5


def test_colours_under_full_transparency_stay_hidden():
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save("x.png")
    assert not pixels("x.png").any()


@pytest.mark.parametrize(("name", "kind"), [("x.png", "<u2"), ("x.tif", ">u2"), ("x.tif", "f4")])
def test_a_12_bit_ramp_is_neither_white_nor_dark(name, kind):
    Image.fromarray(TWELVE_BITS.astype(kind)).save(name)
    assert np.abs(pixels(name) - TWELVE_BITS / 4095 * 255).max() <= 0.501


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


def test_several_frames_are_refused():
    write_dicom("x.dcm", np.stack([RAMP, RAMP]))
    Image.fromarray(RAMP).save("x.tif", save_all=True, append_images=[Image.fromarray(RAMP)])
    for name in ("x.dcm", "x.tif"):
        with pytest.raises(Unreadable, match=f"{name} cannot be read: it has 2 frames"):
            decode(Path(name))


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
    with pytest.raises(Unreadable, match="over 1024 MB"):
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
