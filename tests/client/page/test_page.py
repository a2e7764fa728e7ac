"""The labelling page's ordinary use in Chromium, and who may use it."""

import shutil
import subprocess
from pathlib import Path

import httpx
import numpy as np
import pytest
from pages import command, image_id, press, settle
from PIL import Image
from playwright.sync_api import expect
from sites import check, cli, history, labels, make_site, request

pytestmark = pytest.mark.processes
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
    press(page, "u")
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
    press(page, "1")
    assert labels() == {}
    press(page, "2")
    assert labels() == {"x.tif": "kind 12"}


@pytest.mark.usefixtures("site")
def test_an_image_that_was_replaced_is_not_shown_and_a_lost_answer_is_not_hidden(server, visit):
    server.start()
    shutil.copy("site-images/private.png", "site-images/0.png")
    page = visit(server.link)
    press(page, "1")
    page.route("**/api/answer*", lambda route: route.abort())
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
        link = cli("site", "invite", "site", "Reader 2", "--url", url.partition("?")[0]).strip()
        first, second = visit(url), visit(link)
        press(second, "3")
        press(first, "1")
        cli("site", "revoke", "site", "Reader 2")
        press(second, "3")
        expect(second.locator("#status")).to_contain_text("revoked")
    # The second person starts from the far end of what the first has fetched ahead.
    assert labels() == {"0.png": "a", "2.png": "c"}
    assert [who for _, who, *_ in history()] == ["Reader 2", "Reader 1"]


@pytest.mark.usefixtures("site")
def test_only_a_token_opens_anything_and_only_requested_images(server):
    asked, private = image_id("0.png"), image_id("private.png")
    token = {"token": server.start().token}
    with httpx.Client(base_url=server.address, trust_env=False, timeout=30) as web:
        for path in ("/", "/api/setup", f"/api/image/{asked}", f"/api/guess/{asked}"):
            statuses = [web.get(path, params=p).status_code for p in ({}, {"token": "é"}, token)]
            assert statuses == [403, 403, 200]
        for path in (f"/api/depth/{asked}", "/api/example/0/0"):
            assert web.get(path).status_code == 403
        for path in ("answers", "grid"):
            assert web.post(f"/api/{path}", json={"image": asked, "label": "a"}).status_code == 403
        for path in ("image", "depth", "guess"):
            assert web.get(f"/api/{path}/{private}", params=token).status_code == 404
        wrong = [{"image": asked, "label": "z"}, {"image": private, "label": "a"}]
        sent = {"changes": wrong, "showing": [], "since": 0}
        assert len(web.post("/api/answers", params=token, json=sent).json()["refused"]) == 2
    assert labels() == {}


@pytest.mark.usefixtures("site")
def test_other_addresses_need_tls():
    assert "--cert and --key" in cli("site", "label", "site", "--listen", "0.0.0.0:0", status=2)
