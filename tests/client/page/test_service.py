"""The page's server without a browser: the order, hold-out images, and changes that come late."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pages import image_id, name, numbered_site, put_ct
from PIL import Image
from sites import cli, deal_evenly, held_out, history, import_text, labels, make_site, request

from frugalfed.client.page import pictures
from frugalfed.client.page.desk import Desk, Seat
from frugalfed.client.page.guard import Refused
from frugalfed.client.page.service import Exchange, Service
from frugalfed.client.page.sitting import Change
from frugalfed.client.page.viewing import Viewing
from frugalfed.client.site.case_files import files_of
from frugalfed.client.site.folder import SiteFolder

A, B = Seat("A", ""), Seat("B", "")


def send(service, seat=A, **change):
    return service.exchange(seat, Exchange(changes=[Change(**change)] if change else []))


@pytest.fixture
def mixed():
    """50 requests of which 10 are held out, ranked from the last name to the first."""
    numbered_site(50, requested=0)
    deal_evenly()
    held = held_out()
    request([name(n) for n in reversed(range(50))], cycle=2, probabilities={"a": 0.6, "b": 0.4})
    return Service(SiteFolder(Path("site"))), {image_id(name(n)): name(n) for n in range(50)}, held


def test_the_query_keeps_its_order_with_hold_out_images_spread_through_it(mixed):
    service, names, held = mixed
    shown, reply = [], send(service)
    while reply["next"]:
        shown.append(names[reply["next"][0]])
        reply = send(service, image=reply["next"][0], label="a")
    ranked = [name(n) for n in reversed(range(50)) if name(n) not in held]
    assert [each for each in shown if each not in held] == ranked
    assert len(held) == 10
    assert 4 <= len(held.intersection(shown[:25])) <= 6


def test_hold_out_images_have_no_guess_and_no_grid_and_nor_have_as_many_others(mixed):
    service, names, held = mixed
    without_guess = {
        names[key] for key, guess in service.guesses("A", [*names]).items() if not guess
    }
    outside_grid = {names[image] for image in names.keys() - set(service.grid(A, 50, []))}
    assert held < without_guess == outside_grid
    assert len(without_guess) == 2 * len(held)
    assert send(service, image=image_id(min(held)), label="a", grid=True)["refused"]
    assert labels() == {}


def test_hold_out_images_that_are_requested_later_are_mixed_in_too():
    numbered_site(50, requested=0)
    deal_evenly()
    held = held_out()
    request([name(n) for n in range(50) if name(n) not in held], cycle=2)
    cli("site", "hold-out", "site", "--request", 10)
    ahead = send(Service(SiteFolder(Path("site"))))["next"]
    assert len({image_id(path) for path in held}.intersection(ahead)) in (2, 3)  # of 12


def test_a_change_that_comes_late_or_twice_replaces_nothing_newer():
    numbered_site(1)
    service, image = Service(SiteFolder(Path("site"))), image_id("0.png")
    first, undo = {"id": "1", "label": "a"}, {"id": "2", "undoes": "1"}
    for change in (first, undo, {"id": "3", "label": "b"}, first, undo):
        send(service, image=image, **change)
    assert (labels(), len(history())) == ({"0.png": "b"}, 3)
    send(service, B, image=image, undoes="3")  # not theirs
    stale = send(service, image=image, id="4", label="c", heard=0)  # from a tab that was offline
    assert (list(stale["refused"]), labels()) == (["4"], {"0.png": "b"})
    send(service, image=image, label="c", heard=0, replaces="3")
    assert labels() == {"0.png": "c"}


def test_undo_leaves_the_same_persons_label_from_a_sheet_called_page():
    numbered_site(1)
    Path("page").write_text("image,label\n0.png,c\n")
    cli("site", "import", "site", "page", "--by", "A")
    assert history()[0][:3] == ("c", "A", "page")
    service, image = Service(SiteFolder(Path("site"))), image_id("0.png")
    assert [each["id"] for each in send(service, image=image, id="1", label="a")["sitting"]] == [
        "1"
    ]
    assert labels() == {"0.png": "a"}
    send(service, image=image, undoes="1")
    assert labels() == {"0.png": "c"}


def test_a_guess_follows_a_merge_and_ends_with_a_split():
    numbered_site(1, probabilities={"a": 0.4, "b": 0.3, "c": 0.3})
    service, image = Service(SiteFolder(Path("site"))), image_id("0.png")
    cli("site", "classes", "site", "--merge", "b,c", "d")
    assert service.guesses("A", [image]) == {image: ("d", "d (60%)")}
    cli("site", "classes", "site", "--split", "d", "e,f")
    assert service.guesses("A", [image]) == {image: None}


def test_a_tie_goes_to_a_third_reader_without_a_guess_or_a_grid():
    numbered_site(2, requested=1, probabilities={"a": 1})
    for who, label in (("A", "a"), ("B", "b")):
        import_text(f"image,label\n0.png,{label}\n1.png,{label}\n", "--by", who)
    service, third = Service(SiteFolder(Path("site"))), Seat("C", "")
    tied = sorted(image_id(name(number)) for number in range(2))
    assert send(service)["next"] == []
    before = send(service, third)
    assert (before["next"], before["sitting"]) == (tied, [])
    assert service.guesses("C", tied) == dict.fromkeys(tied)
    assert service.grid(third, 12, []) == []
    after = send(service, third, image=image_id("1.png"), label="b")
    assert (after["done"], after["total"]) == (before["done"] + 1, before["total"])
    assert labels()["1.png"] == "b"
    service.guard("C", image_id("1.png"))  # it stays open to them, though it was never requested
    with pytest.raises(Refused):
        service.guard("D", image_id("1.png"))


def test_people_share_out_the_last_images_from_opposite_ends():
    desk, waiting = Desk(), list("abcdef")
    assert desk.deal(A, waiting, [], count=4) == list("abcd")
    assert desk.deal(B, waiting, [], count=4) == list("efdc")
    assert desk.deal(A, waiting, ["a"], count=4) == list("abcd")


def test_grids_that_are_asked_for_at_once_share_no_tile_even_under_one_name():
    numbered_site(30)
    service = Service(SiteFolder(Path("site")))
    with ThreadPoolExecutor() as pool:
        grids = list(pool.map(lambda seat: service.grid(seat, 12, []), [A, B, Seat("A", "2")]))
    assert sorted(map(len, grids)) == [6, 12, 12]
    assert len(set().union(*grids)) == 30


def depth_of(path):
    """What the page is told about a file, and the values that it gets."""
    make_site([])
    site = SiteFolder(Path("site"))
    case = files_of(site, image_id(path))
    reply = pictures.depth(Viewing(lambda: site), A, case, pictures.Wanted(original=True))
    about = json.loads(reply.headers["X-Depth"])
    levels = np.frombuffer(reply.body, "<u2").reshape(about["height"], about["width"])
    return about, about["low"] + about["step"] * levels


def test_the_depth_of_a_dicom_file_keeps_what_its_window_cuts_off():
    values = np.array([[-1000, 0, 40, 80, 500, 1500]] * 2)
    put_ct("ct.dcm", values, window=(40.5, 81))
    about, got = depth_of("ct.dcm")
    assert (about["unit"], about["black"], about["white"]) == ("HU", 0, 80)
    assert got == pytest.approx(values, abs=0.1)


def test_an_outlier_takes_no_depth_from_the_other_values():
    values = np.linspace(0, 1, 10_000, dtype=np.float32).reshape(100, 100)
    values[0, 0] = 1e12
    Path("site-images").mkdir()
    Image.fromarray(values).save("site-images/x.tif")
    assert depth_of("x.tif")[1][1:] == pytest.approx(values[1:], abs=0.001)
