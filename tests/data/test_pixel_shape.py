"""A disc that was sampled twice as finely across as down is shown round."""

from pathlib import Path

import numpy as np
import pytest
from dicom_files import item, write
from picture_files import save
from PIL import Image

from frugalfed.data import images

ROWS, COLUMNS = np.mgrid[:40, :120]
DISC = np.where(np.hypot(2 * ROWS - 39, COLUMNS - 59.5) < 30, 255, 0).astype(np.uint8)


def assert_round(path, size=(120, 80)):
    for picture in (images.decode(path), images.examine(path).thumbnail):
        inside = np.asarray(picture.convert("L")) > 127
        assert picture.size == size
        assert [inside.any(axis).sum() for axis in (0, 1)] == pytest.approx([60, 60], abs=2)
    assert images.decoded_otherwise_before(path)


@pytest.mark.parametrize(
    "tags",
    [
        {"PixelSpacing": [0.5, 0.25]},
        {"ImagerPixelSpacing": [0.2, 0.1]},
        {"NominalScannedPixelSpacing": [0.2, 0.1]},
        {"ImagePlanePixelSpacing": [0.2, 0.1]},
        {"PixelAspectRatio": [2, 1], "PixelSpacing": [0, 0]},
        {"PixelSpacing": [2, 1], "ImagerPixelSpacing": [1, 1]},
        {
            "SharedFunctionalGroupsSequence": [
                item(PixelMeasuresSequence=[item(PixelSpacing=[2, 1])])
            ]
        },
    ],
)
def test_each_dicom_tag(tags):
    assert_round(path := write(DISC.astype(np.uint16), **tags))
    assert images.depth(path).values.shape == (80, 120)


@pytest.mark.parametrize("name", ["x.png", "x.jpg", "x.tif", "x.bmp"])
def test_a_files_resolution(name):
    assert_round(save(Image.fromarray(DISC), name, dpi=(200, 100)))
    assert_round(save(Image.fromarray(DISC.T), name, dpi=(100, 200)), size=(80, 120))


@pytest.mark.parametrize(("name", "mode"), [("x.jpg", "L"), ("x.tif", "L"), ("x.tif", "YCbCr")])
def test_a_resolution_in_exif_is_of_the_picture_before_it_is_turned(name, mode):
    tags = Image.Exif()
    tags.update({0x0112: 6, 0x011A: 200, 0x011B: 100})
    options = {"compression": "tiff_lzw"} if name == "x.tif" else {}
    assert_round(save(Image.fromarray(DISC).convert(mode), name, exif=tags, **options), (80, 120))


@pytest.mark.parametrize("dpi", [(300, 300), (300, 299), (72, 1)])
def test_a_resolution_that_is_equal_or_beyond_belief_changes_nothing(dpi):
    Image.fromarray(DISC).save("x.png", dpi=dpi)
    assert np.array_equal(images.decode(Path("x.png")), DISC)
    assert not images.decoded_otherwise_before(Path("x.png"))
