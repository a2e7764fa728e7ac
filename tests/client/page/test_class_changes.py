"""The site changes under an open page, and the page says what no longer counts."""

import shutil

from pages import fetched_ahead, hear, numbered_site, on_screen, press, saved, settle
from playwright.sync_api import expect
from sites import check, cli, edit_config, labels


def classes(*change):
    cli("site", "classes", "site", *change)


def test_a_split_brings_the_new_classes_and_names_the_answers_that_it_voids(server, visit):
    numbered_site(4)
    page = visit(server.start().link)
    press(page, "1", "2")
    server.network.blocked = ["/api/answers"]
    press(page, "2")
    classes("--split", "b", "b,d")  # the waiting answer names a class that means something else
    server.network.blocked = []
    hear(page)
    expect(page.locator("#classes button")).to_have_text(["1 a", "2 b", "3 d", "4 c"])
    expect(page.locator("#saving")).to_have_text("2 answers do not count")
    press(page, "3")  # meant as c
    assert (labels(), check()["requested"]) == ({"0.png": "a"}, 3)
    press(page, "Enter", "4")
    assert labels() == {"0.png": "a", "3.png": "c"}
    page.reload()
    settle(page)
    expect(page.locator("#strip .void")).to_have_text(["b does not count"] * 2)
    press(page, "3", "3")
    saved(page)
    assert labels() == {"0.png": "a", "1.png": "d", "2.png": "d", "3.png": "c"}


def test_waiting_answers_count_for_a_new_name_and_one_that_is_refused_holds_up_none(server, visit):
    numbered_site(6)
    page = visit(server.start().link)
    fetched_ahead(page, 6)
    server.stop()
    press(page, "3", *"2222")
    classes("--rename", "b", "mole")
    edit_config("- c\n", "- d\n")
    server.start()
    expect(page.locator("#trouble")).to_contain_text("1 answer does not count. c is no class")
    assert labels() == {f"{number}.png": "mole" for number in range(1, 5)}
    page.goto(server.link)
    expect(page.locator("#saving")).to_have_text("1 answer does not count")
    page.get_by_role("button", name="Dismiss").click()
    saved(page)


def test_answers_that_a_backup_or_an_erasure_takes_away_are_named(server, visit):
    numbered_site(4)
    page = visit(server.start().link)
    press(page, "1")
    shutil.copy("site/labels.sqlite", "backup")
    press(page, "2")
    shutil.copy("backup", "restored")
    shutil.move("restored", "site/labels.sqlite")
    hear(page)
    expect(page.locator("#strip button")).to_have_text(["a", "b does not count"])
    assert on_screen(page) == 2
    cli("site", "forget", "site", "--image", "2.png", "--yes")
    hear(page)
    assert on_screen(page) in (1, 3)
