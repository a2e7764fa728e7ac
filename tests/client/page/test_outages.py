"""No answer is lost or doubled when the server or the network fails."""

import signal
from pathlib import Path

from pages import (
    PHONE,
    SEVEN,
    command,
    fetched_ahead,
    hear,
    image_id,
    numbered_site,
    on_screen,
    press,
    saved,
    settle,
)
from PIL import Image
from playwright.sync_api import expect
from sites import cli, history, labels, make_site, read_csv, request


def test_a_suspended_server_shows_saving_then_an_error_and_drops_no_key(visit):
    numbered_site(5)
    with command() as (process, link):
        page = visit(link)
        fetched_ahead(page, 5)
        process.send_signal(signal.SIGSTOP)
        page.keyboard.press("1")
        expect(page.locator("#saving")).to_have_text("Saving 1…")
        for number, key in ((1, "2"), (2, "3")):
            assert on_screen(page) == number
            page.wait_for_timeout(150)
            page.keyboard.press(key)
        expect(page.locator("#trouble")).to_contain_text("Not saved yet: 3 answers")
        expect(page.locator("#strip button")).to_have_text([f"{c} not saved" for c in "abc"])
        process.send_signal(signal.SIGCONT)
        saved(page)
        expect(page.locator("#status")).to_have_text("")
    assert labels() == {"0.png": "a", "1.png": "b", "2.png": "c"}
    assert len(history()) == 3


def test_a_phone_shows_the_error_when_the_server_has_stopped(server, visit):
    numbered_site(3, classes=SEVEN)
    page = visit(server.start().link, PHONE)
    server.stop()
    page.get_by_role("button", name="vascular lesion").click()
    expect(page.locator("#trouble")).to_contain_text("Not saved yet: 1 answer.")
    expect(page.locator("#trouble")).to_be_in_viewport(ratio=1)


def test_an_answer_whose_reply_is_lost_counts_once_and_can_be_corrected_and_undone(server, visit):
    numbered_site(3)
    page = visit(server.start().link)
    server.network.replies_to_lose = 1
    press(page, "1")
    assert labels() == {"0.png": "a"}
    press(page, "ArrowLeft", "2", "u")
    saved(page)
    assert labels() == {"0.png": "a"}
    press(page, "u")
    assert (labels(), on_screen(page)) == ({}, 0)
    assert [label for label, *_ in history() if label] == ["a", "b"]


def test_answers_wait_through_a_reload(server, visit):
    numbered_site(4)
    page = visit(server.start().link)
    fetched_ahead(page, 4)
    server.network.blocked = ["/api/answers"]
    press(page, "1", "2", "3", "u")
    page.reload()
    expect(page.locator("#trouble")).to_contain_text("Not saved yet")
    assert labels() == {}
    server.network.blocked = []
    saved(page)
    settle(page)
    assert (labels(), on_screen(page)) == ({"0.png": "a", "1.png": "b"}, 2)
    assert page.evaluate("localStorage.length") == 0


def test_an_open_tab_goes_on_after_a_restart_and_the_printed_link_ends(server, visit):
    numbered_site(4)
    first_link = server.start().link
    page = visit(first_link)
    fetched_ahead(page, 4)
    server.stop()
    press(page, "1")
    server.start()
    saved(page)
    page.reload()
    settle(page)
    press(page, "2")
    assert labels() == {"0.png": "a", "1.png": "b"}
    page.goto(first_link)
    expect(page.locator("main")).to_contain_text("frugalfed site label printed last")


def test_answers_follow_the_page_to_another_port_with_their_notes(server, visit):
    numbered_site(4)
    page = visit(server.start().link)
    fetched_ahead(page, 4)
    server.stop()
    note = "皮膚; 100% = odd " * 120  # more than one cookie holds
    press(page, "n")
    page.locator("#remark").fill(note)
    press(page, "Enter", "1", "2", "3", "u")
    page.goto(server.start(new_port=True).link)
    settle(page)
    saved(page)
    assert (labels(), on_screen(page)) == ({"0.png": "a", "1.png": "b"}, 2)
    cli("site", "answers", "site", "--out", "record.csv")
    assert read_csv("record.csv")[0]["note"] == note.strip()
    assert page.context.cookies() == []


def test_a_revoked_reader_sees_nothing_more_even_by_the_printed_link(server, visit):
    numbered_site(5)
    page = visit(server.start().link)
    press(page, "1")
    fetched_ahead(page, 5)
    cli("site", "revoke", "site", "Reader 1")
    hear(page)
    expect(page.locator("#saving")).to_have_text("The link has ended")
    press(page, "Escape", "ArrowLeft", "m", "2")
    assert on_screen(page) is None
    assert page.locator("img[src], #strip *").count() == 0
    assert page.goto(server.link).status == 403
    assert labels() == {"0.png": "a"}


def test_a_revoked_link_opens_a_page_and_a_new_link_saves_what_was_left(server, visit):
    numbered_site(3)
    page = visit(server.start().invite())
    server.network.blocked = ["/api/answers"]
    press(page, "1")
    cli("site", "revoke", "site", "Reader 2")
    server.network.blocked = []
    assert page.reload().status == 403
    expect(page.get_by_role("heading")).to_have_text("This link does not work")
    page.goto(server.link)  # another person, in the same browser
    settle(page)
    expect(page.locator("#saving")).to_have_text("1 not saved, of another link")
    assert labels() == {}
    page.goto(server.invite())
    settle(page)
    assert history() == [("a", "Reader 2", "page", "random")]


def test_zooming_offline_keeps_the_picture_and_says_so(server, visit):
    Path("site-images").mkdir()
    Image.new("L", (2000, 500), 200).save("site-images/x.png")
    make_site([])
    request(["x.png"])
    page = visit(server.start().link)
    server.network.blocked = ["/"]
    press(page, "z")
    expect(page.locator("#word")).to_contain_text("The original did not load")
    expect(page.locator("#picture")).to_be_visible()
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 1600)
    server.network.blocked = []
    press(page, "+")
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 2000)


def test_an_image_that_has_not_loaded_cannot_be_labelled(server, visit):
    numbered_site(2)
    server.network.blocked = [image_id("1.png")]
    page = visit(server.start().link)
    press(page, "1", "2")
    expect(page.locator("#word")).to_contain_text("This image did not load")
    assert (labels(), on_screen(page)) == ({"0.png": "a"}, None)
    server.network.blocked = []
    hear(page)
    expect(page.locator("#picture")).to_be_visible()
