"""The labelling page's ordinary use."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from pages import command, hear, press, press_at, settle
from PIL import Image
from playwright.sync_api import expect
from sites import check, cli, history, labels, make_site, request

from frugalfed.client import activity

PATHS = ["0.png", "1.png", "2.png"]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def site():
    make_site([*PATHS, "private.png"], classes=f"a,{MARKUP},c")
    request(PATHS, probabilities={"a": 0.04, "b": 0.05, "c": 0.91})


@pytest.mark.usefixtures("site")
def test_keys_undo_cannot_tell_and_progress(server, visit):
    page = visit(server.start().link)
    expect(page.locator("#classes button")).to_have_text(["1 a", f"2 {MARKUP}", "3 c"])
    assert "91%" not in page.content()
    press(page, "1")
    assert labels() == {"0.png": "a"}  # saved at once
    expect(page.locator("#count")).to_have_text("1 of 3 done")
    expect(page.locator("#status")).to_have_text("")  # nothing lingers beside the next image
    with activity.recording(Path("site"), "run", "Features", 2000):
        hear(page)
        expect(page.locator("#work")).to_have_text("Features: 0 of 2,000")
    press(page, "u")
    expect(page.locator("#work")).to_be_hidden()
    assert (labels(), check()["requested"]) == ({}, 3)
    press(page, "2", "s")
    page.reload()
    settle(page)
    expect(page.locator("#strip button")).to_have_text([MARKUP, "cannot tell"])
    press(page, "g")
    expect(page.locator("#status")).to_have_text("The model guesses c (91%).")
    page.get_by_role("button", name="3 c").click()
    expect(page.locator("#finished")).to_be_visible()
    settle(page)
    assert labels() == {"0.png": MARKUP, "1.png": None, "2.png": "c"}
    assert history()[-1] == ("c", "Reader 1", "page, after the model's guess", "random")


def test_zoom_loads_the_original_and_many_classes_take_two_keys(server, visit):
    Path("site-images").mkdir()
    Image.fromarray(np.arange(2400 * 600, dtype=np.uint16).reshape(600, 2400)).save(
        "site-images/x.tif"
    )
    make_site([], classes=",".join(f"kind {number}" for number in range(1, 13)))
    request(["x.tif"])
    page = visit(server.start().link)
    picture = page.locator("#picture")
    expect(picture).to_have_js_property("naturalWidth", 1600)
    width = picture.bounding_box()["width"]
    press(page, "z")
    expect(picture).to_have_js_property("naturalWidth", 2400)
    assert picture.bounding_box()["width"] == pytest.approx(3 * width)
    press_at(page, (0, "1"), (200, "2"))
    assert labels() == {"x.tif": "kind 12"}


@pytest.mark.usefixtures("site")
def test_an_image_that_was_replaced_is_not_shown_and_a_lost_answer_is_not_hidden(server, visit):
    server.start()
    shutil.copy("site-images/private.png", "site-images/0.png")
    page = visit(server.link)
    press(page, "1")
    server.network.blocked = ["/api/answers"]
    press(page, "1")
    expect(page.locator("#status")).to_contain_text("Not saved")
    assert labels() == {"1.png": "a"}


@pytest.mark.usefixtures("site")
def test_two_annotators_over_tls_and_a_revoked_link(visit):
    certificate = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    )
    subprocess.run(["openssl", *certificate.split()], check=True, capture_output=True)
    with command("--listen", "127.0.0.1", "--cert", "cert.pem", "--key", "key.pem") as (_, url):
        assert url.startswith("https://")
        link = cli("site", "invite", "site", "Reader 2").split()[0]
        first, second = visit(url), visit(link)
        press(second, "3")
        press(first, "1")
        cli("site", "revoke", "site", "Reader 2")
        press(second, "3")
        expect(second.locator("#status")).to_contain_text("revoked")
    # The second person starts from the far end of what the first has fetched ahead.
    assert labels() == {"0.png": "a", "2.png": "c"}
    assert [who for _, who, *_ in history()] == ["Reader 2", "Reader 1"]
