"""What a reader needs: the grid, light, the guide, search, notes, and any screen."""

import io
from pathlib import Path

import numpy as np
import pytest
from pages import PHONE, SEVEN, in_grid, name, numbered_site, on_screen, press, settle
from PIL import Image
from playwright.sync_api import expect
from sites import cli, history, labels, make_site, read_csv, request

pytestmark = pytest.mark.processes


def test_a_grid_holds_images_that_look_alike_and_is_undone_as_one(server, visit):
    numbered_site(
        24, colour=lambda n: (n, 0, 200) if n % 2 else (200, n, 0), probabilities={"c": 1}
    )
    page = visit(server.start().link)
    press(page, "m")
    shown = in_grid(page)
    assert (shown[0], sorted(shown)) == (0, list(range(0, 24, 2)))
    assert "100%" not in page.content()
    press(page, "1")
    expect(page.locator("#word")).to_contain_text("Select the images first")
    press(page, "a", "ArrowRight", "Space", "1")
    assert (labels(), in_grid(page)) == ({name(number): "a" for number in shown[1:]}, [0])
    assert {source for _, _, source, _ in history()} == {"page, in a grid"}
    page.reload()
    settle(page)
    press(page, "u")
    assert (labels(), sorted(in_grid(page))) == ({}, list(range(2, 24, 2)))
    press(page, "g")
    expect(page.locator("#tiles span")).to_have_text(["c (100%)"] * 11)
    press(page, "a", "2")
    assert history()[-1][:3] == ("b", "Reader 1", "page, in a grid, after the model's guess")
    assert len(labels()) == 11
    assert len(in_grid(page)) == 12  # the next grid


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
    page = visit(server.start().link, viewport={"width": 700, "height": 400})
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
    press(page, "Enter", "Enter", *"mole", "Enter", *"kind", "ArrowDown", "Enter", "Escape")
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


@pytest.mark.parametrize(
    ("guide", "message"),
    [("{d: {note: x}}", "d is no class"), ("{a: {examples: [no.png]}}", "no.png cannot be read")],
)
def test_a_mistake_in_the_guide_is_named_at_the_start(guide, message):
    numbered_site(1)
    config = Path("site/site.yaml")
    config.write_text(config.read_text().replace("guide: {}", f"guide: {guide}"))
    assert message in cli("site", "label", "site", "--port", 0, status=2)


# The controls that are too small, off the screen or unnamed, and the words that are split.
FAULTS = """() => {
  const controls = [...document.querySelectorAll("button, input")].filter(c => c.checkVisibility());
  const faults = controls.filter((control) => {
    const { width, height, left, top, right, bottom } = control.getBoundingClientRect();
    const corners = [[left + 4, top + 4], [right - 4, bottom - 4]];
    const seen = corners.every((at) => control.contains(document.elementFromPoint(...at)));
    const name = control.ariaLabel || control.labels[0]?.innerText || control.innerText;
    return width < 44 || height < 44 || !seen || !name;
  }).map((control) => control.outerHTML);
  const texts = document.createTreeWalker(document.querySelector("aside"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/\\p{L}+/gu)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) faults.push(word[0]);
    }
  }
  return faults;
}"""


def test_every_screen_shows_every_control_whole_and_a_pinch_zooms(server, visit):
    numbered_site(8, classes=SEVEN)
    page = visit(server.start().link, **PHONE)
    press(page, "1")
    for upright in ((360, 640), (390, 720), (820, 1180), (800, 1280)):
        for width, height in (upright, upright[::-1]):
            page.set_viewport_size({"width": width, "height": height})
            stage = page.locator("#stage").bounding_box()
            assert stage["width"] * stage["height"] > (0.6 if upright[0] > 500 else 0.35) * (
                width * height
            )
            assert page.evaluate(FAULTS) == [], (width, height)
    page.set_viewport_size(PHONE["viewport"])
    session = page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0)):
        fingers = [{"x": 195 + side * gap, "y": 200} for side in (-1, 1)] if gap else []
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert page.locator("#picture").bounding_box()["width"] == pytest.approx(3 * 390, rel=0.01)
    assert on_screen(page) == 1
    press(page, "l", "m")
    assert len(in_grid(page)) == 6
    assert page.evaluate(FAULTS) == []
