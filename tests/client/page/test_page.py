"""The labelling page, served by the real command and used in Chromium."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import needs
import numpy as np
import pytest
from kit import COMMAND
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from sites import check, cli, history, labels, make_site, request

from frugalfed.data.images import content_id

pytestmark = pytest.mark.processes
PATHS = ["0.png", "1.png", "2.png"]
MARKUP = "<img src=x onerror=alert(1)>"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    chromium = needs.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def served(*flags):
    command = [*COMMAND, "site", "label", "site", "--port", "0", "--name", "Reader 1", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.kill()


@contextmanager
def opened(browser, url):
    with browser.new_context(ignore_https_errors=True) as context:
        page, fetched, errors = context.new_page(), [], []
        page.on("request", lambda sent: fetched.append(sent.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        settle(page)
        yield page
    assert not errors
    assert {each.split("/")[2] for each in fetched} == {url.split("/")[2]}


def settle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=30_000)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


@pytest.fixture
def site():
    make_site([*PATHS, "private.png"], classes=f"a,{MARKUP},c")
    request(PATHS, probabilities={"a": 0.04, "b": 0.05, "c": 0.91})


@pytest.mark.usefixtures("site")
def test_keys_undo_cannot_tell_and_progress(browser):
    with served() as url, opened(browser, url) as page:
        expect(page.locator("#classes button")).to_have_text(["1 a", f"2 {MARKUP}", "3 c"])
        assert "91%" not in page.content()
        press(page, "1")
        assert labels() == {"0.png": "a"}  # saved at once
        expect(page.locator("#count")).to_have_text("1 of 3 done")
        press(page, "u")
        assert (labels(), check()["requested"]) == ({}, 3)
        press(page, "2", "s")
        page.reload()
        settle(page)
        press(page, "g")
        expect(page.locator("#status")).to_have_text("The model guesses c (91%).")
        page.get_by_role("button", name="3 c").click()
        expect(page.locator("#finished")).to_be_visible()
    assert labels() == {"0.png": MARKUP, "1.png": None, "2.png": "c"}
    assert history()[-1] == ("c", "Reader 1", "page, after the model's guess", "random")


def test_zoom_loads_the_original_and_many_classes_take_two_keys(browser):
    Path("site-images").mkdir()
    Image.fromarray(np.arange(2400 * 600, dtype=np.uint16).reshape(600, 2400)).save(
        "site-images/x.tif"
    )
    make_site([], classes=",".join(f"kind {number}" for number in range(1, 13)))
    request(["x.tif"])
    with served() as url, opened(browser, url) as page:
        picture = page.locator("#picture")
        expect(picture).to_have_js_property("naturalWidth", 1600)
        width = picture.bounding_box()["width"]
        press(page, "z")
        expect(picture).to_have_js_property("naturalWidth", 2400)
        assert picture.bounding_box()["width"] == pytest.approx(3 * width)
        press(page, "1")
        assert labels() == {}
        press(page, "2")
    assert labels() == {"x.tif": "kind 12"}


@pytest.mark.usefixtures("site")
def test_an_image_that_was_replaced_is_not_shown_and_a_lost_answer_is_not_hidden(browser):
    with served() as url:
        shutil.copy("site-images/private.png", "site-images/0.png")
        with opened(browser, url) as page:
            press(page, "1")
            page.route("**/api/answer*", lambda route: route.abort())
            press(page, "1")
            expect(page.locator("#status")).to_contain_text("Not saved")
    assert labels() == {"1.png": "a"}


@pytest.mark.usefixtures("site")
def test_two_annotators_over_tls_and_a_revoked_link(browser):
    certificate = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    )
    subprocess.run(["openssl", *certificate.split()], check=True, capture_output=True)
    with served("--listen", "127.0.0.1", "--cert", "cert.pem", "--key", "key.pem") as url:
        assert url.startswith("https://")
        link = cli("site", "invite", "site", "Reader 2", "--url", url.partition("?")[0]).strip()
        with opened(browser, url) as first, opened(browser, link) as second:
            press(second, "3")
            press(first, "1")
            cli("site", "revoke", "site", "Reader 2")
            press(second, "3")
            expect(second.locator("#status")).to_contain_text("revoked")
    assert labels() == {"0.png": "a", "1.png": "c"}
    assert [who for _, who, *_ in history()] == ["Reader 2", "Reader 1"]


@pytest.mark.usefixtures("site")
def test_only_a_token_opens_anything_and_only_requested_images():
    asked, private = (
        content_id(Path("site-images", n).read_bytes()) for n in ("0.png", "private.png")
    )
    with (
        served() as url,
        httpx.Client(base_url=url.partition("?")[0], trust_env=False, timeout=30) as web,
    ):
        token = {"token": url.partition("=")[2]}
        for path in ("/", "/api/state", f"/api/image/{asked}", f"/api/guess/{asked}"):
            assert [web.get(path, params=p).status_code for p in ({}, {"token": "é"}, token)] == [
                403,
                403,
                200,
            ]
        assert web.post("/api/answer", json={"image": asked, "label": "a"}).status_code == 403
        assert web.post("/api/undo").status_code == 403
        assert web.get(f"/api/image/{private}", params=token).status_code == 404
        assert (
            web.post("/api/answer", params=token, json={"image": asked, "label": "z"}).status_code
            == 400
        )
    assert labels() == {}


@pytest.mark.usefixtures("site")
def test_other_addresses_need_tls():
    assert "--cert and --key" in cli("site", "label", "site", "--listen", "0.0.0.0:0", status=2)
