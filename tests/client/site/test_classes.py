from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sites import (
    check,
    cli,
    edit_config,
    history,
    import_text,
    labels,
    make_site,
    problems,
    read_csv,
    write_csv,
)

from frugalfed.client.site.classes import add
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder

SHEET = "image,label\n1.png,b\n2.png,b\n3.png,c"


@pytest.fixture(autouse=True)
def _site():
    make_site(["a/0.png", "1.png", "2.png", "3.png"])
    import_text(SHEET)


def classes(*flags, status=0):
    return cli("site", "classes", "site", *flags, status=status)


def answer(*names):
    cli("site", "export", "site", "--out", "ask.csv")
    rows = sorted(read_csv("ask.csv"), key=lambda row: row["image"])
    write_csv("ask.csv", [row | {"label": name} for row, name in zip(rows, names, strict=True)])
    cli("site", "import", "site", "ask.csv")
    return [row["image"] for row in rows]


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        (["--add", "no"], {"a": 1, "b": 2, "c": 1, "no": 0}),
        (["--rename", "a", "<=5 mm, flat"], {"<=5 mm, flat": 1, "b": 2, "c": 1}),
        (["--rename", "b", "B"], {"a": 1, "B": 2, "c": 1}),
        (["--merge", "a,b", "ab"], {"ab": 3, "c": 1}),
        (["--merge", "a,c", "c"], {"c": 2, "b": 2}),
        (["--merge", "a", "b"], {"b": 3, "c": 1}),
    ],
)
def test_adding_renaming_and_merging_keep_every_label_and_the_old_sheet_still_imports(
    flags, counts
):
    before = history()
    assert "every site" in classes(*flags)
    import_text(SHEET)
    assert (list(check()["per_class"].items()), history()) == (list(counts.items()), before)


def test_classes_that_are_added_at_once_are_all_kept():
    opened = [SiteFolder(Path("site")) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, opened, "wxyz"))
    assert sorted(SiteConfig.read(Path("site")).classes) == list("abcwxyz")


def test_a_split_requests_the_old_labels_again_and_keeps_their_history():
    before = history()
    assert "Requested 2 images again" in classes("--split", "b", "x,y")
    assert labels() == {"a/0.png": "a", "3.png": "c"}
    assert history()[: len(before)] == before
    assert "Sheet" not in problems()
    assert answer("x", "y") == ["1.png", "2.png"]
    assert check() | {"per_class": {"a": 1, "x": 1, "y": 1, "c": 1}, "problems": []} == check()


def test_a_part_may_keep_the_name_and_only_a_new_answer_gives_it():
    classes("--split", "b", "b,y")
    assert "imported before that class was split" in import_text(SHEET)
    assert check()["requested"] == 2
    answer("b", "y")
    assert check()["per_class"] == {"a": 1, "b": 1, "y": 1, "c": 1}


def test_a_folders_label_does_not_come_back_after_a_split():
    classes("--split", "a", "a,z")
    assert (check()["per_class"]["a"], check()["requested"]) == (0, 1)


def test_splitting_what_was_merged_asks_only_for_the_labels_given_since():
    classes("--merge", "a,b", "ab")
    import_text("image,label\n3.png,ab")
    assert "Requested 1 image again" in classes("--split", "ab", "a,b")
    assert check()["per_class"] == {"a": 1, "b": 2, "c": 0}


def test_a_merge_ends_a_disagreement_between_its_parts():
    import_text("image,label,annotator\na/0.png,b,R1\na/0.png,c,R2")
    assert "disagree" in problems()
    classes("--merge", "b,c", "bc")
    assert "disagree" not in problems()


def test_a_class_that_was_split_by_hand_gets_the_right_advice():
    edit_config("- b\n", "- x\n- y\n")
    assert "`site classes` and --rename, --merge or --split" in problems()
    classes("--split", "b", "x,y")
    assert (check()["requested"], "is no class" in problems()) == (2, False)


@pytest.mark.parametrize("written", ["classes:\n- a\n- b\n- c\n", "classes: [a, b, c]\n"])
def test_site_yaml_keeps_its_comments_and_its_guide(written):
    edit_config("classes:\n- a\n- b\n- c\n", f"# agreed in May\n{written}# ask Zoë\n")
    edit_config("aliases: {}\n", "")
    edit_config("guide: {}", "guide:\n  b: {note: raised}")
    classes("--split", "b", "x,y")
    classes("--rename", "x", "no")
    assert all(
        line in Path("site/site.yaml").read_text() for line in ("# agreed in May\n", "# ask Zoë\n")
    )
    config = SiteConfig.read(Path("site"))
    assert (config.classes, config.guide["y"].note) == (("a", "no", "y", "c"), "raised")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--add", "B"], "--split"),
        (["--add", ""], "give each a name"),
        (["--rename", "a", "b"], "--merge"),
        (["--rename", "z", "y"], "Choose from"),
        (["--merge", "a,b,c", "all"], "left as they are"),
        (["--split", "b", "x"], "--rename"),
        (["--split", "b", "x,X,y"], "letter case"),
    ],
)
def test_a_change_that_makes_no_sense_changes_nothing(flags, advice):
    before = check()
    assert advice in classes(*flags, status=2)
    assert check() == before
