"""The page's server without a browser: the order, hold-out images, and changes that come late."""

import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from pages import image_id, name, numbered_site
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from sites import cli, deal_evenly, held_out, history, labels, make_site, request

from frugalfed.client.page import annotators, pictures
from frugalfed.client.page.desk import Desk
from frugalfed.client.page.service import Service
from frugalfed.client.page.sitting import Change, clock
from frugalfed.client.site.folder import SiteFolder


def send(service, who="A", **change):
    return service.exchange(who, [Change(**change)], [], 0)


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
    shown, reply = [], service.exchange("A", [], [], 0)
    while reply["next"]:
        shown.append(names[reply["next"][0]])
        reply = send(service, image=reply["next"][0], label="a")
    ranked = [name(n) for n in reversed(range(50)) if name(n) not in held]
    assert [each for each in shown if each not in held] == ranked
    assert len(held) == 10
    assert 4 <= len(held.intersection(shown[:25])) <= 6


def test_hold_out_images_have_no_guess_and_no_grid_and_nor_have_as_many_others(mixed):
    service, names, held = mixed
    without_guess = {names[image] for image in names if service.guess("A", image) is None}
    outside_grid = {names[image] for image in names.keys() - set(service.grid("A", 50, []))}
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
    ahead = Service(SiteFolder(Path("site"))).exchange("A", [], [], 0)["next"]
    assert len({image_id(path) for path in held}.intersection(ahead)) in (2, 3)  # of 12


def test_a_change_that_comes_late_or_twice_replaces_nothing_newer():
    numbered_site(1)
    service, image, start = Service(SiteFolder(Path("site"))), image_id("0.png"), clock() - 9000
    first, undo = {"id": "1", "label": "a", "at": start}, {"id": "2", "undoes": "1"}
    for change in (first, undo, {"id": "3", "label": "b", "at": start + 2000}, first, undo):
        send(service, image=image, **change)
    assert (labels(), len(history())) == ({"0.png": "b"}, 3)
    send(service, "B", image=image, undoes="3")  # not theirs
    send(service, "B", image=image, label="c", at=start + 1000)
    assert labels() == {"0.png": "b"}
    send(service, "B", image=image, label="c", at=1e300)  # a wrong clock cannot win for good
    send(service, image=image, label="a")
    assert labels() == {"0.png": "a"}


def test_people_share_out_the_last_images_from_opposite_ends():
    desk, waiting = Desk(), list("abcdef")
    assert desk.deal("A", waiting, [], count=4) == list("abcd")
    assert desk.deal("B", waiting, [], count=4) == list("efdc")
    assert desk.deal("A", waiting, ["a"], count=4) == list("abcd")


def test_a_tab_token_ends_when_it_is_revoked_or_left_unused(monkeypatch):
    numbered_site(1)
    site = SiteFolder(Path("site"))
    revoked, unused = annotators.tab_token(site, "A"), annotators.tab_token(site, "B")
    cli("site", "revoke", "site", "A")
    assert [annotators.holder(site, token) for token in (revoked, unused)] == [None, "B"]
    monkeypatch.setattr(annotators, "TAB_LIFE", timedelta(0))
    assert annotators.holder(site, unused) is None


def test_the_depth_of_a_dicom_file_keeps_what_its_window_cuts_off():
    values, file = np.int16([[-1000, 0, 40, 80, 500, 1500]] * 2), Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.SOPClassUID, file.SOPInstanceUID = CTImageStorage, generate_uid()
    file.set_pixel_data(values, "MONOCHROME2", 16)
    file.WindowCenter, file.WindowWidth = 40.5, 81  # from 0 to 80
    Path("site-images").mkdir()
    file.save_as("site-images/ct.dcm", enforce_file_format=True)
    make_site([])
    request(["ct.dcm"])
    reply = pictures.depth(SiteFolder(Path("site")), image_id("ct.dcm"), None)
    about, levels = json.loads(reply.headers["X-Depth"]), np.frombuffer(reply.body, "<u2")
    units = 80 * (levels - about["black"]) / (about["white"] - about["black"])
    assert units.reshape(about["height"], about["width"]) == pytest.approx(values, abs=0.1)
