"""An image whose file is saved again, or is decoded otherwise after an upgrade."""

import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sites import (
    as_released,
    check,
    cli,
    deal_evenly,
    held_out,
    import_text,
    labels,
    make_site,
    problems,
    put,
    put_dicom,
    read_csv,
    request,
    save_again,
    write_csv,
)

from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.data import images
from frugalfed.data.feature_cache import FeatureCache

IMAGES = Path("site-images")
PATHS = [f"{index}.png" for index in range(20)]


@pytest.fixture
def exported():
    """Five labels, and a filled-in sheet with ten more."""
    make_site(PATHS)
    import_text("\n".join(["image,label", *(f"{path},b" for path in PATHS[:5])]))
    deal_evenly()
    request(PATHS[10:])
    cli("site", "export", "site", "--out", "ask.csv")
    write_csv("ask.csv", [row | {"label": "c"} for row in read_csv("ask.csv")])


@pytest.mark.usefixtures("exported")
@pytest.mark.parametrize("released", [False, True])
def test_labels_requests_and_side_follow_equal_pixels(released):
    before = labels(), held_out(), check()
    if released:
        as_released()
    for _ in range(2):
        for path in PATHS:
            save_again(IMAGES / path)
        assert (labels(), held_out(), check()) == before
    shutil.rmtree("site/cache")
    cli("site", "export", "site", "--out", "again.csv")  # which decodes the new files
    assert "Imported 10 labels" in cli("site", "import", "site", "ask.csv")
    assert check()["per_class"] == {"a": 0, "b": 5, "c": 10}


@pytest.mark.usefixtures("exported")
@pytest.mark.parametrize("both_for_a_while", [False, True])
def test_they_follow_into_another_folder_and_format(both_for_a_while):
    before = labels(), held_out()
    for path in PATHS:
        Image.open(IMAGES / path).save(IMAGES / f"{path}.tif")
    if both_for_a_while:
        assert len(held_out()) == 8
    for path in PATHS:
        (IMAGES / path).unlink()
    assert labels() == {f"{path}.tif": label for path, label in before[0].items()}
    assert held_out() == {f"{path}.tif" for path in before[1]}
    assert (check()["requested"], "gone" in problems(), "vanished" in problems()) == (
        10,
        False,
        False,
    )


def test_an_anonymised_dicom_keeps_its_label_and_side():
    for index in range(20):
        put_dicom(IMAGES / f"{index}.dcm", index, f"MRN{index}")
    make_site([])
    import_text("image,label\n3.dcm,b")
    before = labels(), held_out()
    for index in range(20):
        put_dicom(IMAGES / f"{index}.dcm", index, f"subject{index}")
    assert (labels(), held_out()) == before


def test_a_stripped_rotation_keeps_the_label_and_renews_the_cache():
    put("plain.png")
    IMAGES.mkdir()
    (exif := Image.Exif())[0x0112] = 6
    Image.open("plain.png").save(IMAGES / "x.png", exif=exif)
    make_site([])
    import_text("image,label\nx.png,b")
    site, key = SiteFolder(Path("site")), images.content_id((IMAGES / "x.png").read_bytes())
    turned = cache.pixel_array(site, [key], 8, 1).copy()
    shutil.copy("plain.png", IMAGES / "x.png")
    assert labels() == {"x.png": "b"}
    assert np.array_equal(cache.pixel_array(site, [key], 8, 1), np.rot90(turned, axes=(2, 3)))


@pytest.mark.usefixtures("exported")
@pytest.mark.parametrize("away_meanwhile", [False, True])
def test_a_changed_picture_keeps_its_side_and_is_offered_its_label(away_meanwhile):
    before = labels(), held_out()
    for _ in range(2):
        for path in PATHS:
            save_again(IMAGES / path, changed=True)
        if away_meanwhile:
            IMAGES.rename("away")
            put(IMAGES / "other.png", index=99)
            check()
            shutil.rmtree(IMAGES)
            Path("away").rename(IMAGES)
        assert (labels(), held_out()) == ({}, before[1])
    assert problems().count("`site check --carry-over`") == 5
    assert "10 images do not count yet" in cli("site", "import", "site", "ask.csv")
    assert "Carried 15 labels over" in cli("site", "check", "site", "--carry-over")
    assert labels() == before[0] | dict.fromkeys(PATHS[10:], "c")
    assert "gone" not in problems()


def test_what_the_old_decoder_got_wrong_is_renewed_and_nothing_else(monkeypatch):
    put(IMAGES / "wrong.tif", index=30)
    put(IMAGES / "right.tif", index=31)
    examine, read = images.examine, []

    def as_a_negative(path, content):
        found = examine(path, content)
        if path.name == "wrong.tif":
            negative = found.thumbnail.point(lambda value: 255 - value)
            return replace(found, thumbnail=negative, look=images.content_id(negative.tobytes()))
        return found

    monkeypatch.setattr(images, "examine", as_a_negative)
    make_site(PATHS)
    deal_evenly()
    site, held = SiteFolder(Path("site")), held_out()
    paths = [IMAGES / name for name in ("wrong.tif", "right.tif", "0.png")]
    ids, features = (
        [images.content_id(p.read_bytes()) for p in paths],
        FeatureCache(site.cache, "x"),
    )
    features.write(ids, np.ones((3, 2)))
    right = np.stack([images.model_input(path, 8, 1) for path in paths])
    assert not np.array_equal(cache.pixel_array(site, ids, 8, 1), right)

    as_released()
    monkeypatch.setattr(
        images, "examine", lambda *file: read.append(file[0].name) or examine(*file)
    )
    assert held_out() == held_out() == held
    assert sorted(read) == ["right.tif", "wrong.tif"]
    assert np.array_equal(cache.pixel_array(site, ids, 8, 1), right)
    assert features.read(ids, 2)[1].tolist() == [0]


@pytest.mark.parametrize("seed", [12, 16, 37])
def test_no_mix_of_moves_copies_absences_and_new_metadata_loses_a_label_or_a_side(seed):
    def picture(path):
        return Image.open(IMAGES / path).tobytes()

    make_site(PATHS[:10])
    import_text("\n".join(["image,label", *(f"{n}.png,{'abc'[n % 3]}" for n in range(10))]))
    deal_evenly()
    label_of = {picture(path): label for path, label in labels().items()}
    held, rng = set(map(picture, held_out())), random.Random(seed)
    Path("away").mkdir()
    for step in range(25):
        for name in (f"{step}-{each}.png" for each in range(3)):
            here, away = sorted(IMAGES.iterdir()), sorted(Path("away").iterdir())
            path, what = (
                rng.choice(here),
                rng.choice(["save", "save", "move", "copy", "go", "come"]),
            )
            if what == "save":
                save_again(path)
            elif what == "copy":
                shutil.copy(path, IMAGES / name)
            elif what == "come" and away:
                rng.choice(away).rename(IMAGES / name)
            else:
                path.rename((Path("away") if what == "go" and len(here) > 3 else IMAGES) / name)
        now = {picture(path.name) for path in IMAGES.iterdir()}
        assert {picture(p): label for p, label in labels().items()} == {e: label_of[e] for e in now}
        assert set(map(picture, held_out())) == held & now
