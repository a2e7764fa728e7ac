"""The grid: many answers at once, and none over another reader's."""

from pages import hear, in_grid, name, numbered_site, on_screen, press, settle
from playwright.sync_api import expect
from sites import history, import_text, labels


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
    settle(page)
    press(page, "a", "2")
    assert history()[-1][:3] == ("b", "Reader 1", "page, in a grid, after the model's guess")
    assert len(labels()) == 11
    assert len(in_grid(page)) == 12  # the next grid


def test_twenty_guesses_are_confirmed_by_four_keys_and_none_unseen(server, visit):
    numbered_site(20, probabilities={"a": 0.1, "b": 0.9})
    page = visit(server.start().link)
    press(page, "m", "Enter")
    assert labels() == {}
    press(page, "g")
    for count in (12, 8):
        expect(page.locator("#accept")).to_contain_text(f"Accept {count} guesses")
        settle(page)
        press(page, "Enter")
    assert labels() == {name(number): "b" for number in range(20)}
    assert {source for _, _, source, _ in history()} == {"page, in a grid, after the model's guess"}


def test_a_closer_look_leaves_the_grid_and_its_selection_as_they_were(server, visit):
    numbered_site(5)
    page = visit(server.start().link)
    press(page, "m", "ArrowRight", "Space", "ArrowRight")
    shown = in_grid(page)
    for back in ("z", "Escape"):
        press(page, "z")
        assert (on_screen(page), in_grid(page)) == (shown[1], [])
        press(page, back)
        assert in_grid(page) == shown
    press(page, "z", "2")
    assert (labels(), in_grid(page)) == ({name(shown[1]): "b"}, shown[:1] + shown[2:])
    page.locator("#strip button").click()
    settle(page)
    press(page, "Escape", "1")
    assert labels() == {name(shown[1]): "b", name(shown[0]): "a"}


def test_two_readers_get_different_tiles_and_an_answered_one_is_marked(server, visit):
    numbered_site(30)
    first, second = visit(server.start().link), visit(server.invite())
    for page in (first, second):
        page.keyboard.press("m")
    own, other = in_grid(first), in_grid(second)
    assert len({*own, *other}) == 24
    press(first, "a")
    import_text(f"image,label\n{name(own[0])},c\n{name(own[1])},c\n", "--by", "Reader 3")
    hear(first)
    expect(first.get_by_text("Answered by someone else")).to_have_count(2)
    press(first, "1")
    assert [labels()[name(number)] for number in own] == ["c", "c"] + ["a"] * 10
    assert len(history()) == 12
