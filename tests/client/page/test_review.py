"""The review view, in which a second reader confirms or corrects doubtful labels."""

import io
from pathlib import Path

import numpy as np
from pages import image_id, name, numbered_site, on_screen, press
from PIL import Image
from playwright.sync_api import expect
from sites import deal_evenly, held_out, history, import_text, labels

from frugalfed.client.page.desk import Seat
from frugalfed.client.page.review import HeatMap, Review
from frugalfed.client.page.service import Exchange, Service
from frugalfed.client.page.sitting import Change
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import page_answers


def labelled_site():
    """Ten images labelled `a`, and the numbers of those that are not held out."""
    numbered_site(10, requested=0, colour=lambda number: (0, 0, number))
    import_text("image,label\n" + "".join(f"{name(n)},a\n" for n in range(10)), "--by", "Reader 1")
    deal_evenly()
    held = held_out()
    return [number for number in range(10) if name(number) not in held]


def reviewed():
    with SiteFolder(Path("site")).reading() as db:
        return page_answers.reviewed(db)


def test_labels_are_confirmed_or_corrected_with_a_heat_map_on_a_key(server, visit):
    third, second, first, *_ = labelled_site()
    doubted = {image_id(name(number)): "b" for number in (first, second, third)}
    right_half = HeatMap(np.repeat([[-1.0, 3.0]], 4, axis=1), "Where it sees <b>.")
    review = Review(doubted, lambda image: right_half)
    page = visit(server.start(review=review).link)
    assert on_screen(page) == first
    expect(page.locator("#notice")).to_contain_text("Labelled a.")
    press(page, "Enter", "e")
    expect(page.locator("#word")).to_have_text("Where it sees <b>.")
    shot = Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB")
    left, right = (shot.getpixel((shot.width * at // 4, shot.height // 2))[0] for at in (1, 3))
    assert (left < 5, right > 140) == (True, True)
    press(page, "z", "2")
    expect(page.locator("#heat-map")).to_be_hidden()
    assert (labels()[name(first)], labels()[name(second)]) == ("a", "b")
    assert [source for _, _, source, _ in history()[-2:]] == [
        "page, in review",
        "page, in review, after the model's guess",
    ]
    other = visit(server.invite())
    assert on_screen(other) == third
    expect(other.locator("#count")).to_have_text("2 of 3 done")
    press(page, "u")
    assert (labels()[name(second)], reviewed()) == ("a", {image_id(name(first))})


def test_a_review_keeps_to_its_list_and_to_labels_for_training():
    listed, unlisted, *_ = (image_id(name(number)) for number in labelled_site())
    held = image_id(min(held_out()))
    service = Service(SiteFolder(Path("site")), Review({held: "b", listed: "b"}))
    seat = Seat("Reader 2", "")
    assert service.exchange(seat, Exchange())["next"] == [listed]
    changes = [Change(id=image, image=image, label="a") for image in (held, unlisted, listed)]
    reply = service.exchange(seat, Exchange(changes=changes))
    assert (set(reply["refused"]), reply["next"], reviewed()) == ({held, unlisted}, [], {listed})
    import_text("image,label\n" + "".join(f"{name(n)},c\n" for n in range(10)), "--settle")
    assert reviewed() == set()  # nobody has confirmed the new label
