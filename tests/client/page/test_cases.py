"""Cases of several frames on the page: stacks, clips, and views side by side."""

import io
import json
import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from pages import FAULTS, PHONE, hear, press, settle
from PIL import Image
from playwright.sync_api import expect
from sites import edit_config, history, make_site, request
from volume_files import write_nifti, write_series, write_video

from frugalfed.client.page import annotators, viewing
from frugalfed.client.page.app import page_app
from frugalfed.client.site.folder import SiteFolder

SLICES = 21


def ramp(start=-100):
    """Slice n has `start + 10 n` Hounsfield units, within a rim of air."""
    volume = np.full((SLICES, 32, 32), -1000, np.int16)
    volume[:, 2:-2, 2:-2] = (start + 10 * np.arange(SLICES))[:, None, None]
    return volume


def shade_of(units, level=40, width=400):
    return pytest.approx(255 * (0.5 + (units - level) / width), abs=2)


def ct_site():
    paths = write_series("site-images/ct", ramp())
    make_site([])
    request([f"ct/{paths[0].name}"])
    return paths


def views_site(names=("left", "right")):
    """One case, whose nth view is all of the shade 10 n."""
    Path("site-images/p1").mkdir(parents=True)
    for at, view in enumerate(names):
        Image.new("L", (40, 30), 10 * at).save(f"site-images/p1/{view}.png")
    make_site([], "--cases", "folder")
    request([f"p1/{names[0]}.png"])


@contextmanager
def first_case():
    """Gives a function that fetches a picture of the case that waits."""
    site = SiteFolder(Path("site"))
    with annotators.printed_token(site, "Reader 1", "http://127.0.0.1:9000") as token:
        client = TestClient(page_app(site, token))
        (case,) = client.post(f"/api/answers?token={token}", json={}).json()["next"]
        yield lambda **query: client.get(f"/api/image/{case}", params={"token": token, **query})


def pixels(reply):
    return np.asarray(Image.open(io.BytesIO(reply.content)).convert("L"))


def test_a_series_opens_at_its_middle_and_gives_its_slices_in_order():
    paths = ct_site()
    with first_case() as get:
        about = json.loads(get(view=0).headers["X-Picture"])
        assert about["window"] == {"black": -160, "white": 240, "unit": "HU"}
        assert [(view["frames"], view["first"]) for view in about["views"]] == [(SLICES, 10)]
        assert pixels(get())[16, 16] == shade_of(0)
        paths[20].rename("site-images/moved")
        for frame in (0, 20, 7):
            assert pixels(get(view=0, frame=frame))[16, 16] == shade_of(-100 + 10 * frame)
        assert [get(view=0, frame=SLICES).status_code, get(view=1).status_code] == [404, 404]


def test_the_picture_of_a_whole_case_shows_every_view():
    views_site(["a1", "a2", "a3"])
    with first_case() as get:
        whole = pixels(get(side=80))
    assert [whole[15, 20], whole[15, 60], whole[45, 20]] == [0, 10, 20]


def test_a_view_has_no_name_but_one_of_the_sites_parts():
    views_site(["left", "smith"])
    edit_config("parts: []", "parts: [left, right]")
    with first_case() as get:
        views = json.loads(get(view=0).headers["X-Picture"])["views"]
    assert sorted(view["name"] for view in views) == ["", "left"]


def test_more_views_than_fit_side_by_side_make_one_stack():
    views_site([f"photo{letter}" for letter in "abcdefghijklmnopq"])
    with first_case() as get:
        assert {pixels(get(view=0, frame=at))[0, 0] for at in range(17)} == set(range(0, 170, 10))


def test_a_tab_keeps_one_case_open_and_few_tabs_keep_any(monkeypatch):
    class Counted(viewing.Volume):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            still_open.add(self)

        def close(self):
            super().close()
            still_open.discard(self)

    still_open = set()
    monkeypatch.setattr(viewing, "Volume", Counted)
    monkeypatch.setattr(viewing, "MOST_TABS", 2)
    ct_site()
    with first_case() as get:
        get(view=0)
        assert not still_open
        for tab, count in (("A", 1), ("A", 1), ("B", 2), ("C", 2)):
            get(view=0, frame=3, tab=tab)
            assert len(still_open) == count


def shade_on_screen(page):
    shot = Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("L")
    return shot.getpixel((shot.width // 2, shot.height // 2))


def test_slices_scroll_by_keys_wheel_and_drag_under_one_window(server, visit):
    ct_site()
    page = visit(server.start().link, {"width": 900, "height": 520})
    caption = page.locator("figcaption")
    expect(page.locator("#window")).to_have_text("Window: level 40, width 400 HU")
    expect(page.locator("#count")).to_have_text("0 of 1 cases done")
    press(page, "ArrowDown", "PageDown")
    expect(caption).to_have_text("slice 15 of 21")
    assert shade_on_screen(page) == shade_of(40)
    page.get_by_role("button", name="Brain", exact=True).click()
    page.mouse.move(200, 200)
    page.mouse.wheel(0, -120)
    expect(caption).to_have_text("slice 14 of 21")
    expect(page.locator("#window")).to_have_text("Brain: level 40, width 80 HU")
    assert shade_on_screen(page) == shade_of(30, width=80)
    page.mouse.down()
    page.mouse.move(200, 0, steps=2)
    page.mouse.up()
    expect(caption).to_have_text(re.compile("slice [1-6] of"))
    press(page, "1")
    assert [label for label, *_ in history()] == ["a"]


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_two_phases_lie_side_by_side_and_a_clip_plays(server, visit):
    for phase, start in (("rest", -100), ("stress", 0)):
        write_nifti(f"site-images/p1/{phase}.nii.gz", ramp(start))
    Path("site-images/p2").mkdir()
    frames = np.broadcast_to(np.uint8(20 * np.arange(12))[:, None, None, None], (12, 32, 32, 3))
    write_video("site-images/p2/clip.mp4", frames)
    make_site([], "--cases", "folder")
    edit_config("parts: []", "parts: [rest, stress]")
    request(["p1/rest.nii.gz", "p2/clip.mp4"])
    page = visit(server.start().link, PHONE)
    press(page, "End")
    captions = page.locator("figcaption")
    expect(captions).to_have_text(["rest: slice 21 of 21", "stress: slice 21 of 21"])
    assert page.evaluate(FAULTS) == []
    press(page, "1")
    seen = page.evaluate(
        """() => new Promise((resolve) => {
          const caption = document.querySelector("figcaption");
          const frames = new Set();
          const shown = () => Number(caption.textContent.split(" ")[1]);
          const note = () => frames.add(shown()).size === 12 && resolve([...frames]);
          new MutationObserver(note).observe(caption, { childList: true });
          document.getElementById("play").click();
        })"""
    )
    assert seen == [(6 + at) % 12 + 1 for at in range(12)]
    press(page, "Home")
    expect(page.locator("#play")).to_have_attribute("aria-pressed", "false")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)  # which can feign a finger
def test_a_finger_scrolls_and_a_frame_that_did_not_load_is_not_taken_for_shown(server, browser):
    ct_site()
    server.network.blocked = ["frame="]
    with browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(server.start().link)
        settle(page)
        session = phone.new_cdp_session(page)
        for kind, height in (("Start", 100), ("Move", 200), ("Move", 380), ("End", 0)):
            fingers = [{"x": 195, "y": height}] if height else []
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers}
            )
        expect(page.locator("#slice")).to_have_value("20")
        expect(page.locator("#word")).to_contain_text("A frame did not load")
        expect(page.locator("figcaption")).to_have_text("slice 11 of 21")
        server.network.blocked = []
        hear(page)
        expect(page.locator("figcaption")).to_have_text("slice 21 of 21")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_the_browser_keeps_only_the_nearest_frames_that_fit(server, visit):
    views_site()
    kept = visit(server.start().link).evaluate(
        """async () => {
          const reel = await import("/static/reel.js");
          const original = window.fetch;
          const large = { ok: true, headers: new Headers(), blob: () => ({ size: 30 * 2 ** 20 }) };
          window.fetch = async (url, ...rest) =>
            url.includes("frame=") ? large : original(url, ...rest);
          const frames = Array.from({ length: 20 }, (_, frame) => ({ view: 0, frame }));
          const kept = [];
          for (const order of [frames, frames.toReversed()]) {
            reel.want(order);
            await new Promise((resolve) => setTimeout(resolve));
            kept.push(frames.filter(reel.get).map(({ frame }) => frame));
          }
          return kept;
        }"""
    )
    assert kept == [[0, 1, 2, 3], [16, 17, 18, 19]]  # four of 30 MB fit in 128
