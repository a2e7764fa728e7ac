import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from picture_files import save
from PIL import Image

from frugalfed.data.image_files import MASK, listing, summary
from frugalfed.data.images import decode


def put(*names, kind="PNG"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        save(Image.new("RGB", (8, 8), "grey"), name, kind)


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF", "AVIF", "GIF", "JPEG2000", "PPM", "PCX"]
)
def test_an_image_with_no_extension_or_a_wrong_one_is_read(kind):
    put("IMG.001", "PHOTO1", "x.dcm", kind=kind)
    assert [decode(path).size for path in listing(Path()).images] == [(8, 8)] * 3


@pytest.mark.parametrize(("depth", "found"), [(1100, 1), (2100, 0)])
def test_folders_nested_deeper_than_python_recurses(depth, found):
    with contextlib.chdir("."):
        for _ in range(depth):
            Path("d").mkdir()
            os.chdir("d")
        Path("x.png").touch()
    try:
        listed = listing(Path())
    finally:
        subprocess.run(["rm", "-r", "d"], check=True)  # Python's own removal recurses
    too_deep = [each for each in listed.passed_over if "too long to open" in each.reason]
    assert (len(listed.images), len(too_deep)) == (found, 1 - found)


def test_every_file_is_an_image_or_has_a_reason():
    put("a/1.png", "a/.2.png", "a/._1.png", "a/1.png.bak", ".git/3.png")
    for name in ("a/scan.nii.gz", "a/clip.mp4", "labels.csv", "Thumbs.db"):
        Path(name).write_bytes(b"something else")
    Path("a/lost.png").symlink_to("/nowhere/lost.png")
    Path("a/self").symlink_to("self")
    found = listing(Path())
    assert found.images == [Path("a/1.png")]
    harmless = [str(each.path) for each in found.passed_over if each.harmless]
    assert harmless == [".git", "Thumbs.db", "a/._1.png", "labels.csv"]
    assert [line.partition(": it")[0] for line in summary(found.passed_over, Path())] == [
        "a/.2.png is passed over",
        "a/1.png.bak is passed over",
        "2 files are passed over, such as a/clip.mp4, a/scan.nii.gz. Of each",
        "2 files are passed over, such as a/lost.png, a/self. Of each",
    ]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("benign (1).png", "benign (1)_mask.png"),
        ("benign (1).png", "benign (1)_mask_1.png"),
        ("ISIC_1.jpg", "ISIC_1_Segmentation.png"),
        ("7.png", "mask-7.png"),
        ("IM1", "IM1_mask.png"),
        ("covid/images/7.png", "covid/masks/7.png"),
        ("Task1_Input/7.jpg", "Task1_GroundTruth/7_segmentation.png"),
        ("a/7.png", "a/masks/7.png"),
    ],
)
def test_a_mask_beside_its_image_is_passed_over(image, mask):
    put(image, mask)
    found = listing(Path())
    assert found.images == [Path(image)]
    assert [(each.path, each.reason) for each in found.passed_over] == [(Path(mask), MASK)]


@pytest.mark.parametrize(
    "names", [["mask/1.png", "no_mask/1.png"], ["1_mask.png", "2.png"], ["a/1.png", "b/1_mask.png"]]
)
def test_a_name_alone_makes_no_mask(names):
    put(*names)
    assert listing(Path()).images == [Path(name) for name in names]
