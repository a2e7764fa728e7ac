"""No answer is lost or doubled when the server or the network fails."""

import signal
from pathlib import Path

import pytest
from pages import (
    PHONE,
    SEVEN,
    command,
    fetched_ahead,
    image_id,
    lose_reply,
    numbered_site,
    on_screen,
    press,
    saved,
    settle,
)
from PIL import Image
from playwright.sync_api import expect
from sites import cli, history, labels, make_site, request

pytestmark = pytest.mark.processes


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
    page = visit(server.start().link, **PHONE)
    server.stop()
    page.get_by_role("button", name="vascular lesion").tap()
    expect(page.locator("#trouble")).to_contain_text("Not saved yet: 1 answer.")
    expect(page.locator("#trouble")).to_be_in_viewport(ratio=1)


def test_a_lost_reply_a_second_answer_and_undo_leave_the_image_unlabelled(server, visit):
    numbered_site(3)
    page = visit(server.start().link)
    for second in "12":
        lose_reply(page)
        press(page, "1")
        assert labels() == {"0.png": "a"}
        press(page, "ArrowLeft", second, "u")
        saved(page)
        assert (labels(), on_screen(page)) == ({}, 0)
    assert [label for label, *_ in history() if label] == ["a", "a", "b"]


def test_answers_wait_through_a_reload(server, visit):
    numbered_site(4)
    page = visit(server.start().link)
    fetched_ahead(page, 4)
    page.route("**/api/answers*", lambda route: route.abort())
    press(page, "1", "2", "3", "u")
    page.reload()
    expect(page.locator("#trouble")).to_contain_text("Not saved yet")
    assert labels() == {}
    page.unroute_all()
    saved(page)
    settle(page)
    assert (labels(), on_screen(page)) == ({"0.png": "a", "1.png": "b"}, 2)
    assert page.evaluate("localStorage.length") == 0


def test_an_open_tab_goes_on_after_a_restart_and_the_printed_link_ends(visit):
    numbered_site(4)
    with command() as (_, first_link):
        page = visit(first_link)
        fetched_ahead(page, 4)
    press(page, "1")
    with command(port=first_link.split(":")[2].split("/")[0]):
        saved(page)
        page.reload()
        settle(page)
        press(page, "2")
        assert labels() == {"0.png": "a", "1.png": "b"}
        page.goto(first_link)
        expect(page.locator("main")).to_contain_text("frugalfed site label printed last")


def test_a_revoked_link_opens_a_page_and_a_new_link_saves_what_was_left(server, visit):
    numbered_site(3)
    page = visit(server.start().invite())
    page.route("**/api/answers*", lambda route: route.abort())
    press(page, "1")
    cli("site", "revoke", "site", "Reader 2")
    page.unroute_all()
    assert page.reload().status == 403
    expect(page.get_by_role("heading")).to_have_text("This link does not work")
    page.goto(server.link)  # another person, in the same browser
    settle(page)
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
    page.context.set_offline(True)
    press(page, "z")
    expect(page.locator("#word")).to_contain_text("The original did not load")
    expect(page.locator("#picture")).to_be_visible()
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 1600)
    page.context.set_offline(False)
    press(page, "+")
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 2000)


def test_an_image_that_has_not_loaded_cannot_be_labelled(server, visit):
    numbered_site(2)
    page = visit(f"{server.start().address}/static/page.css", wait=False)
    page.route(f"**/api/image/{image_id('1.png')}*", lambda route: route.abort())
    page.goto(server.link)
    settle(page)
    press(page, "1", "2")
    expect(page.locator("#word")).to_contain_text("This image did not load")
    assert (labels(), on_screen(page)) == ({"0.png": "a"}, None)
    page.unroute_all()
    expect(page.locator("#picture")).to_be_visible()


def test_an_answer_that_the_site_refuses_is_named_and_holds_up_no_other(server, visit):
    numbered_site(3)
    page = visit(server.start().link)
    fetched_ahead(page, 3)
    server.stop()
    press(page, "3", "1")
    config = Path("site/site.yaml")
    config.write_text(config.read_text().replace("- c\n", "- d\n"))
    server.start()
    expect(page.locator("#trouble")).to_contain_text("Not saved: 1 answer. c is no class")
    expect(page.locator("#skip")).to_be_disabled()  # until a reload brings the new classes
    assert labels() == {"1.png": "a"}
