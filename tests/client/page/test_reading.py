"""What a reader needs: light, the guide, search, notes, and any screen."""

import io
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pytest
from kit import wait_until
from pages import (
    FAULTS,
    PHONE,
    SEVEN,
    in_grid,
    name,
    numbered_site,
    on_screen,
    press,
    press_at,
    put_ct,
    settle,
)
from PIL import Image
from playwright.sync_api import expect
from sites import cli, labels, make_site, read_csv, request


def shades(page):
    """The grey that is drawn in the middle of each quarter of the image's width."""
    shot = Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("L")
    return [shot.getpixel((shot.width * at // 8, shot.height // 2)) for at in (1, 3, 5, 7)]


def test_contrast_shows_what_eight_bits_had_lost_and_stays_for_the_next_image(server, visit):
    Path("site-images").mkdir()
    for file, levels, kind in (
        ("deep.png", [0, 32780, 32980, 65535], np.uint16),  # the middle two are both 128 of 255
        ("plain.png", [0, 126, 130, 255], np.uint8),
    ):
        Image.fromarray(np.tile(np.repeat(kind(levels), 50), (50, 1))).save(f"site-images/{file}")
    make_site([])
    request(["deep.png", "plain.png"])
    page = visit(server.start().link, {"width": 700, "height": 400})
    assert shades(page) == [0, 128, 128, 255]
    press(page, "i")
    assert shades(page) == pytest.approx([255, 127, 127, 0], abs=1)
    press(page, "r", "b")
    assert shades(page) == pytest.approx([6, 134, 134, 255], abs=1)
    press(page, "Shift+B", "l")
    page.get_by_label("Contrast").fill("100")  # 32 times
    expect(page.locator("#deep")).to_be_visible()
    assert shades(page) == pytest.approx([0, 129, 154, 255], abs=1)
    press(page, "1")
    assert shades(page) == pytest.approx([0, 80, 208, 255], abs=2)


def test_the_guide_search_and_notes(server, visit):
    classes = [f"kind {number}" for number in range(10)] + ["Nævus bleu", "naevus", "mélanome"]
    numbered_site(4, requested=3, classes=",".join(classes))
    config = Path("site/site.yaml")
    guide = "guide:\n  naevus:\n    note: <b>Even</b> colour\n    examples: ../site-images/3.png"
    text = config.read_text().replace("aliases: {}", "aliases: {naevus: mole}")
    config.write_text(text.replace("guide: {}", guide))
    page = visit(server.start().link)
    press(page, "h")
    expect(page.locator("#described")).to_have_text("naevus<b>Even</b> colour")
    expect(page.get_by_alt_text("Example 1 of naevus")).to_have_js_property("naturalWidth", 19)
    press(page, "0", "1", "Escape", "n")
    page.keyboard.type("=1 see s2")
    press(page, "Enter", "/", *"MELA")
    expect(page.locator("#classes button:visible")).to_have_text(["13 mélanome"])
    press(page, "Enter", "/", *"mole", "Enter", "/", *"kind", "ArrowDown", "Enter")
    assert labels() == {"0.png": "mélanome", "1.png": "naevus", "2.png": "kind 1"}
    page.reload()
    settle(page)
    page.get_by_role("button", name="mélanome note").click()
    expect(page.get_by_label("Note on this answer")).to_have_value("=1 see s2")
    settle(page)
    press(page, "ArrowRight", "n", *"odd", "Enter")
    cli("site", "answers", "site", "--out", "record.csv")
    assert [(row["image"], row["given"], row["note"]) for row in read_csv("record.csv")] == [
        ("0.png", "mélanome", "'=1 see s2"),
        ("1.png", "naevus", ""),
        ("2.png", "kind 1", ""),
        ("1.png", "naevus", "odd"),
    ]
    assert "Choose another" in cli("site", "answers", "site", "--out", "record.csv", status=2)


def test_every_screen_shows_every_control_whole(server, visit):
    numbered_site(8, classes=SEVEN)
    page = visit(server.start().link, PHONE)
    press(page, "1")
    for upright in ((360, 640), (390, 720), (820, 1180), (800, 1280)):
        for width, height in (upright, upright[::-1]):
            page.set_viewport_size({"width": width, "height": height})
            stage = page.locator("#stage").bounding_box()
            assert stage["width"] * stage["height"] > (0.6 if upright[0] > 500 else 0.35) * (
                width * height
            )
            assert page.evaluate(FAULTS) == [], (width, height)
    page.set_viewport_size(PHONE)
    press(page, "l", "m")
    assert len(in_grid(page)) == 6
    assert page.evaluate(FAULTS) == []


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)  # which can feign two fingers
def test_a_pinch_zooms_and_a_tap_answers(server, browser):
    numbered_site(2)
    with browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(server.start().link)
        settle(page)
        session = phone.new_cdp_session(page)
        for kind, gap in (("Start", 30), ("Move", 60), ("Move", 90), ("End", 0)):
            fingers = [{"x": 195 + side * gap, "y": 200} for side in (-1, 1)] if gap else []
            touch = {"type": f"touch{kind}", "touchPoints": fingers}
            session.send("Input.dispatchTouchEvent", touch)
            page.wait_for_timeout(200)  # or they fling, and the tap only stops that
        picture, zoomed = page.locator("#picture"), pytest.approx(3 * 390, rel=0.01)
        wait_until(lambda: picture.bounding_box()["width"] == zoomed, 30)  # moves wait for a frame
        settle(page)
        page.get_by_role("button", name="b", exact=True).tap()
        expect(page.locator("#count")).to_have_text("1 of 2 done")


def test_many_long_names_all_show_and_are_given_by_search_or_number(server, visit):
    classes = [
        f"superficial spreading melanoma of kind {letter}" for letter in ascii_lowercase[:25]
    ]
    numbered_site(8, classes=",".join(classes))
    page = visit(server.start().link, {"width": 1366, "height": 650})
    assert page.evaluate(FAULTS) == []
    assert page.locator("#stage").bounding_box()["width"] > 550
    for letter in "xy":
        page.keyboard.type(f"/kind {letter}")
        press(page, "Enter")
    press(page, "s", "Enter")
    assert labels() == {"0.png": classes[23], "1.png": classes[24], "2.png": None}
    page.keyboard.type("//no such class")
    expect(page.locator("#unmatched")).to_be_visible()
    press(page, "Enter", "Escape")
    page.keyboard.type("/7")
    press(page, "Enter")
    press_at(page, (0, "1"), (200, "2"), (240, "2"))  # a bounce begins no number
    press_at(page, (0, "0"), (200, "3"))
    press_at(page, (0, "2"), (8000, "1"), (8200, "4"))
    assert [labels()[name(number)] for number in range(3, 7)] == [
        classes[at] for at in (6, 11, 2, 13)
    ]
    expect(page.locator("#word")).to_have_text("")


def test_esc_closes_one_thing_and_then_puts_off_every_request_in_turn(server, visit):
    numbered_site(19)
    page = visit(server.start().link)
    press(page, "z", "l", "n", "Escape", "Escape")
    expect(page.locator("#light")).to_be_hidden()
    expect(page.locator("#frame")).to_have_class("zoomed")
    press(page, "Escape")
    expect(page.locator("#frame")).not_to_have_class("zoomed")
    seen = []
    for _ in range(20):
        seen.append(on_screen(page))
        press(page, "Escape")
    assert seen == [*range(19), 0]


def test_a_ct_window_stays_the_same_in_hounsfield_units(server, visit):
    bands = np.tile(np.repeat([-500, 40, 400, 1000], 50), (50, 1))
    with_metal = bands.copy()
    with_metal[0, 0] = 30_000
    put_ct("0.dcm", bands, window=(40, 400))
    put_ct("1.dcm", with_metal, window=(40, 400))
    put_ct("2.dcm", with_metal + (with_metal > 9000), window=(-600, 1500))
    put_ct("3.dcm", with_metal + 2 * (with_metal > 9000))
    make_site([])
    request([f"{number}.dcm" for number in range(4)])
    page = visit(server.start().link, {"width": 900, "height": 500})
    press(page, "l")
    page.get_by_label("Brightness").fill("-45")
    page.get_by_label("Contrast").fill("-40")
    for _ in range(3):
        expect(page.locator("#window")).to_have_text("Window: level 347, width 1596 HU")
        expect(page.locator("#deep")).to_be_visible()
        assert shades(page) == pytest.approx([0, 78, 136, 231], abs=2)
        press(page, "1")
    press(page, "w", "w", "w")
    expect(page.locator("#window")).to_have_text("Bone: level 400, width 1800 HU")
    bone = [0, 76, 128, 212]
    assert shades(page) == pytest.approx(bone, abs=2)
    press(page, "m")
    expect(page.locator("#tiles canvas")).to_be_visible()
    assert shades(page) == pytest.approx(bone, abs=2)
