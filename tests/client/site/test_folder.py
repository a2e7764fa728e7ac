import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sites import (
    answer_requests,
    check,
    cli,
    held_out,
    import_text,
    labels,
    make_site,
    put,
)

from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.data import images

IMAGES = Path("site-images")


def problems():
    return "\n".join(check()["problems"])


def edit_config(old, new):
    path = Path("site/site.yaml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_class_folders_are_labels_and_litter_is_ignored():
    put(IMAGES / "a/.ipynb_checkpoints/1-checkpoint.png", "b", 50)
    put(IMAGES / "__MACOSX/c/3.png", "b", 51)
    (IMAGES / "a/._x.jpg").write_bytes(b"\0\5\26\7")
    (IMAGES / "Thumbs.db").write_bytes(b"\0")
    make_site(["a/1.png", "a/deep/2.PNG", "C/3.png", "4.png"])
    assert check() == {
        "images": 4,
        "labelled": 3,
        "per_class": {"a": 2, "b": 0, "c": 1},
        "requested": 0,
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
        ("format: 2", "format: 3", "newer frugalfed"),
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


PATIENTS = [f"p{patient}/p{patient}_{photo}.png" for patient in range(20) for photo in range(3)]


def patient(path):
    return path.split("/")[0]


@pytest.mark.parametrize("groups", ["folder", "^(.+?)_", "sheet"])
def test_a_held_out_patients_other_photos_are_held_out_too(groups):
    make_site(PATIENTS, *([] if groups == "sheet" else ["--groups", groups]))
    rows = [
        f"{p},{'a' if p.endswith('0.png') else ''},{patient(p) if groups == 'sheet' else ''}"
        for p in PATIENTS
    ]
    import_text("\n".join(["image,label,patient id", *rows]))
    held = held_out()
    assert len(held) == 12
    assert len(set(map(patient, held))) == 4
    import_text("\n".join(["image,label", *(f"{path},a" for path in PATIENTS)]))
    assert held_out() == held


def test_images_without_a_group_are_named():
    make_site(["p1_x.png", "stray.png"], "--groups", "^(.+?)_")
    assert "stray.png has no group" in problems()


def test_the_hold_out_is_fixed_before_any_label_and_keeps_its_share_as_images_arrive():
    make_site([f"{index}.png" for index in range(30)])
    before = held_out()
    import_text("\n".join(["image,label", *(f"{index}.png,b" for index in range(20))]))
    for index in range(30, 50):
        put(f"site-images/{index}.png", index=index)
    assert (len(before), len(held_out())) == (6, 10)
    assert {path for path in held_out() if int(path[:-4]) < 30} == before


def test_the_hold_out_is_spread_over_the_labels_that_a_site_starts_with():
    make_site([f"{'abc'[index % 3]}/{index}.png" for index in range(30)] + ["x.png", "y.png"])
    assert sorted(path[0] for path in held_out()) == list("aabbcc")


def test_more_of_the_hold_out_can_be_requested():
    make_site([f"{index}.png" for index in range(30)])
    assert "Requested 4 more" in cli("site", "hold-out", "site", "--request", 4)
    assert "Requested 2 more" in cli("site", "hold-out", "site", "--request", 4)
    assert set(answer_requests("site")) == held_out()
    assert "6 images are held out, and 6 have a label" in cli("site", "hold-out", "site")


def test_a_late_group_takes_a_trained_patient_out_of_the_hold_out():
    make_site([f"a/{index}.png" for index in range(10)])
    first, second = sorted(held_out())
    trained = min(set(labels()) - {first, second})
    import_text(f"image,group\n{first},p1\n{trained},p1")
    assert held_out() == {second}


def test_site_check_imports_no_torch():
    make_site(["a/1.png"])
    code = "import sys, frugalfed.cli.main as c; sys.exit(c.main() or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, "site", "check", "site"]).returncode == 0
