"""Whose label stands."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sites import (
    answer_requests,
    check,
    cli,
    deal_evenly,
    edit_config,
    held_out,
    history,
    import_text,
    labels,
    make_site,
    problems,
    read_csv,
    request,
    write_csv,
)

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import answers, schema
from frugalfed.client.store.standing import Vote, standing


@pytest.mark.parametrize(
    ("given", "label"),
    [
        ("1a 2a 3b", "a"),
        ("1a 1b", "b"),
        ("1a 2b", None),
        ("1a 2b 3b", "b"),
        ("1a 2b 3c 4a", "a"),
        ("1a 2b 1b", "b"),
        ("1a 2?", "a"),
        ("1a 1?", None),
        ("*a 1b", "b"),
        ("1b *a", "b"),
        ("*a *b", "b"),
        ("*a 1?", "a"),
        ("*a 1a 2b", None),
        ("1a 2a !b", "b"),
        ("!b 1a", "b"),
        ("!b 1a 2a", "a"),
        ("*a !?", None),
        ("1A 2a 3b", "a"),
    ],
)
def test_the_rule(given, label):
    """A digit is a reader, `*` the folder, `!` a ruling, `?` cannot tell, and `A` an old name."""
    votes = [
        Vote(who, None if said == "?" else said, who == "*", who == "!", None)
        for who, said in given.split()
    ]
    assert standing(votes, str.lower).label == label


def say(label, who, *flags, image="0.png"):
    return import_text(f"image,label\n{image},{label}", "--by", who, *flags)


def exported_for(who):
    cli("site", "export", "site", "--for", who, "--out", "ask.csv")
    return read_csv("ask.csv")


def test_a_tie_has_no_label_and_goes_to_another_reader_without_holding_a_run_up():
    make_site(["0.png"])
    request(["0.png"])
    say("a", "R1")
    assert "disagree on 0.png: R1 says a, R2 says b. It has no label" in say("b", "R2")
    found = check()
    assert [found[key] for key in ("labelled", "cannot_tell", "requested")] == [0, 0, 0]
    assert "disagree" in problems()
    assert (len(exported_for("R1")), len(exported_for("R3"))) == (0, 1)
    assert "with --by NAME" in import_text("image,label\n0.png,a")
    say("a", "R3")
    assert (labels(), check()["to_read_again"]) == ({"0.png": "a"}, 0)
    assert "disagree" not in problems()
    assert "R2 says b" in check()["outvoted"][0]


def test_votes_are_counted_by_class_whatever_its_name_was():
    make_site(["0.png"])
    say("a", "R1")
    cli("site", "classes", "site", "--rename", "a", "x")
    say("x", "R2")
    say("b", "R3")
    say("b", "R4")
    assert check()["labelled"] == 0
    cli("site", "classes", "site", "--merge", "x,b", "y")
    assert (check()["per_class"]["y"], check()["outvoted"]) == (1, [])


@pytest.mark.parametrize("first", ["folder", "init", "import"])
def test_any_reader_overrules_what_came_with_the_images(first):
    path = "a/0.png" if first == "folder" else "0.png"
    Path("first.csv").write_text(f"image,label\n{path},a")
    make_site([path], *(["--labels", "first.csv", "--by", "Lab"] if first == "init" else []))
    cli("site", "import", "site", "first.csv")
    say("b", "R1", image=path)
    cli("site", "import", "site", "first.csv")
    assert labels() == {path: "b"}
    Path("site-images/c").mkdir()
    Path("site-images", path).rename("site-images/c/0.png")
    assert labels() == {"c/0.png": "b"}


@pytest.mark.parametrize("flags", [("R1",), ("Lead", "--settle")])
def test_a_fast_clock_does_not_beat_a_later_correction(flags):
    make_site(["0.png"])
    with SiteFolder(Path("site")).writing() as db:
        (image,) = db.execute("SELECT id FROM images").fetchone()
        answers.record(db, answers.Answer(image, "a", "R1", "page", at="9999-01-01"))
    say("b", *flags)
    assert labels() == {"0.png": "b"}


def test_a_share_of_the_requests_and_all_of_the_hold_out_are_read_twice():
    paths = [f"{index}.png" for index in range(40)]
    make_site(paths)
    deal_evenly()
    request(paths)
    import_text("image,label\n" + "\n".join(f"{path},a" for path in paths), "--by", "R1")
    assert exported_for("R2") == []
    edit_config("read_hold_out_twice: false", "read_hold_out_twice: true")
    assert {row["image"] for row in exported_for("R2")} == held_out()
    edit_config("read_twice: 0", "read_twice: 0.5 #")
    assert exported_for("R1") == []
    rows = exported_for("R2")
    assert 8 + 8 <= len(rows) <= 8 + 24
    write_csv("ask.csv", [row | {"label": "b" if row is rows[0] else "a"} for row in rows])
    cli("site", "import", "site", "ask.csv", "--by", "R2")
    found = check()
    assert (found["to_read_again"], found["labelled"]) == (1, 39)
    agreed = f"R1 and R2 agree on {len(rows) - 1} of {len(rows)} images (kappa 0.00)."
    assert agreed in found["notes"]


def test_a_dry_run_says_what_would_change_and_changes_nothing():
    make_site(["a/0.png", "1.png"])
    before = history(), check()
    shown = import_text("image,label,patient\na/0.png,b,p1\n1.png,c,p1", "--dry-run")
    assert "first label: 1. With another label than before: 1" in shown
    assert "a/0.png: from a to b" in shown
    assert "row 2" in import_text("image,label\n1.png,x", "--dry-run", status=2)
    assert (history(), check()) == before


def test_a_stored_site_keeps_every_answer_and_lists_the_labels_that_change(monkeypatch):
    make_site(["0.png", "1.png", "2.png"])
    with SiteFolder(Path("site")).reading() as db:
        ids = [image for (image,) in db.execute("SELECT image FROM files ORDER BY path")]
    given = [(image, "c", "me", "first.csv") for image in ids]
    given += [(ids[0], "a", "R1", "page"), (ids[0], "a", "R2", "page"), (ids[0], "b", "R3", "page")]
    given += [(ids[1], "b", "R1", "page")]
    Path("site/labels.sqlite").unlink()
    with closing(sqlite3.connect("site/labels.sqlite")) as db, db, monkeypatch.context() as patch:
        patch.setattr(schema, "FORMAT", 2)
        schema.upgrade(db)
        db.executemany(
            "INSERT INTO answers (image, label, who, source, at) VALUES (?,?,?,?,0)", given
        )
        db.executemany(
            "INSERT INTO labels (image, label) VALUES (?, ?)", zip(ids, "bbc", strict=True)
        )
    assert labels() == {"0.png": "a", "1.png": "b", "2.png": "c"}
    assert len(history()) == len(given)
    (changed,) = (line for line in check()["problems"] if "latest answer won" in line)
    assert changed.startswith("0.png had b")
    say("a", "Lead", "--settle")
    assert "latest answer won" not in problems()


def test_a_sheet_of_nobodys_labels_does_not_replace_the_answer_to_a_request():
    make_site(["0.png"])
    request(["0.png"])
    answer_requests("site")
    assert "row 2: it would replace a" in import_text("image,label\n0.png,b", status=2)
    say("b", answers.this_user())
    assert labels() == {"0.png": "b"}
