from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from dicom_files import item, write
from picture_files import save
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from frugalfed.data import images
from frugalfed.data.unlabelled import find_cases
from frugalfed.data.volumes import Volume

SHADES = [40, 120, 200]
STACK = np.stack([np.full((16, 16), shade, np.uint8) for shade in SHADES])


def assert_three_frames(name):
    (case,) = find_cases(Path(), [Path(name)]).cases
    with Volume(Path(), *case.parts) as volume:
        found = [np.asarray(volume.picture(at).convert("L")).mean() for at in range(case.frames)]
    assert found == pytest.approx(SHADES, abs=2)
    with pytest.raises(images.Unreadable, match=f"{name} cannot be read: it has 3 frames. Give"):
        images.decode(Path(name))


@pytest.mark.parametrize("name", ["x.tif", "x.gif", "x.png", "x.webp", "x.avif", "x.heic", "x.mpo"])
def test_pages_and_animations(name):
    first, *others = map(Image.fromarray, STACK)
    save(first, name, save_all=True, append_images=others)
    assert_three_frames(name)


def test_a_jpegs_gain_map_is_no_frame():
    further = [Image.new("L", (16, 16)), Image.new("RGB", (8, 8))]
    Image.new("RGB", (16, 16), "white").save("x.mpo", save_all=True, append_images=further)
    assert np.asarray(images.decode(Path("x.mpo"))).min() == 255


@pytest.mark.parametrize(
    "options", [{"imagej": True, "truncate": True}, {"volumetric": True, "tile": (16, 16)}]
)
def test_a_stack_behind_one_tiff_page(options):
    tifffile.imwrite("x.tif", STACK, photometric="minisblack", **options)
    assert_three_frames("x.tif")


def test_smaller_tiff_pages_with_other_pictures_are_no_thumbnails():
    for values in (STACK[0, :8, :8], STACK[1, :8, :8], STACK[2]):
        tifffile.imwrite("x.tif", values, append=True)
    with pytest.raises(images.Unreadable, match="it has 3 frames"):
        images.decode(Path("x.tif"))
    assert_three_frames("x.tif")


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless]
)
def test_dicom_frames(syntax):
    data = pydicom.dcmread(write(STACK[0], NumberOfFrames=3, PixelData=("OB", STACK.tobytes())))
    if syntax == uid.RLELossless:
        data.compress(syntax)
    elif syntax == uid.JPEGLSLossless:
        data.PixelData = encapsulate([bytes(imagecodecs.jpegls_encode(each)) for each in STACK])
        data.file_meta.TransferSyntaxUID = syntax
    data.save_as("x.dcm")
    assert_three_frames("x.dcm")


def test_each_dicom_frame_has_its_own_functional_groups():
    groups = [item(PixelValueTransformationSequence=[item(RescaleIntercept=n)]) for n in SHADES]
    tags = {"PerFrameFunctionalGroupsSequence": groups, "WindowCenter": 128, "WindowWidth": 256}
    write(STACK[0], NumberOfFrames=3, PixelData=("OB", bytes(STACK.size)), **tags)
    assert_three_frames("x.dcm")
