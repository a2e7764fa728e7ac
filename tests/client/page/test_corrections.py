"""A slip changes one answer at most, and the record says how each was given."""

from pages import (
    fetched_ahead,
    hear,
    name,
    numbered_site,
    on_screen,
    press,
    press_at,
    saved,
    settle,
)
from playwright.sync_api import expect
from sites import check, history, labels, request


def double_click(page, button):
    """A slow one, whose second click the browser still counts as such."""
    button.click()
    settle(page)
    button.evaluate("button => button.dispatchEvent(new MouseEvent('click', { detail: 2 }))")
    settle(page)


def test_space_and_enter_do_not_repeat_a_click_but_press_a_button_reached_by_tab(server, visit):
    numbered_site(4)
    page = visit(server.start().link)
    double_click(page, page.get_by_role("button", name="2 b"))
    press(page, "Space", "Enter")
    assert labels() == {"0.png": "b"}
    page.reload()
    settle(page)
    press(page, "Tab", "Enter")
    page.get_by_role("button", name="3 c").click()
    settle(page)
    press(page, "Space", "Enter")
    assert labels() == {"0.png": "b", "1.png": "a", "2.png": "c"}


def test_an_answer_five_back_is_changed_alone(server, visit):
    numbered_site(7)
    page = visit(server.start().link)
    press(page, *"11111")
    page.locator("#strip button").first.click()
    settle(page)
    assert on_screen(page) == 0
    expect(page.locator("#notice")).to_contain_text("You answered: a")
    press(page, "2")
    assert labels() == {name(number): "a" for number in range(5)} | {"0.png": "b"}
    assert on_screen(page) == 5
    press(page, "ArrowLeft", "ArrowLeft", "3")
    assert [labels()[name(number)] for number in range(5)] == list("baaac")
    press(page, "u")
    expect(page.locator("#notice")).to_contain_text("You answered: a")
    assert on_screen(page) == 4
    press(page, "u")
    assert labels() == {name(number): "a" for number in range(5)}
    press(page, "u")
    assert labels() == {name(number): "a" for number in range(4)}


def test_a_key_that_bounces_or_two_keys_at_once_give_one_answer(server, visit):
    numbered_site(6)
    page = visit(server.start().link)
    fetched_ahead(page, 6)
    for first, second in ("11", "23", "ss"):
        press_at(page, (0, first), (40, second))
    assert labels() == {"0.png": "a", "1.png": "b", "2.png": None}
    press_at(page, (0, "u"), (40, "u"))
    assert labels() == {"0.png": "a", "1.png": "b"}
    press_at(page, (0, "Escape"), (40, "Escape"))
    assert on_screen(page) == 3
    press_at(page, (0, "z"), (40, "z"))
    expect(page.locator("#frame")).to_have_class("zoomed")


def test_undo_takes_one_answer_for_a_double_click_and_none_of_the_last_cycle(server, visit):
    numbered_site(5, requested=2)
    page = visit(server.start().link)
    press(page, "1", "1")
    request(["2.png", "3.png", "4.png"], cycle=2)
    hear(page)
    press(page, "2", "2")
    double_click(page, page.locator("#undo"))
    assert labels() == {"0.png": "a", "1.png": "a", "2.png": "b"}
    press(page, "u", "u")
    expect(page.locator("#undo")).to_be_disabled()
    assert labels() == {"0.png": "a", "1.png": "a"}


def test_a_guess_stays_seen_after_a_reload_a_restart_or_an_undo(server, visit):
    numbered_site(3, probabilities={"a": 0.2, "b": 0.8})
    page = visit(server.start().link)
    press(page, "g")
    expect(page.locator("#word")).to_have_text("The model guesses b (80%).")
    server.stop()
    server.start()
    page.reload()
    settle(page)
    press(page, "1", "g")
    expect(page.locator("#word")).to_contain_text("guesses")
    press(page, "1", "u", "2", "3")
    seen = "page, after the model's guess"
    given = [(label, source) for label, _, source, _ in history() if label]
    assert given == [("a", seen), ("a", seen), ("b", seen), ("c", "page")]


def test_two_people_keep_to_different_images_over_a_restart(server, visit):
    numbered_site(30)
    first, second = visit(server.start().link), visit(server.invite())
    server.stop()
    server.start()
    hear(second)
    hear(first)
    for _ in range(3):
        press(first, "1")
        press(second, "2")
    saved(first)
    saved(second)
    assert sorted(labels().values()) == list("aaabbb")


def test_two_people_at_the_last_image_are_both_told(server, visit):
    numbered_site(1)
    first, second = visit(server.start().link), visit(server.invite())
    expect(second.locator("#notice")).to_have_text("Reader 1 has the same image on screen.")
    press(first, "1")
    hear(second)
    expect(second.locator("#notice")).to_contain_text("Someone else has answered this image")
    press(second, "2")
    hear(first)
    for page in (second, first):
        expect(page.locator("#word")).to_contain_text("Reader 1 says a, Reader 2 says b")
        expect(page.locator("#strip button")).to_contain_text("disputed")
    assert "Readers disagree on 0.png" in str(check())
