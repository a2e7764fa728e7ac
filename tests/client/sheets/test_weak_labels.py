"""Labels from reports: kept with their confidence, and apart from what readers say."""

from pathlib import Path

import pytest
from sites import (
    check,
    cli,
    deal_evenly,
    held_out,
    history,
    import_text,
    labels,
    make_site,
    put,
    read_csv,
    request,
    traces_of,
)

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import files, weak_labels

PATHS = [f"{index}.png" for index in range(10)]


@pytest.fixture
def site():
    make_site(PATHS)


def weak(of=weak_labels.standing):
    with SiteFolder(Path("site")).reading() as db:
        given = of(db)
        return {path: given[e.image] for path, e in files.by_path(db).items() if e.image in given}


def sheet_of(*cells, header="image,label,confidence"):
    return "\n".join([header, *(f"{path},{row}" for path, row in zip(PATHS, cells, strict=False))])


@pytest.mark.usefixtures("site")
def test_weak_labels_replace_no_answer_end_no_request_and_fill_no_hold_out():
    deal_evenly()
    request(PATHS[:9])
    import_text(sheet_of(*["a"] * 8, header="image,label"))
    before = labels(), history(), cli("site", "hold-out", "site")
    assert "Imported 10 weak labels" in import_text(sheet_of(*["b,0.7"] * 10), "--weak")
    assert (labels(), history(), cli("site", "hold-out", "site")) == before
    assert (check()["requested"], check()["weak"]) == (1, 10)
    cli("site", "export", "site", "--out", "ask.csv")
    assert [row["label"] for row in read_csv("ask.csv")] == [""]
    assert len(held_out()) == 2
    assert weak(weak_labels.for_training) == dict.fromkeys(set(PATHS) - held_out(), ("b", 0.7))


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize(
    "cells",
    [("0.9", "0.01", ""), ('"0,9"', "1e-2", ""), ("90", "1", ""), ("90 %", "1%", "45.5%")],
)
def test_confidences_are_shares_or_percent_and_a_blank_one_is_the_mean(cells):
    import_text(sheet_of(*(f"a,{cell}" for cell in cells)), "--weak")
    assert [sure for _, sure in weak().values()] == pytest.approx([0.9, 0.01, 0.455])


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize(
    "cells", [("0.5", "high"), ("0.5", "-0.1"), ("0.5", "0.6", "70"), ("1", "4", "5")]
)
def test_what_is_no_confidence_is_a_bad_row(cells):
    shown = import_text(sheet_of(*(f"a,{cell}" for cell in cells)), "--weak", status=2)
    assert f"{cells[-1]!r} is no confidence" in shown
    assert weak() == {}


@pytest.mark.usefixtures("site")
def test_the_latest_stands_a_dry_run_shows_it_and_a_plain_import_names_the_confidences():
    import_text(sheet_of("a,1", "a,1", "a,1"), "--weak")
    later = sheet_of("a,1", "b,0.5", "cannot tell,")
    shown = import_text(later, "--weak", "--dry-run")
    assert "1 seen before" in shown
    assert "1.png: from a to b" in shown
    assert weak()["1.png"] == ("a", 1)
    import_text(later, "--weak")
    assert weak() == {"0.png": ("a", 1), "1.png": ("b", 0.5)}
    assert "confidences are not kept" in import_text(later, "--dry-run")
    assert "overrules nobody" in import_text(later, "--weak", "--settle", status=2)


@pytest.mark.usefixtures("site")
def test_weak_labels_follow_a_renamed_class_and_end_with_a_split_one():
    import_text(sheet_of("a,1", "b,1"), "--weak")
    cli("site", "classes", "site", "--rename", "a", "x")
    cli("site", "classes", "site", "--split", "b", "b,y")
    assert weak() == {"0.png": ("x", 1)}


@pytest.mark.usefixtures("site")
def test_a_forgotten_image_leaves_no_weak_label():
    import_text(sheet_of("a,1"), "--weak")
    with SiteFolder(Path("site")).reading() as db:
        (image,) = weak_labels.standing(db)
    cli("site", "forget", "site", "--image", "0.png")
    assert "Left out 1 row" in import_text(sheet_of("a,1"), "--weak")
    assert (check()["weak"], traces_of([image])) == (0, [])


def test_weak_findings_can_come_with_the_images_and_a_column_at_a_time():
    put("images/0.png")
    Path("reports.csv").write_text("image,finding,confidence\n0.png,a,80\n0.png,b,60")
    flags = "--images", "images", "--findings", "a,b,c", "--labels", "reports.csv", "--weak"
    cli("site", "init", "site", *flags)
    assert (weak(), labels()) == ({"0.png": ("a|b", pytest.approx(0.7))}, {})
    import_text("image,b,c\n0.png,0,-1", "--weak")
    assert weak() == {"0.png": ("a|?c", 1)}
