from pathlib import Path

import numpy as np
import pytest
from browsers import launched
from kit import configured

from frugalfed.assess.cases import ScoredCases
from frugalfed.assess.trial import Trial
from frugalfed.report import card, first_screen
from frugalfed.report.page import Table, write_page
from frugalfed.report.view import cycle_rows, of_cycle, site_rows, view_of
from frugalfed.results.cycle import Cycle
from frugalfed.results.evaluation import Evaluation
from frugalfed.results.noised import NoisedLabels, NoisedScores
from frugalfed.targets.decision import Decision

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


def scored(*rows):
    """Each row of a confusion matrix, of the classes a, b, c and so on."""
    classes = len(rows)
    labels, said = np.divmod(np.repeat(range(classes**2), np.ravel(rows)), classes)
    return Evaluation.exact(np.eye(classes)[said], labels, "abcde"[:classes])


def cycle(evaluation, labels=(10, 10, 10), **fields):
    usual = {"per_site": {}, "withheld": 0, "evaluated_on": ["north"], "by_patient": True}
    return Cycle(
        labels=sum(labels) + evaluation.images,
        label_counts={"north": labels},
        evaluation=evaluation,
        model_sha256="",
        **evaluation.headline(),
        **usual | fields,
    ).given()


def screen(*cycles, settings="sites=[a,b,c]"):
    return list(first_screen.of_run(cycles, configured(settings)))


MIXED = scored([19, 1, 0], [5, 0, 0], [0, 0, 5])


def test_a_score_comes_with_its_counts_and_with_what_guessing_gets():
    good, _, _ = screen(cycle(MIXED, hold_out_left=40))
    assert good.lead == "It is right for 80% of cases."
    assert "24 of 30 held-out cases at north" in good.note
    assert "Always answering a would be right for 67%." in good.note
    assert "every class counted alike, it is right for 65%." in good.note
    assert good.commands == [
        "frugalfed site hold-out SITE --request 40",
        "frugalfed resume RUN --score",
    ]
    assert "Patients are not known" not in good.note
    assert "Patients are not known" in screen(cycle(MIXED, by_patient=False))[0].note


def test_a_rare_class_that_is_missed_is_named_before_a_common_one():
    weak = view_of(scored([30, 10, 0], [1, 1, 1], [0, 0, 9])).where_weak()
    assert weak.lead == "It misses most often: b, a."
    assert "It found 1 of 3 b, 30 of 40 a." in weak.note


def test_the_weakest_site_is_named_unless_the_sites_are_masked():
    sites = {"north": scored([20, 0], [0, 20]), "west": scored([4, 1], [5, 0])}
    _, weak, _ = screen(cycle(MIXED, per_site=sites))
    assert weak.note.endswith("at west: right for 4 of 10, against 40 of 40 elsewhere.")
    sites["west"] = scored([5, 0], [1, 4])
    sites["north"] = scored([5, 0], [0, 5])
    assert view_of(MIXED).weakest_site(sites).endswith("That may be chance.")
    assert "masked" in screen(cycle(MIXED), settings="sites=[a,b,c] secure=true")[1].note


def test_sites_are_not_ranked_on_different_classes():
    sites = {"north": MIXED, "west": scored([4, 1, 0], [0, 5, 0], [0, 0, 0])}
    _, north, west = site_rows(cycle(MIXED, per_site=sites))
    assert (north[3][:5], west[2][:5], west[3:]) == ("65.0%", "90.0%", ["-", "-"])


def test_a_class_with_no_training_label_is_said_to_be_unlearnt():
    last = cycle(scored([9, 1, 0], [1, 9, 0], [0, 0, 0]), labels=(20, 20, 0))
    _, weak, more = screen(cycle(MIXED, labels=(10, 10, 0)), last)
    assert "It has not learnt c" in weak.note
    assert (more.lead, "needs labels of: c." in more.note) == ("Yes.", True)
    row = of_cycle(last).class_rows()[-1]
    assert row == ["c", "0", "-", "not learnt", "not learnt"]


def test_images_of_one_class_give_no_score():
    only = cycle(scored([9, 0, 0], [0, 0, 0], [0, 0, 0]), labels=(30, 0, 0))
    good, weak, _ = screen(only)
    assert (only.accuracy, good.lead, weak.lead) == (None, "Not known yet.", "Not known yet.")
    assert "100" not in f"{good.note} {weak.note} {cycle_rows(only)}"


def test_a_stored_score_of_only_some_images_is_not_shown():
    common = scored([18, 2, 0], [0, 0, 0], [0, 0, 0])
    partial = cycle(common, withheld=10, per_site={"north": common})
    assert (partial.accuracy, partial.per_site) == (None, {})
    assert screen(partial)[0].lead == "Not given."
    pooled = cycle(MIXED.model_copy(update={"images": 35}))  # five count for accuracy alone
    good, weak, _ = screen(pooled)
    assert (good.lead, pooled.balanced_accuracy) == ("It is right for 80% of cases.", None)
    assert (weak.lead, "withheld" in weak.note) == ("Not known yet.", True)


@pytest.mark.parametrize(
    ("changed", "lead"), [((90, 300), "Yes."), ((2, 300), "Probably not."), (None, "Yes.")]
)
def test_the_second_cycle_says_whether_to_label_more_however_small_the_hold_out(changed, lead):
    more = screen(cycle(MIXED), cycle(MIXED, (20, 20, 20), changed=changed))[2]
    assert more.lead == lead
    assert more.note.startswith("The next 30 labels are likely to")


def test_a_private_run_shows_its_noised_scores_and_its_thin_classes():
    common = {"classes": ["a", "b", "c"], "deviation": 1}
    noised = NoisedScores(right=[40.2, 4.9, 0.3], wrong=[9.8, 15.1, -0.3], **common)
    labels = NoisedLabels(patients=[200, 90, 1.5], noise=1, **common)
    last = cycle(Evaluation.empty("abc"), noised=noised, noised_labels=labels)
    settings = "experiment=medical sites=[a,b,c] privacy.epsilon=8"
    good, weak, _ = screen(last, settings=settings)
    assert good.lead == "It is right for about 65% of patients."
    assert weak.lead == "It misses most often: b."
    assert "Too few labelled patients to be learnt under privacy: c." in weak.note
    more = screen(last, last, settings=settings)[2].note
    assert more.startswith("The next cycle's labels are likely to add about 6 points of balanced")
    assert "epsilon 8" in card.protection(configured(settings))


def test_among_many_weak_classes_the_three_weakest_are_named():
    labels = np.repeat(range(5), 100)
    said = np.where(np.arange(500) % 100 < 50 - 10 * labels, labels, (labels + 1) % 5)
    weak = view_of(Evaluation.exact(np.eye(5)[said], labels, "abcde")).where_weak()
    assert weak.lead == "It misses most often: e, d, c."
    assert "5 classes are weak: it finds less than 80% of each." in weak.note


def test_the_commonest_mistakes_come_first():
    scored = Evaluation.exact(np.eye(3)[[0, 1, 2, 2, 0]], np.array([0, 0, 1, 1, 0]), "abc")
    mistakes, _ = (each.rows for each in view_of(scored).mistakes() if isinstance(each, Table))
    assert mistakes[1:] == [["b", "c", 2], ["a", "b", 1]]


@pytest.mark.system
def test_a_hundred_classes_fit_a_phone_and_a_sheet_of_paper():
    classes = [f"superficial_spreading_melanoma_of_the_skin_{at}" for at in range(100)]
    probs, labels = np.random.default_rng(0).dirichlet(np.ones(100), 200), np.arange(200) % 100
    trial = Trial(ScoredCases(probs, labels, np.arange(200)), classes, Decision())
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
