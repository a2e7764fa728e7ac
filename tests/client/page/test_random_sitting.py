"""Two people do 200 things at random, on a bad network and a server that keeps restarting."""

import random
import time
from collections import Counter

import httpx
import pytest
from pages import lose_reply, name, numbered_site, on_screen, saved, settle
from playwright.sync_api import expect
from sites import history, labels

pytestmark = pytest.mark.processes
KEYS = {"1": "a", "2": "b", "3": "c", "s": None}
ODDS = {"answer": 50, "correct": 18, "undo": 8, "reload": 7, "lose": 8, "restart": 9}
APART_SECONDS = 1  # two browsers know the site's clock only to within a round trip


def expected(given):
    """The last label that anyone gave; "cannot tell" only where nobody gave one."""
    in_order = sorted(given.items(), key=lambda item: (item[1][0] is not None, item[1][1]))
    return {name(number): label for (_, number), (label, _) in in_order}


def test_exactly_the_labels_last_given_are_left(server, visit):
    numbered_site(100)
    pages = [visit(server.start().link), visit(server.invite())]
    rng, done, lost = random.Random(17), Counter(), []
    given = {}  # (person, image) -> (label, time), oldest first
    answers = 0

    def answer(person, key):
        nonlocal answers
        if server.running and on_screen(pages[person]) is None:
            pages[person].wait_for_selector("#picture:visible, #finished:visible")
        if (number := on_screen(pages[person])) is None:  # all that was fetched ahead is done
            return
        if (1 - person, number) in given:
            time.sleep(APART_SECONDS)
        pages[person].keyboard.press(key)
        if given.get((person, number), ["none"])[0] != KEYS[key]:
            given.pop((person, number), None)
            given[person, number] = KEYS[key], time.monotonic()
            answers += 1

    while done.total() < 200:
        person, key = rng.randrange(2), rng.choices(list(KEYS), [3, 3, 3, 1])[0]
        (action,), place = rng.choices(list(ODDS), list(ODDS.values())), rng.random()
        page, own = pages[person], [number for who, number in given if who == person]
        if action in ("reload", "restart") and not server.running:
            server.start()
        elif action == "restart":
            server.stop()
        if action == "reload":
            page.reload()
            expect(page.locator("#strip button")).to_have_count(len(own))
        elif action == "undo" and own:
            page.keyboard.press("u")
            del given[person, own[-1]]
        elif action == "correct" and own:
            page.locator("#strip button").nth(int(place * len(own))).dispatch_event("click")
            settle(page)
            assert on_screen(page) in (own[int(place * len(own))], None)
            answer(person, key)
        elif action in ("answer", "lose"):
            if action == "lose":
                lose_reply(page, lost)
            answer(person, key)
        done[action] += 1

    if not server.running:
        server.start()
    for page in pages:
        saved(page)
    assert labels() == expected(given)
    for url, body in lost:  # as a proxy might, long after
        assert httpx.post(url, json=body, trust_env=False, verify=False).is_success
    assert labels() == expected(given)
    assert len([row for row in history() if row[0]]) <= answers
    assert min(done.values()) >= 10
    assert len(lost) >= 3
    assert len(labels()) >= 50
