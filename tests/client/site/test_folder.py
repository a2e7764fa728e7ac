import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sites import (
    check,
    cli,
    edit_config,
    import_text,
    labels,
    make_site,
    problems,
    put,
)

from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.patients import SAY_WHO
from frugalfed.data import images

IMAGES = Path("site-images")


def test_class_folders_are_labels_and_litter_is_ignored():
    put(IMAGES / "a/.ipynb_checkpoints/1-checkpoint.png", "b", 50)
    put(IMAGES / "__MACOSX/c/3.png", "b", 51)
    (IMAGES / "a/._x.jpg").write_bytes(b"\0\5\26\7")
    (IMAGES / "Thumbs.db").write_bytes(b"\0")
    make_site(["a/1.png", "a/deep/2.PNG", "C/3.png", "4.png"])
    found = check()
    assert set(found.pop("passed_over")) == {
        "Thumbs.db",
        "__MACOSX",
        "a/._x.jpg",
        "a/.ipynb_checkpoints",
    }
    assert found == {
        "images": 4,
        "cases": 4,
        "labelled": 3,
        "weak": 0,
        "per_class": {"a": 2, "b": 0, "c": 1},
        "requested": 0,
        "cannot_tell": 0,
        "notes": [f"No patients are known, so scores may be too good. {SAY_WHO}"],
        "to_read_again": 0,
        "outvoted": [],
        "problems": ["The class b has no label at this site."],
    }


def test_the_image_folder_is_never_changed():
    put(IMAGES / "x.png")
    before = {path: path.stat().st_mtime_ns for path in [IMAGES, *IMAGES.rglob("*")]}
    make_site([])
    assert "inside" in cli(
        "site", "init", IMAGES / "s", "--images", IMAGES, "--classes", "a,b", status=2
    )
    assert "inside" in cli("site", "export", "site", "--out", IMAGES / "x.csv", status=2)
    assert {path: path.stat().st_mtime_ns for path in [IMAGES, *IMAGES.rglob("*")]} == before


def test_two_half_written_jpegs_among_fifty():
    IMAGES.mkdir()
    for index in range(50):
        noise = np.random.default_rng(index).integers(256, size=(40, 40), dtype=np.uint8)
        Image.fromarray(noise).save(IMAGES / f"{index}.jpg")
    whole = {name: (IMAGES / name).read_bytes() for name in ("7.jpg", "31.jpg")}
    for name, content in whole.items():
        (IMAGES / name).write_bytes(content[: len(content) // 2])
    shown = make_site([])
    assert "48 images" in shown
    assert all(f"{name} cannot be read: it is damaged" in shown for name in whole)
    (IMAGES / "7.jpg").write_bytes(whole["7.jpg"])
    assert check()["images"] == 49
    assert "7.jpg" not in problems()


def test_labels_follow_images_through_moves_swaps_and_returns():
    make_site(["x.bmp", "y.bmp", "z.bmp"])  # of one size
    for path in IMAGES.iterdir():
        os.utime(path, (0, 0))
    import_text("image,label\nx.bmp,a\ny.bmp,b\nz.bmp,c")
    for old, new in (("x", "t"), ("y", "x"), ("t", "y")):
        (IMAGES / f"{old}.bmp").rename(IMAGES / f"{new}.bmp")
    (IMAGES / "z.bmp").rename("away.bmp")
    put(IMAGES / "z.bmp", index=40)
    assert labels() == {"x.bmp": "b", "y.bmp": "a"}
    assert "z.bmp, labelled c, has gone" in problems()
    import_text("image,label\nx.bmp,a\ny.bmp,b\nz.bmp,c")  # the old sheet again
    Path("away.bmp").rename(IMAGES / "returned.bmp")
    assert labels() == {"x.bmp": "b", "y.bmp": "a", "returned.bmp": "c"}


def test_moving_between_class_folders_corrects_a_label_and_a_sheet_overrules_it():
    make_site(["a/1.png", "b/2.png"])
    (IMAGES / "a/1.png").rename(IMAGES / "b/1.png")
    import_text("image,label\nb/2.png,c")
    assert labels() == {"b/1.png": "b", "b/2.png": "c"}


def test_duplicates_and_near_misses_are_named():
    make_site(["benign/1.png", "Malignent/2.png"], classes="benign,malignant")
    shutil.copy(IMAGES / "benign/1.png", IMAGES / "copy.png")
    Image.open(IMAGES / "Malignent/2.png").save(IMAGES / "resaved.bmp")
    assert "benign/1.png, copy.png are duplicates" in problems()
    assert "Malignent/2.png, resaved.bmp are duplicates" in problems()
    assert "Did you mean malignant?" in problems()
    assert check()["images"] == 3


def test_an_image_in_two_class_folders_gets_no_label():
    put(IMAGES / "b/1.png")
    make_site(["a/1.png"])
    assert (labels(), "folders of a and b" in problems()) == ({}, True)


def test_aliases_and_a_renamed_class():
    make_site(["MEL/1.png", "2.png"], "--alias", "MEL=Melanoma", classes="Melanoma,no")
    import_text("image,label\n2.png,NO")
    edit_config("- 'no'", "- off")
    assert "The label no (2.png) is no class" in problems()
    edit_config("aliases:", "aliases:\n  off: no")
    assert check()["per_class"] == {"Melanoma": 1, "off": 1}


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("format: 3", "format: 4", "newer frugalfed"),
        ("hold_out", "holdout", "Did you mean hold_out?"),
        ("groups: null", "groups: p[0-9]+", "one pair of brackets"),
        ("- b", "- A", "letter case"),
        ("aliases: {}", "aliases: {a: [b]}", "two classes"),
        ("aliases: {}", "aliases: {", "not valid YAML"),
        ("site-images", "unmounted", "mount that"),
    ],
)
def test_a_wrong_site_yaml_is_explained(old, new, advice):
    make_site(["a/1.png"])
    edit_config(old, new)
    assert advice in cli("site", "check", "site", status=2)
    edit_config(new, old)
    assert labels() == {"a/1.png": "a"}


def test_init_again_changes_nothing_or_is_refused():
    make_site(["a/1.png"])
    make_site([])
    assert "already a site" in make_site([], classes="x,y", status=2)
    assert labels() == {"a/1.png": "a"}


def test_images_are_decoded_once_and_the_cache_can_be_deleted(monkeypatch):
    IMAGES.mkdir()
    noise = np.random.default_rng(0).integers(256, size=(700, 1100, 3), dtype=np.uint8)
    Image.fromarray(noise).save(IMAGES / "x.jpg")
    make_site([])
    site, key = SiteFolder(Path("site")), images.content_id((IMAGES / "x.jpg").read_bytes())
    expected = images.model_input(IMAGES / "x.jpg", 32, 3)
    with monkeypatch.context() as patch:
        patch.setattr(images, "decode", None)
        (IMAGES / "x.jpg").rename(IMAGES / "y.jpg")
        assert check()["images"] == 1
        assert np.array_equal(cache.pixel_array(site, [key], 32, 3)[0], expected)
    shutil.rmtree(site.cache)
    assert np.array_equal(cache.pixel_array(site, [key], 32, 3)[0], expected)
    large = images.model_input(IMAGES / "y.jpg", 300, 1)
    assert np.array_equal(cache.pixel_array(site, [key], 300, 1)[0], large)


def test_site_check_imports_no_torch():
    make_site(["a/1.png"])
    code = "import sys, frugalfed.cli.main as c; sys.exit(c.main() or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, "site", "check", "site"]).returncode == 0


def test_every_file_that_is_passed_over_is_counted_and_listed():
    put(IMAGES / "a/1_mask.png", index=9)
    (IMAGES / "scans.zip").write_bytes(b"PK")
    (IMAGES / "notes.txt").write_text("x")
    (IMAGES / "2.png").symlink_to("unmounted/2.png")
    shown = make_site(["a/1.png"])
    assert "1 images" in shown
    assert "Passed over: 4 files" in shown
    listed = cli("site", "check", "site", "--passed-over").splitlines()
    assert [line.split(":")[0] for line in listed] == [
        "2.png",
        "a/1_mask.png",
        "notes.txt",
        "scans.zip",
    ]
    assert "notes.txt" not in problems()
    assert all(
        f"{name} is passed over" in problems() for name in ("2.png", "a/1_mask.png", "scans.zip")
    )


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("2024/ward/Malignent/1.png", "2024/ward/Malignent"),
        ("2024/malignant_cases/p1/1.png", "2024/malignant_cases"),
        ("2024/Grade-1/1.png", "2024/Grade-1"),
        ("train/other/1.png", "train/other"),
        ("2024/ward/1.png", None),
        ("train/benign/malignent/1.png", None),
    ],
)
def test_a_folder_that_nearly_matches_a_class_is_named_at_any_depth(path, named):
    make_site(["train/benign/0.png", path], classes="benign,malignant,grade 1")
    folders = [each.split()[2] for each in check()["problems"] if each.startswith("The folder")]
    assert folders == ([named] if named else [])


def test_cannot_tell_is_counted():
    make_site(["1.png", "2.png"])
    import_text("image,label\n1.png,cannot tell\n2.png,a")
    assert (check()["cannot_tell"], check()["labelled"]) == (1, 1)
    assert "1  answered with `cannot tell`" in cli("site", "check", "site")


def test_site_yaml_faults_give_their_line(caplog):
    make_site(["a/1.png"])
    edit_config("name: site", "name: old\nname: site")
    check()
    assert "line 3: name is also set on line 2" in caplog.text
    edit_config("format: 3", "format: 3\nmin_imagez: 3")
    assert "site.yaml, line 2" in cli("site", "check", "site", status=2)


def test_classes_that_are_numbers_match_as_a_spreadsheet_writes_them():
    make_site(["1.png", "2.png", "3.png"], classes="+1,-1,0.5")
    import_text('image,label\n1.png,1\n2.png,-1.0\n3.png,"0,50"')
    assert labels() == {"1.png": "+1", "2.png": "-1", "3.png": "0.5"}


def test_a_site_folder_is_its_owners_alone_and_is_mended_on_opening():
    make_site(["1.png"])
    assert Path("site").stat().st_mode & 0o777 == 0o700
    Path("site").chmod(0o755)
    check()
    assert Path("site").stat().st_mode & 0o777 == 0o700


def test_a_name_may_have_a_no_break_space():
    assert make_site(["1.png"], "--name", "St\u00a0Mary").startswith("St Mary: 1 images")
    assert "use letters, digits" in make_site([], "--name", "a/b", status=2)
