import hashlib
import hmac
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sites import (
    as_released,
    check,
    cli,
    edit_config,
    held_out,
    import_text,
    labels,
    make_site,
    put,
    put_dicom,
    read_csv,
    request,
    save_again,
    traces_of,
    write_csv,
)

from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.purge import heeding_erasures
from frugalfed.client.store import erasure
from frugalfed.data.feature_cache import FeatureCache
from frugalfed.data.images import content_id

IMAGES = Path("site-images")
HERS = ["doe_left.png", "doe_right.png"]
OTHERS = [f"{index}.png" for index in range(10)]
SHEET = "image,label,patient\ndoe_left.png,a,MRN-4711\ndoe_right.png,,MRN-4711\n1.png,b,MRN-47110"


def forget(*flags, status=0):
    return cli("site", "forget", "site", *flags, status=status)


@pytest.fixture
def secrets():
    """A patient with labels, a correction, a bad row, an exported request, arrays and features."""
    make_site(HERS + OTHERS)
    import_text(SHEET)
    import_text("image,label\ndoe_left.png,c")
    import_text("image,label\ndoe_right.png,nonsense\ndoe_middle.png,a", status=2)
    request([HERS[1], "2.png"])
    cli("site", "export", "site", "--out", "ask.csv")
    site = SiteFolder(Path("site"))
    ids = [content_id((IMAGES / path).read_bytes()) for path in HERS + OTHERS]
    cache.pixel_array(site, ids, 8, 1)
    features = np.random.default_rng(0).random((12, 4), np.float32)
    FeatureCache(site.cache, "x").write(ids, features)
    found = [
        "doe_",
        "mrn-4711(?!0)",
        *ids[:2],
        features[0].tobytes(),
        Image.open(IMAGES / HERS[0]).tobytes(),
    ]
    assert all(traces_of([each]) for each in found)
    return found


def test_features_that_were_being_computed_during_an_erasure_do_not_stay(secrets):
    site = SiteFolder(Path("site"))
    ids = [content_id((IMAGES / path).read_bytes()) for path in (HERS[0], OTHERS[0])]
    with heeding_erasures(site):
        forget("--group", "MRN-4711")
        FeatureCache(site.cache, "late").write(ids, np.ones((2, 4), np.float32))
    assert FeatureCache(site.cache, "late").read(ids, 4)[1].tolist() == [0]


def test_nothing_of_a_patient_is_left_and_everything_of_the_others(secrets):
    held = held_out() - set(HERS)
    shown = forget("--group", "MRN-4711")
    assert "Erased 2 images (doe_left.png, doe_right.png) with 1 label" in shown
    assert "1 of these images were exported" in shown
    assert traces_of(secrets) == []
    found = check()
    assert (found["images"], found["requested"], list(found["passed_over"])) == (10, 1, HERS)
    assert (labels(), held_out()) == ({"1.png": "b"}, held)
    assert "already" in forget("--group", "mrn-4711")
    assert "already" in forget("--image", HERS[0])
    assert traces_of(secrets) == []


def test_the_history_of_the_others_stays_append_only(secrets):
    forget("--group", "MRN-4711")
    with pytest.raises(Exception, match="append only"), SiteFolder(Path("site")).writing() as db:
        db.execute("DELETE FROM answers")


@pytest.mark.parametrize("how", ["moved", "saved again and moved", "encoded again", "damaged"])
def test_the_files_are_kept_out_however_they_come_back(secrets, how):
    forget("--group", "MRN-4711")
    for path in (IMAGES / name for name in HERS):
        if "again" in how:
            save_again(path, changed=how == "encoded again")
        if how == "damaged":
            path.write_bytes(b"half")
        if "moved" in how:
            path.rename(IMAGES / f"back-{path.name}")
    assert check()["images"] == 10
    assert traces_of(secrets) == []


def test_old_sheets_bring_nothing_back_and_new_images_of_the_patient_go_too(secrets):
    forget("--group", "MRN-4711")
    write_csv("ask.csv", [row | {"label": "a"} for row in read_csv("ask.csv")])
    assert "Left out 1 row" in cli("site", "import", "site", "ask.csv")
    assert "Left out 1 row" in import_text("image,label\nDOE_LEFT,a")
    put(IMAGES / "doe_new.png", index=50)
    assert "erases 1 image of a forgotten" in import_text(f"{SHEET}\ndoe_new.png,a,MRN-4711")
    assert (check()["images"], labels()) == (10, {"1.png": "b", "2.png": "a"})
    assert traces_of(secrets) == []


def quick_hash(key, text):
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()


def test_a_guess_at_an_erased_id_cannot_be_tested_quickly(secrets):
    forget("--group", "MRN-4711")
    stored = json.loads(Path("site/forgotten.json").read_text())
    for guess in ("group mrn-4711", "path doe_left.png", "name doe_left"):
        quick = quick_hash(stored["key"], guess)
        assert quick not in stored["hashes"]
        slow = hashlib.scrypt(bytes.fromhex(quick), salt=stored["key"].encode(), n=2**13, r=8, p=1)
        assert slow[:32].hex() in stored["hashes"]


def test_stored_erasures_still_hold_and_lose_their_quick_hashes():
    make_site(["p1/0.png"], "--groups", "folder")
    for index, path in enumerate(["p2/1.png", "train/p3/visit1/2.png", "p4/3.png", "p5/4.png"], 1):
        put(IMAGES / path, index=index)
    image = content_id((IMAGES / "p4/3.png").read_bytes())
    texts = ("group p2", "group train/p3/visit1", f"image {image}")
    hashes = [quick_hash("k", text) for text in texts]
    Path("site/forgotten.json").write_text(
        json.dumps({"key": "k", "erasures": 1, "hashes": hashes})
    )
    assert check()["images"] == 2
    assert traces_of(hashes) == []
    forget("--group", "p5")
    assert check()["images"] == 1


def test_restoring_older_labels_brings_nobody_back(secrets):
    shutil.copy("site/labels.sqlite", "backup")
    forget("--group", "MRN-4711")
    shutil.copy("backup", "site/labels.sqlite")
    assert check()["images"] == 10
    assert traces_of(secrets) == []


def test_the_next_command_finishes_an_erasure_that_was_cut_short(secrets, monkeypatch):
    def stopped(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(erasure, "erase", stopped)
        forget("--group", "MRN-4711", status=1)
    assert traces_of(secrets)
    check()
    assert traces_of(secrets) == []


def test_one_image_goes_with_its_copies_and_earlier_versions_and_its_patient_stays(secrets):
    save_again(IMAGES / HERS[0], changed=True)
    Image.open(IMAGES / HERS[0]).save(IMAGES / "copy.bmp")
    check()
    assert "Erased 3 images" in forget("--image", IMAGES / HERS[0])
    assert (check()["images"], check()["requested"]) == (11, 2)
    assert traces_of(["doe_left", "copy.bmp", secrets[2]]) == []


def test_a_dicom_patient_is_told_from_a_namesake_and_later_scans_stay_out():
    for index, who in enumerate(["MRN7 north", "MRN7 north", "MRN7 south", "MRN8 north"]):
        put_dicom(IMAGES / f"scan{index}", index, *who.split())
    make_site([])
    as_released()
    assert "--issuer" in forget("--group", "MRN7", status=2)
    forget("--group", "MRN7", "--issuer", "north")
    put_dicom(IMAGES / "scan4", 4, "MRN7", "north")
    assert list(check()["passed_over"]) == ["scan0", "scan1", "scan4"]
    forget("--group", "MRN7")
    assert (check()["images"], traces_of(["mrn7", "scan[0124]"])) == (1, [])


def test_a_folder_patient_takes_unreadable_files_and_later_ones_along():
    make_site(["doe/1.png", "roe/2.png"], "--groups", "folder")
    (IMAGES / "doe/broken.png").write_bytes(b"half")
    forget("--group", "Doe")
    put(IMAGES / "doe/later.png", index=9)
    assert (check()["images"], traces_of(["(?<!un)doe"])) == (1, [])


def test_the_owners_own_files_in_the_site_folder_are_named_and_left(secrets):
    cli("site", "export", "site", "--out", "site/ask.csv")
    edit_config("guide: {}", "guide: {a: {examples: ../site-images/doe_left.png}}")
    named = [
        line.split(",")[0]
        for line in forget("--group", "MRN-4711").splitlines()
        if "Edit or" in line
    ]
    assert sorted(Path(path.strip()).suffix for path in named) == [".csv", ".png", ".yaml"]


@pytest.mark.parametrize(("typed", "status", "left"), [("\n", 1, 12), ("", 1, 12), ("y\n", 0, 10)])
def test_a_terminal_is_asked_first(secrets, monkeypatch, typed, status, left):
    terminal = io.StringIO(typed)
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", terminal)
    assert "for good? [y/N]" in forget("--group", "MRN-4711", status=status)
    assert check()["images"] == left


@pytest.mark.parametrize(
    "flags", [["--group", "MRN-47"], ["--group", "NA"], ["--image", "doe.png"]]
)
def test_what_the_site_does_not_have_is_refused(secrets, flags):
    forget(*flags, status=2)
    assert check()["images"] == 12
