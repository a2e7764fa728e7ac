from pathlib import Path

import numpy as np
import pytest
from kit import configured, noise, summary_of, tiny
from sites import cli, read_csv

import frugalfed
from frugalfed.data.dataset import Split
from frugalfed.report import card, first_screen, learning
from frugalfed.report.view import cycle_rows, of_cycle, site_rows
from frugalfed.results.cycle import Cycle
from frugalfed.results.label_gain import Gain
from frugalfed.results.noised import NoisedFindings, NoisedLabels
from frugalfed.results.scoring import FindingScoring

SCORING = FindingScoring(["edema", "nodule", "hernia"])


def scored(edema=20, nodule=4, cases=40):
    """Edema is always found. A nodule scores as other cases do, and no case has a hernia."""
    labels = np.array([[at < edema, at < nodule, 0] for at in range(cases)], int)
    labels[-1, 0] = -1
    return SCORING.exact((labels == 1) * [0.8, 0, 0] + 0.1, labels, np.arange(cases))


def cycle(evaluation, labelled=30, **fields):
    usual = {"per_site": {}, "withheld": 0, "evaluated_on": ["north"], "by_patient": True}
    return Cycle(
        labels=labelled + evaluation.images,
        label_counts={"north": [12, 3, 0]},
        labelled={"north": labelled},
        thresholds={"edema": 0.4, "nodule": 0.1, "hernia": 0.001},
        evaluation=evaluation,
        model_sha256="",
        **evaluation.headline(),
        **usual | fields,
    ).given()


def screen(*cycles, settings="sites=[a,b,c]"):
    return list(first_screen.of_run(cycles, configured(settings)))


def test_auc_leads_and_findings_with_too_few_cases_are_named():
    good, weak, _ = screen(cycle(scored()))
    assert good.lead == "Its mean AUC is 75%."
    assert "finds 50% of the cases with a finding, and clears 100%" in good.note
    assert "These means omit: hernia." in good.note
    assert weak.lead == "It is weakest on: nodule."
    assert weak.note.splitlines() == [
        "Its AUC is 50% for nodule.",
        "At its thresholds it found only 0 of 4 nodule.",
        "It has not learnt hernia: there was no label to train on.",
        "Too few cases to be sure of: nodule. Not tested, for lack of cases: hernia.",
    ]
    assert "Accuracy" not in dict(cycle_rows(cycle(scored())))


def test_each_finding_has_its_threshold_and_its_counts():
    shown = of_cycle(cycle(scored()))
    edema = dict(zip(*shown.class_rows()[:2], strict=True))
    assert (edema["With it"], edema["Without"], edema["Threshold"]) == ("20", "19", "0.4")
    assert edema["Sensitivity"] == "100.0% (83.9 to 100.0)"  # Wilson's: 20 / (20 + 1.96^2)
    (table,) = shown.mistakes()
    assert table.rows[1:3] == [["edema", 20, 0, 0, "100.0%", 1], ["nodule", 0, 4, 0, "-", 0]]


def test_cases_with_no_finding_give_no_score():
    last = cycle(scored(edema=0, nodule=0))
    good, weak, _ = screen(last)
    assert (last.auc, good.lead, weak.lead) == (None, "Not known yet.", "Not known yet.")
    assert learning.curve_of([last]) is None


def test_sites_are_compared_on_the_findings_that_all_have():
    last = cycle(scored(), per_site={"north": scored(), "west": scored(nodule=0)})
    assert screen(last)[1].note.endswith("It did equally well at every site.")
    assert [row[2:4] for row in site_rows(last)[1:]] == [["2 of 3", "-"], ["1 of 3", "-"]]


def test_a_score_of_only_some_sites_is_not_given():
    last = cycle(scored(), withheld=4, withheld_by=["west"])
    assert (last.auc, screen(last)[0].lead) == (None, "Not given.")
    assert Cycle.model_validate_json(last.model_dump_json()) == last


def test_labels_count_cases_and_not_findings():
    cycles = cycle(scored()), cycle(scored(), labelled=50, weak=7)
    assert (Gain(*cycles).labels, cycles[-1].untrained) == (20, [])  # weak labels may teach it
    more = screen(*cycles, settings="sites=[a,b,c] cycles=2")[2]
    assert more.note.startswith("The next 20 labels are likely to add")
    assert "of balanced accuracy" in more.note
    assert more.commands == ["frugalfed resume RUN --cycles 3"]


def test_a_private_run_names_the_findings_that_the_noise_hides():
    """Edema: 80% of each side are in their own bin, so its AUC is 0.8 * 0.8 + 2 * 0.16 / 2."""
    noised = NoisedFindings(
        classes=SCORING.classes,
        present=[[20, 80], [6, 4], [0.4, -0.2]],
        absent=[[80, 20], [90, 60], [150, 50]],
        deviations=(1, 1),
    )
    labels = NoisedLabels(classes=SCORING.classes, patients=[200, 90, 1.5], deviation=1, noise=1)
    last = cycle(SCORING.empty(), noised=noised, noised_labels=labels)
    good, weak, _ = screen(last, settings="experiment=medical sites=[a,b,c] privacy.epsilon=8")
    assert good.lead == "Its mean AUC is about 65%."
    assert "That mean omits: hernia." in good.note
    assert "found only about 40% of nodule" in weak.note
    assert "Too few patients to tell from chance: nodule." in weak.note
    assert "Too few labelled patients to be learnt under privacy: hernia." in weak.note
    assert of_cycle(last).class_rows()[3][:3] == ["hernia", "too few patients to tell", "0.001"]
    assert Cycle.model_validate_json(last.model_dump_json()) == last


def test_a_private_run_that_went_on_states_its_combined_epsilon():
    settings = configured("experiment=medical sites=[a,b,c] privacy.epsilon=8 cycles=3")
    renewed = settings.privacy.model_copy(update={"renewed_after": (2,)})
    text = card.protection(settings.model_copy(update={"privacy": renewed}))
    assert "epsilon 12.26 is that of 2 budgets of 8 together" in text


@pytest.mark.report
@pytest.mark.system
def test_runs_of_findings_are_reported_and_compared_by_auc():
    """A finding is a bright half of the image."""
    labels = (np.random.default_rng(0).random((300, 2)) < (0.4, 0.2)).astype(np.int64)
    images = noise(300) // 2 + (12 * labels.repeat(4, axis=1)[:, None, None]).astype(np.uint8)
    parts = (Split(images[rows], labels[rows]) for rows in (slice(200), slice(200, None)))
    data = frugalfed.Dataset(("left", "right"), *parts)
    for query in ("random", "entropy"):
        tiny(f"strategy=fedavg query={query} run_dir=runs/{query}", dataset=data)
    summary = summary_of("runs/random")
    each = summary["cycles"][-1]["evaluation"]["per_class"].values()
    assert (summary["classes"], summary["accuracy"]) == (["left", "right"], None)
    assert summary["auc"] == pytest.approx(np.mean([own["auc"]["value"] for own in each]))
    assert f"Its mean AUC is {summary['auc']:.0%}." in Path("runs/random/report.html").read_text()
    cli("report", "runs/random", "--out", "one.html")
    rows = read_csv("one_files/findings.csv")
    assert [int(row["With it"]) for row in rows] == labels[200:].sum(axis=0).tolist()
    assert read_csv("one_files/gain-per-cycle.csv")[0]["New labels"] == "40"
    cli("report", "runs", "--out", "all.html")
    _, random = read_csv("all_files/auc-per-cycle.csv")
    assert random["2"] == f"{100 * summary['auc']:.1f}"
    assert "Accuracy" not in read_csv("all_files/last-models.csv")[0]
