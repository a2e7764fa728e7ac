from pathlib import Path

import numpy as np
import pytest
from chromium import launched

from frugalfed.assess.cases import Cases
from frugalfed.assess.trial import Trial
from frugalfed.nn.decision import Decision
from frugalfed.report import answers
from frugalfed.report.page import Table, write_page
from frugalfed.results.evaluation import Evaluation
from frugalfed.results.metrics import Tally

PHONE, A4 = 390, 718  # pixels, the paper's within margins of 1 cm
BROKEN_HEADINGS = """
[...document.querySelectorAll("th")].flatMap(cell =>
  [...cell.textContent.matchAll(/\\b\\w{2,20}\\b/g)].filter(word => {
    const range = new Range()
    range.setStart(cell.firstChild, word.index)
    range.setEnd(cell.firstChild, word.index + word[0].length)
    return range.getClientRects().length > 1
  }).map(word => word[0]))
"""


def test_withheld_classes_do_not_flatter_the_model():
    labels = np.repeat(range(4), [20, 20, 4, 4])
    said = np.where(labels < 2, labels, 0)
    said[-1] = 3
    scored = Evaluation.of(Tally.of(np.eye(4)[said], labels, least=5), "abcd")
    assert scored.balanced_accuracy.value == 1
    assert "100%" not in answers.how_good(scored, "48 images").note
    weak = answers.where_weak(scored)
    assert weak.lead == "Not known for 2 of the 4 classes."
    assert "right for 1 of the 8 images" in weak.note


def test_among_many_weak_classes_the_three_weakest_are_named():
    labels = np.repeat(range(5), 100)
    said = np.where(np.arange(500) % 100 < 50 - 10 * labels, labels, (labels + 1) % 5)
    weak = answers.where_weak(Evaluation.exact(np.eye(5)[said], labels, "abcde"))
    assert weak.lead == "It misses most often: e, d, c."
    assert "5 classes are weak: it finds less than 80% of each." in weak.note


def test_the_commonest_mistakes_come_first():
    scored = Evaluation.exact(np.eye(3)[[0, 1, 2, 2, 0]], np.array([0, 0, 1, 1, 0]), "abc")
    mistakes, _ = (each.rows for each in answers.confusion(scored) if isinstance(each, Table))
    assert mistakes[1:] == [["b", "c", 2], ["a", "b", 1]]


@pytest.mark.system
def test_a_hundred_classes_fit_a_phone_and_a_sheet_of_paper():
    classes = [f"superficial_spreading_melanoma_of_the_skin_{at}" for at in range(100)]
    probs, labels = np.random.default_rng(0).dirichlet(np.ones(100), 200), np.arange(200) % 100
    trial = Trial(Cases(probs, labels, np.arange(200)), classes, Decision())
    write_page(path := Path("test.html").absolute(), "Test", trial.blocks([]))
    with launched() as browser:
        page = browser.new_page()
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for media, width in (("screen", PHONE), ("print", A4)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 600})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.get_by_text("too wide to print").is_visible() == (media == "print")
            hint = page.locator("[id='classes.csv']").get_by_text("Scroll sideways")
            assert hint.is_visible() == (media == "screen")
        assert page.evaluate(BROKEN_HEADINGS) == []
