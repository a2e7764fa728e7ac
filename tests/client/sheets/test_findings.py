"""A site of findings: whose word stands on each, and what a change of the list does."""

import json
from pathlib import Path

import pytest
from sites import (
    check,
    cli,
    import_text,
    labels,
    make_site,
    problems,
    put,
    read_csv,
    request,
    write_csv,
)

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import answers, files, requests
from frugalfed.client.store import labels as stored

PATHS = [f"{index}.png" for index in range(4)]


@pytest.fixture(autouse=True)
def site():
    for index, path in enumerate(PATHS):
        put(f"site-images/{path}", index=index)
    cli("site", "init", "site", "--images", "site-images", "--findings", "a,b,c")


def give(who, *given, flags=()):
    rows = "".join(f"{path},{label}\n" for path, label in zip(PATHS, given, strict=False))
    return import_text(f"image,label\n{rows}", "--by", who, *flags)


def change(*words):
    return cli("site", "classes", "site", *words)


def test_each_finding_has_its_own_majority_and_a_tie_counts_neither_way():
    give("R1", "a|b", "?a")
    give("R2", "a|c", "a")
    assert labels() == {"0.png": "a|?b|?c", "1.png": "a"}
    assert "on b, R1 says present, R2 says absent; on c," in problems()
    assert check()["to_read_again"] == 1
    give("R3", "b")
    assert labels()["0.png"] == "a|b"
    assert (check()["to_read_again"], len(check()["outvoted"])) == (0, 1)


def test_a_ruling_on_one_finding_leaves_the_others_and_a_dry_run_changes_nothing():
    give("R1", "a|b")
    give("R2", "a|c")
    shown = import_text("image,b\n0.png,1", "--settle", "--dry-run")
    assert "0.png: from a|?b|?c to a|b|?c" in shown
    assert labels() == {"0.png": "a|?b|?c"}
    import_text("image,b\n0.png,1", "--settle")
    assert labels() == {"0.png": "a|b|?c"}


def test_a_reader_overrules_the_first_sheet_only_where_they_can_tell():
    import_text("image,label\n0.png,a|b")
    give("R1", "c|?b")
    assert labels() == {"0.png": "b|c"}


def test_agreement_is_by_finding():
    give("R1", "a", "a|b", "none", "?c")
    give("R2", "a", "a", "b", "c")
    agreed = "R1 and R2 agree on a in 4 of 4 images, b in 2 of 4 images, c in 3 of 3 images."
    assert agreed in check()["notes"]


def test_a_request_stays_open_until_each_finding_has_been_asked():
    request(PATHS[:1], probabilities={"a": 0.9, "b": 0.2, "c": 0.6})
    with SiteFolder(Path("site")).writing() as db:
        image = files.by_path(db)["0.png"].image
        assert requests.guessed_classes(db, "0" * 32, 1) == {image: "a|c"}
        for name, label in (("a", "a"), ("b", "none")):
            answers.record(db, answers.Answer(image, label, "R1", "page", asked=(name,)))
        assert stored.unasked(db) == {image: {"c"}}
        assert (stored.standing(db), stored.read_by(db, "R1")) == ({image: "a|?c"}, set())
        answers.record(db, answers.Answer(image, "?c", "R1", "page", asked=("c",)))
        assert (requests.open_requests(db), stored.read_by(db, "R1")) == ({}, {image})


def test_an_added_finding_is_unknown_in_earlier_answers_and_in_their_sheet():
    request(PATHS[:2])
    give("R1", "a", "none")
    change("--add", "d")
    assert labels() == {"0.png": "a|?d", "1.png": "?d"}
    assert check()["requested"] == 0
    assert "Imported 0 labels" in give("R1", "a", "none")
    give("R1", "a|d", "none")  # this sheet knows of d, so its silence on it is an answer
    assert labels() == {"0.png": "a|d", "1.png": "none"}


def test_an_export_from_before_a_finding_was_added_says_nothing_of_it():
    request(PATHS[:2])
    assert "joined by |" in cli("site", "export", "site", "--out", "ask.csv")
    change("--add", "d")
    first, second = read_csv("ask.csv")
    write_csv("ask.csv", [first | {"label": "b; a"}, second | {"label": "d"}])
    cli("site", "import", "site", "ask.csv")
    assert labels() == {"0.png": "a|b|?d", "1.png": "d"}
    assert check()["requested"] == 1


def test_renamed_merged_and_removed_findings():
    give("R1", "a|b", "b|?c", "none")
    change("--rename", "a", "x")
    change("--merge", "b,c", "y")
    assert labels() == {"0.png": "x|y", "1.png": "y", "2.png": "none"}
    assert "Requested 0 images" in change("--split", "y", "b,c")
    change("--remove", "b")
    assert labels() == {"0.png": "x", "1.png": "?c", "2.png": "none"}
    assert any("not used: b" in note for note in check()["notes"])
    change("--add", "b")
    assert labels() == {"0.png": "b|x", "1.png": "b|?c", "2.png": "none"}


def test_a_merged_finding_is_not_absent_where_a_part_was_never_asked():
    give("R1", "a", "b")
    change("--add", "d")
    change("--merge", "a,d", "x")
    assert labels() == {"0.png": "x", "1.png": "b|?x"}


@pytest.mark.parametrize("parts", ["x,y", "a,y"])
def test_a_split_asks_again_where_the_finding_was_present_and_keeps_the_others(parts):
    first, second = parts.split(",")
    request(PATHS[:2])
    give("R1", "a|b", "b")
    give("R2", "a|b")
    give("R3", "b")
    assert "Requested 1 image again" in change("--split", "a", parts)
    assert labels() == {"0.png": f"b|?{first}|?{second}", "1.png": "b"}
    assert check()["requested"] == 1
    give("R1", "b|y")
    assert (labels()["0.png"], check()["requested"]) == ("b|y", 0)


def test_folders_give_findings():
    for path, index in (("a/5.png", 5), ("b/5.png", 5), ("c;a/6.png", 6), ("Normal/7.png", 7)):
        put(f"site-images/{path}", index=index)
    assert labels() == {
        "a/5.png": "a|b",
        "b/5.png": "a|b",
        "c;a/6.png": "a|c",
        "Normal/7.png": "none",
    }
    assert "folder" not in problems()


def test_label_studio_offers_several_choices_and_they_come_back():
    request(PATHS[:3])
    cli("site", "export", "site", "--out", "ask.json")
    config = Path("ask_config.xml").read_text()
    assert all(text in config for text in ('choice="multiple"', 'value="none"', 'value="?b"'))
    tasks = json.loads(Path("ask.json").read_text())
    for task, chosen in zip(tasks, (["c", "a", "?b"], ["none"]), strict=False):
        result = [{"type": "choices", "from_name": "label", "value": {"choices": chosen}}]
        task["annotations"] = [{"id": 1, "completed_by": 1, "result": result}]
    Path("back.json").write_text(json.dumps(tasks))
    cli("site", "import", "site", "back.json")
    flat = {"annotator": 1, "annotation_id": 2, "label": json.dumps({"choices": ["a", "b"]})}
    write_csv("back.csv", [tasks[2]["data"] | flat])
    cli("site", "import", "site", "back.csv")
    assert labels() == {"0.png": "a|c|?b", "1.png": "none", "2.png": "a|b"}


@pytest.mark.parametrize("text", ["image,label\n1,a|b", "image,label,label2,label3\n1,a,b,c"])
def test_a_sheet_of_findings_makes_no_site_of_classes(text):
    Path("sheet.csv").write_text(text)
    assert "--findings" in make_site(["1.png"], "--labels", "sheet.csv", name="other", status=2)
    assert not Path("other").exists()


def test_a_bar_makes_no_class():
    assert "--findings" in make_site(["1.png"], name="other", classes="a|b,c", status=2)
