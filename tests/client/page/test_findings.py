"""Findings on the page: ticked for one case, or asked one at a time in the grid."""

from pathlib import Path

import pytest
from pages import (
    FAULTS,
    PHONE,
    hear,
    image_id,
    in_grid,
    name,
    numbered_site,
    on_screen,
    press,
    press_at,
    saved,
    settle,
)
from playwright.sync_api import expect
from sites import check, cli, edit_config, history, import_text, labels

from frugalfed.client.page.desk import Seat
from frugalfed.client.page.review import Review
from frugalfed.client.page.service import Exchange, GridWanted, Service
from frugalfed.client.page.sitting import Change
from frugalfed.client.site.folder import SiteFolder

A = Seat("A", "")
ALL = ["a", "b", "c"]


def findings_site(count, **asked):
    numbered_site(count, findings=True, **asked)
    return Service(SiteFolder(Path("site")))


def send(service, number=0, **change):
    changes = [Change(image=image_id(name(number)), **change)]
    return service.exchange(A, Exchange(changes=changes))


def change_findings(*change):
    cli("site", "classes", "site", *change)


def test_a_request_is_open_until_every_finding_has_been_asked():
    service = findings_site(1)
    wanted = GridWanted(size=12, without=[], finding="b")
    for finding, label, standing in (
        ("b", "b", "b|?a|?c"),
        ("c", None, "b|?a|?c"),
        ("a", "none", "b|?c"),
    ):
        assert check()["requested"] == 1
        assert service.next_grid(A, wanted)["finding"] == finding
        send(service, label=label, asked=[finding], grid=True)
        assert labels() == {"0.png": standing}
    assert (check()["requested"], service.next_grid(A, wanted)) == (0, {"images": []})


def test_the_grid_does_not_ask_what_an_answer_on_its_way_says():
    service = findings_site(2)
    unsaved = {image_id("0.png"): ["a"], image_id("1.png"): None}
    dealt = service.next_grid(A, GridWanted(size=12, without=[], unsaved=unsaved))
    assert dealt == {"images": [image_id("0.png")], "finding": "b"}


@pytest.mark.parametrize(
    ("change", "label", "asked", "standing"),
    [
        (("--add", "d"), "a", ALL, "a|?d"),
        (("--rename", "a", "e"), "a|?b", ALL, "e|?b"),
        (("--merge", "a,b", "e"), "b", ALL, "e"),
        (("--merge", "a,b", "e"), "none", ["a"], None),  # b was never looked for
        (("--split", "a", "a,e"), "a|c", ALL, None),
        (("--split", "a", "d,e"), "c", ALL, "c|?d|?e"),
    ],
)
def test_a_late_answer_says_no_more_than_its_reader_saw(change, label, asked, standing):
    service = findings_site(1)
    change_findings(*change)
    reply = send(service, label=label, asked=asked)
    assert (labels().get("0.png"), bool(reply["refused"])) == (standing, standing is None)


def test_two_tabs_of_one_reader_may_each_answer_another_finding():
    service = findings_site(1)
    send(service, label="a", asked=["a"], heard=0)
    assert not send(service, label="none", asked=["b"], heard=0)["refused"]
    assert send(service, label="b", asked=ALL, heard=0)["refused"]
    assert labels() == {"0.png": "a|?c"}


def test_a_guess_lists_the_likely_findings_and_ends_when_the_list_grows():
    service = findings_site(1, probabilities={"a": 0.9, "b": 0.4, "c": 0.6})
    image = image_id("0.png")
    assert service.guesses("A", [image]) == {image: ("a|c", "a, c")}
    assert [service.guesses("A", [image], each)[image].label for each in "ab"] == ["a", "none"]
    change_findings("--add", "d")
    assert service.guesses("A", [image]) == {image: None}


def test_keys_tick_findings_and_enter_alone_never_says_none(server, visit):
    findings_site(5, probabilities={"a": 0.1, "b": 0.9, "c": 0.1})
    page = visit(server.start().link, PHONE)
    press(page, "Enter", "1", "1", "Enter")
    expect(page.locator("#word")).to_contain_text("Nothing is ticked")
    assert (labels(), on_screen(page), page.evaluate(FAULTS)) == ({}, 0, [])
    press(page, "3", "1", "?", "2", "Enter", "0")
    assert labels() == {"0.png": "a|c|?b", "1.png": "none"}
    press(page, "1", "0")  # which would lose a tick, so it waits for Enter
    assert on_screen(page) == 2
    press(page, "Enter", "g", "3", "Enter")
    assert history()[-1][:3] == ("b|c", "Reader 1", "page, after the model's guess")
    server.network.blocked = ["/api/answers"]
    page.locator("#strip button").first.click()
    hear(page)
    press(page, "1", "n", *"odd", "Enter", "Enter")
    expect(page.locator("#strip button").last).to_have_text("c, b? not saved, note")
    server.network.blocked = []
    hear(page)
    saved(page)
    assert labels() == {"0.png": "c|?b", "1.png": "none", "2.png": "none", "3.png": "b|c"}
    press(page, "u")
    assert labels()["0.png"] == "a|c|?b"


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_the_grid_asks_for_one_finding_after_another(server, visit):
    findings_site(3)
    page = visit(server.start().link)
    press(page, "m", "Enter")
    first, second, third = map(name, in_grid(page))
    assert labels() == {}
    press(page, "ArrowRight", "Space", "2", "Enter")  # a selection holds the question
    assert labels() == {first: "a|?b|?c", second: "?b|?c", third: "?b|?c"}
    expect(page.locator("#question")).to_have_text("Select every image with b")
    expect(page.locator("#count")).to_have_text("0 of 3 done")
    press(page, "u")
    expect(page.locator("#tiles [aria-pressed=true]")).to_have_count(1)
    assert labels() == {}
    press(page, "Enter", "3")
    expect(page.locator("#question")).to_have_text("Select every image with c")
    press(page, "ArrowRight", "Space", "s", "0", "m")
    assert (name(on_screen(page)), check()["requested"]) == (first, 3)
    press(page, "2", "Enter")  # beside what the grid gave
    assert labels() == {first: "a|b|?c", second: "?b", third: "?b"}
    press(page, "m", "0")
    expect(page.locator("#count")).to_have_text("3 of 3 done")
    assert labels() == {first: "a|b|?c", second: "none", third: "none"}


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_review_confirms_findings_or_changes_them(server, visit):
    numbered_site(2, requested=0, findings=True)
    edit_config("hold_out: 0.2", "hold_out: 0")
    import_text("image,label\n0.png,a|?c\n1.png,b\n", "--by", "Reader 2")
    review = Review({image_id("0.png"): "a|b", image_id("1.png"): "none"})
    page = visit(server.start(review=review).link)
    expect(page.locator("#notice")).to_contain_text("Labelled a, c?.")
    press(page, "Enter", "0", "Enter")
    assert [label for label, *_ in history()[-2:]] == ["a|?c", "none"]


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_many_findings_take_two_digits_and_a_grids_guesses_select(server, visit):
    names = list("abcdefghijkl")
    chances = dict.fromkeys(names, 0.1) | {"a": 0.9}
    findings_site(3, classes=",".join(names), probabilities=chances)
    page = visit(server.start().link)
    press(page, "x", "?")
    press_at(page, (0, "0"), (200, "2"), (400, "1"), (600, "2"))
    press(page, "Enter", "m", "g")
    expect(page.locator("#tiles [aria-pressed=true]")).to_have_text("Guess: yes")
    settle(page)
    press(page, "Enter")
    assert [label for label, *_ in history()] == ["none", "l|?b", "a"]
