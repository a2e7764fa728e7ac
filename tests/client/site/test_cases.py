"""Series and views at a site: each is one case, whose id and label outlast changes of its files."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from releases import unpack
from sites import (
    case_ids,
    check,
    cli,
    edit_config,
    groups,
    held_out,
    import_text,
    join,
    labels,
    make_site,
    problems,
    put,
    put_dicom,
    put_series,
    request,
    save_again,
)

import frugalfed
from frugalfed.client.site import cache, cases
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.frames import SiteFrames
from frugalfed.client.site.overlap import leave_out_shared
from frugalfed.client.store import images, pins
from frugalfed.core.errors import Refusal
from frugalfed.data.feature_cache import FeatureCache
from frugalfed.data.unlabelled import find_cases
from frugalfed.data.volumes import case_frames

IMAGES = Path("site-images")
EYES = [f"p{patient}_{side}.png" for patient in range(6) for side in ("left", "right")]
BY_PATIENT = {path: (path[:2], "") for path in EYES}


@pytest.fixture(scope="module")
def inputs():
    return frugalfed.configure("dataset=digits").dataset


@pytest.fixture
def series():
    """Three series of five slices. The first has a label, and the second is requested."""
    for number in range(3):
        put_series(IMAGES / f"ct{number}", number)
    make_site([])
    import_text("image,label\nct0/0.dcm,b")
    request(["ct1/3.dcm"])
    return case_ids()


def set_rule(rule):
    path = Path("site/site.yaml")
    others = [line for line in path.read_text().splitlines() if not line.startswith("cases:")]
    path.write_text("\n".join([*others, f"cases: {rule}"]))


def set_sides(**sides):
    ids = case_ids()
    with SiteFolder(Path("site")).writing() as db:
        images.set_sides(db, {ids[f"{name}.png"]: side for name, side in sides.items()})


def test_a_series_counts_once_and_its_scout_is_named(series):
    put_dicom(IMAGES / "ct0/scout.dcm", 90, "P0", Modality="CT", ImageType=["LOCALIZER"])
    found = check()
    assert [found[key] for key in ("cases", "images", "labelled", "requested")] == [3, 15, 1, 1]
    assert "scout" in found["passed_over"]["ct0/scout.dcm"]
    assert any("ct0/scout.dcm" in note for note in found["notes"])
    assert len(set(series.values())) == len(groups()) == 3
    with closing(sqlite3.connect("site/cache/thumbnails.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM thumbnails").fetchone() == (0,)


def test_a_site_gives_a_model_what_predict_does_and_writes_no_array(series, inputs):
    site = SiteFolder(Path("site"))
    source = SiteFrames(site, [series["ct1/0.dcm"]], inputs)
    (case,) = find_cases(IMAGES / "ct1").cases
    assert np.array_equal(source.case(0).pixels, case_frames(IMAGES / "ct1", case, inputs).pixels)
    assert cache.thumbnail(site, series["ct1/0.dcm"]).size == (8, 8)
    assert not list(site.cache.glob("*.npy"))
    with pytest.raises(Refusal, match="frozen"):
        source.images()
    put_dicom(IMAGES / "ct1/0.dcm", 99, "P9")
    with pytest.raises(Refusal) as refused:
        source.case(0)
    assert "ct1" not in str(refused.value)


@pytest.mark.parametrize("how", ["moved", "anonymised", "copied, then deleted"])
def test_a_series_stays_the_same_case(series, how):
    if how == "anonymised":
        put_series(IMAGES / "new", 0, patient="X", SeriesInstanceUID="9.9")
    else:
        shutil.copytree(IMAGES / "ct0", IMAGES / "new")
    if "copied" in how:
        assert (check()["cases"], "duplicates" in problems()) == (3, True)
    shutil.rmtree(IMAGES / "ct0")
    assert case_ids()["new/0.dcm"] == series["ct0/0.dcm"]
    assert labels()["new/3.dcm"] == "b"
    assert "new" not in problems()


@pytest.mark.parametrize("change", ["gained 1 file", "lost 1 file (ct0/6.dcm)"])
def test_a_series_that_changes_is_named_and_keeps_its_label_but_not_its_features(series, change):
    ids = [series["ct0/0.dcm"], series["ct1/0.dcm"]]
    features = FeatureCache(Path("site/cache"), "x")
    features.write(ids, np.ones((2, 3)))
    if "gained" in change:
        put_series(IMAGES / "ct0", 0, slices=[5])
    else:
        (IMAGES / "ct0/6.dcm").unlink()
    assert f"ct0 has {change}, and keeps its label, b" in problems()
    assert (case_ids()["ct0/0.dcm"], labels()["ct0/0.dcm"]) == (ids[0], "b")
    assert features.read(ids, 3)[1].tolist() == [0]
    assert cases.accept_changes(SiteFolder(Path("site"))) == 1
    assert "keeps its label" not in problems()
    assert ("missing after ct0/3.dcm" in problems()) == ("lost" in change)


def test_series_vanish_as_cases():
    for number in range(5):
        put_series(IMAGES / f"ct{number}", number)
    make_site([])
    shutil.move(IMAGES / "ct0", "away")
    assert "vanished" not in problems()
    for number in range(1, 5):
        shutil.rmtree(IMAGES / f"ct{number}")
    shutil.move("away", IMAGES / "ct0")
    assert "4 cases have vanished (ct" in problems()


def test_a_series_that_is_encoded_again_keeps_its_side_and_is_offered_its_label(series):
    with SiteFolder(Path("site")).writing() as db:
        images.set_sides(db, {series["ct0/0.dcm"]: images.HOLD_OUT})
    put_series(IMAGES / "ct0", 0, patient="X", name="c")
    assert "ct0/0.dcm" in held_out()
    assert not labels()
    assert "Carried 1 label" in cli("site", "check", "site", "--carry-over")
    assert labels()["ct0/3.dcm"] == "b"


def test_no_slice_takes_its_series_label_which_comes_back_with_the_series(series):
    held = held_out()
    set_rule("file")
    assert (check()["cases"], labels(), held_out()) == (15, {}, held)
    assert "ct0, labelled b, has been divided" in problems()
    set_rule("null")
    assert (case_ids(), check()["labelled"], check()["requested"]) == (series, 1, 1)


def test_a_stored_site_keeps_its_slices_and_takes_clips_when_it_is_told_to():
    unpack("0.2.0", only=["north"])
    before = check("north")["cases"]
    put_series("north-images/ct", 0)
    frames = [Image.new("L", (8, 8), shade) for shade in (0, 100, 200)]
    frames[0].save("north-images/clip.gif", save_all=True, append_images=frames[1:])
    Path("sheet.csv").write_text("image,label\nct/0.dcm,a\nct/3.dcm,b")
    cli("site", "import", "north", "sheet.csv")
    found = check("north")
    assert [labels("north")[path] for path in ("ct/0.dcm", "ct/3.dcm")] == ["a", "b"]
    assert found["cases"] == before + 5
    assert "5 slices of 1 series are each a case" in "\n".join(found["notes"])
    assert "multi_frame: true" in found["passed_over"]["clip.gif"]
    edit_config("format: 2", "format: 2\nmulti_frame: true\ncases: series", "north")
    assert check("north")["cases"] == before + 2


def test_joining_keeps_labels_requests_and_the_hold_out_apart():
    make_site(EYES)
    import_text("image,label\np0_left,a\np1_left,b\np1_right,b\np2_left,a\np2_right,c", "--by", "x")
    import_text("image,label\np0_left,a", "--by", "y")
    request(["p3_left.png", "p3_right.png", "p4_right.png"])
    set_sides(p4_left="hold_out", p4_right="train", p5_left="hold_out", p5_right="hold_out")
    join(BY_PATIENT)
    found = check()
    assert [found[key] for key in ("cases", "labelled", "requested")] == [6, 2, 2]
    assert "p2 joins images with different labels (p2_left.png: a, p2_right.png: c)" in problems()
    assert "p0 has gained 1 file, and keeps its label, a" in problems()
    assert "p1 has" not in problems()
    assert "1 case left the hold-out" in "\n".join(found["notes"])
    assert held_out() & set(EYES[8:]) == set(EYES[10:])
    import_text("image,label\np0_right,c\np2_left,b", "--by", "z")
    expected = {"p0": "a", "p1": "b", "p2": "b"}  # two readers of p0 outvote the third
    assert labels() == {path: expected[path[:2]] for path in EYES[:6]}
    assert "different labels" not in problems()


def test_views_with_different_findings_give_their_case_all_of_them():
    make_site(EYES, classes="a,b,c")
    edit_config("findings: false", "findings: true")
    import_text("image,label\np0_left,a\np0_right,c|?b")
    join(BY_PATIENT)
    assert labels()["p0_left.png"] == "a|c|?b"
    assert (check()["labelled"], check()["per_class"]) == (1, {"a": 1, "b": 0, "c": 1})


def test_a_sheets_case_outlasts_renames_and_other_pictures_and_gains_views():
    make_site(EYES)
    join(BY_PATIENT)
    import_text("image,label,patient\np0_left,b,mrn1\np1_left,,mrn1")
    before = case_ids()["p0_left.png"]
    (IMAGES / "p0_left.png").rename(IMAGES / "moved.png")
    save_again(IMAGES / "p0_right.png", changed=True)
    put(IMAGES / "third.png", index=40)
    join({"third.png": ("P0", "wide")})
    own = {"moved.png", "p0_right.png", "third.png"}
    assert {path for path, case in case_ids().items() if case == before} == own
    assert labels() == dict.fromkeys(own, "b")
    assert len(groups()) == 5


@pytest.mark.parametrize("trained_meanwhile", [False, True])
def test_a_mistyped_rule_costs_nothing_unless_a_run_trains_on_it(trained_meanwhile):
    make_site(EYES)
    set_rule("^(p.)_")
    import_text("image,label,patient\np0_left,a,one\np1_left,b,two")
    set_sides(p0_left="train", p1_left="hold_out")
    before = case_ids(), labels(), groups(), held_out()
    with SiteFolder(Path("site")).writing() as db:
        pins.record(db, "run", "name", 1)
    set_rule("^(p)")
    assert (check()["cases"], held_out()) == (1, set())
    if trained_meanwhile:
        with SiteFolder(Path("site")).writing() as db:
            pins.record(db, "run", "name", 2)
    set_rule("^(p.)_")
    assert (case_ids(), labels(), groups()) == before[:3]
    assert held_out() == (set() if trained_meanwhile else before[3])
    with SiteFolder(Path("site")).reading() as db:
        assert (before[0]["p1_left.png"] in pins.trained_on(db, "run")) == trained_meanwhile


def test_the_parts_that_most_cases_share_are_found_and_join_later_files():
    make_site(EYES)
    join(BY_PATIENT)
    cases.find_parts(SiteFolder(Path("site")))
    assert SiteFolder(Path("site")).config.form.parts == ("left", "right")
    put(IMAGES / "p9_left.png", index=40)
    assert "lacks the part right" in problems()
    alone = case_ids()["p9_left.png"]
    put(IMAGES / "p9_right.png", index=41)
    assert (case_ids()["p9_right.png"], check()["cases"]) == (alone, 7)


def test_a_pilot_does_not_score_a_series_that_another_site_has_most_of():
    put_series("site-images/ct", 0, slices=range(7))
    put_series("other-images/ct", 0, patient="X", slices=range(7), SeriesInstanceUID="9.9")
    for name, side in (("site", images.HOLD_OUT), ("other", images.TRAIN)):
        make_site([], name=name)
        with SiteFolder(Path(name)).writing() as db:
            images.set_sides(db, {images.known(db)[0].id: side})
    with SiteFolder(Path("other")).reading() as db:
        slices = [each for each in images.every(db) if each.joined]
    Path("other-images", max(slices, key=lambda each: each.pixels).last_path).unlink()
    assert check("other")["images"] == 6
    (line,) = leave_out_shared([Path("site"), Path("other")], "run")
    assert "site is not scored on 1 held-out case (ct)" in line
