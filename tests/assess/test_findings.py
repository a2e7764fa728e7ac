import json
from pathlib import Path

import numpy as np
import pytest
import torch
from kit import frozen_cnn
from scipy.special import expit
from sites import cli, held_out, put, read_csv, write_csv
from sklearn.metrics import roc_auc_score

import frugalfed
from frugalfed import InputError
from frugalfed.assess import review
from frugalfed.assess.cases import ScoredCases
from frugalfed.assess.doubts import doubts
from frugalfed.assess.each_finding import calibrated, with_points
from frugalfed.assess.finding_trial import FindingTrial
from frugalfed.cli import page_commands
from frugalfed.client.site.folder import SiteFolder
from frugalfed.nn.blueprint import SavedModel
from frugalfed.targets.answers import answers_of
from frugalfed.targets.decision import Decision
from frugalfed.targets.target import FINDINGS

NAMES = ("common", "rare", "unseen")


def overconfident(count=600, seed=0):
    """Class-balanced, with logits three times too large. A tenth of `common` is "cannot tell"."""
    rng = np.random.default_rng(seed)
    labels = (rng.random((count, 3)) < [0.4, 0.1, 0]).astype(int)
    raw = expit(3 * 1.5 * (rng.normal(size=labels.shape) + 1.5 * (labels - 0.5)))
    labels[: count // 10, 0] = -1
    return ScoredCases(raw, labels, np.arange(count))


def chosen(decision, cases):
    return answers_of(cases.raw, NAMES, decision, target=FINDINGS).chosen


def test_each_finding_gets_its_own_threshold_and_one_without_cases_is_named():
    cases = overconfident()
    start = Decision.of_balanced_findings([0.4, 0.1, 0.1], 2)
    tuned = with_points(start, cases, NAMES, NAMES, "sensitivity", 0.95)
    found = FindingTrial(cases, NAMES, tuned.decision).scored.per_class
    for name in ("common", "rare"):
        assert 0.95 <= found[name].sensitivity.value < 0.97
    assert found["common"].images + found["common"].without == 540
    assert [reason.split()[0] for reason in tuned.skipped] == ["unseen"]
    assert (chosen(tuned.decision, cases)[:, 2] == chosen(start, cases)[:, 2]).all()
    with pytest.raises(InputError, match="0 of these cases are unseen"):
        with_points(start, cases, NAMES, ["unseen"], "sensitivity", 0.95)


def test_calibrating_mends_each_findings_probabilities_and_changes_no_answer():
    start = Decision.of_balanced_findings([0.5, 0.5, 0.5], 0.8)
    tuned = calibrated(start, overconfident(), NAMES)
    others = overconfident(3000, seed=1)
    assert (chosen(tuned.decision, others) == chosen(start, others)).all()
    old, new = (FindingTrial(others, NAMES, each).as_json() for each in (start, tuned.decision))
    for name in ("common", "rare"):
        assert new["calibration_errors"][name] < 0.04 < 0.12 < old["calibration_errors"][name]
    assert tuned.decision.calibration.temperature == pytest.approx([3, 3, 0.8], rel=0.25)
    assert tuned.decision.prevalences == pytest.approx([0.4, 0.1, 0.5], abs=0.04)

    changed = calibrated(start, overconfident(), NAMES, change_answers=True).decision
    assert changed.thresholds(NAMES) == pytest.approx(dict.fromkeys(NAMES, 0.5))


def test_true_labels_of_a_rare_finding_are_not_doubted_and_most_wrong_ones_are():
    rng = np.random.default_rng(0)
    true = (rng.random((400, 2)) < [0.3, 0.08]).astype(int)
    features = rng.normal(size=(400, 20)) + 4 * true @ np.eye(20)[:2]
    true[:40, 0] = -1
    assert len(doubts(features, true, 2)) <= 3
    given = true.copy()
    given[40:60, 0] ^= 1
    found = dict(doubts(features, given, 2))
    mended = [at for at in range(40, 60) if at in found and (found[at] == true[at]).all()]
    assert len(mended) >= max(12, 0.8 * len(found))


def eyes(folder, cases):
    """The left eye shows the finding `a` or not, and the right one `b`. Returns a sheet's rows."""
    rows = []
    for at in cases:
        label = [name for name, has in (("a", at % 2), ("b", at % 3 == 0)) if has]
        for side, name in (("left", "a"), ("right", "b")):
            image = f"p{at}_{side}.png"
            put(f"{folder}/{image}", name if name in label else "c", at + 80 * (side == "left"))
            rows.append({"image": image, "case": f"p{at}", "label": "|".join(label) or "none"})
    return rows


def write_start(site):
    """The tests' small encoder, under a blank head for that site's findings and parts."""
    saved = SavedModel.read(Path(frozen_cnn()[1].partition("=")[2]))
    config = SiteFolder(Path(site)).config
    form = {"classes": config.classes, "target": "findings", "parts": config.parts}
    width = 2 * saved.tensors["head.weight"].shape[1]
    head = {"head.weight": np.zeros((2, width), np.float32), "head.bias": np.zeros(2, np.float32)}
    blueprint = saved.blueprint.model_copy(update=form)
    SavedModel(blueprint, saved.tensors | head).write(Path("start"))
    return "model.frozen=true", "start_from=start"


@pytest.mark.system
def test_a_pilot_of_findings_in_two_views_is_scored_tuned_reviewed_and_compared(monkeypatch):
    rows = eyes("images", range(45))
    write_csv("given.csv", rows)
    cli("site", "init", "site", "--images", "images", "--findings", "a,b", "--labels", "given.csv")
    held = {path.split("_")[0] for path in held_out()}
    how = "device=cpu engine.workers=1 strategy=ridge rounds=1 dataset.channels=1 query=none"
    cli("simulate", "sites=[site]", "cycles=1", *how.split(), *write_start("site"), "run_dir=run")
    at_site = json.loads(cli("evaluate", "run", "--json"))
    assert at_site["evaluation"]["images"] == len(held)
    again = json.loads(cli("evaluate", "run", "images", "--labels", "given.csv", "--json"))
    assert (again["auc"], again["left_out_as_trained_on"]) == (at_site["auc"], 45 - len(held))
    compared = json.loads(cli("compare", "run", "site", "--json"))["site"]
    assert compared["together"] == compared["alone"] == at_site["balanced_accuracy"]

    def doubting_a(features, labels, classes):
        return [(labels.sum(axis=1).argmax(), np.array([0, 1]))]

    wrong = round(len(held) * (1 - at_site["abstention"][0]["accuracy"]["value"]))
    served = []
    monkeypatch.setattr(page_commands, "serve", lambda options, found: served.append(found))
    monkeypatch.setattr(review, "doubts", doubting_a)
    assert f"wrong for {wrong} of {len(held)} held-out" in cli("review", "run", "site")
    assert [*served[0].doubted.values()] == ["b"]
    cli("review", "run", "site", "--out", "review.html")
    assert "Labelled a|b" in Path("review.html").read_text().split("look mistaken")[-1]

    new = eyes("new", range(45, 80))
    write_csv("new.csv", new)
    on_new = "new", "--labels", "new.csv"
    cli("threshold", "run", *on_new, "--sensitivity", "0.9", "--out", "pointed")
    assert "stays as it was" in cli("calibrate", "pointed", *on_new, "--out", "tuned")
    shown = cli("evaluate", "tuned", *on_new, "--json", "--out", "page.html")
    scores = json.loads(shown.splitlines()[0])["evaluation"]["per_class"]
    assert "The operating points" in Path("page.html").read_text()
    cli("predict", "tuned", "new", "--out", "out.csv")
    truth = {row["case"]: row["label"] for row in new}
    found = read_csv("out.csv")
    for name in "ab":
        has = np.array([name in truth[row["case"]] for row in found])
        said = np.array([name in row["label"] for row in found])
        assert scores[name]["sensitivity"]["value"] == pytest.approx(said[has].mean())
        auc = roc_auc_score(has, [float(row[name]) for row in found])
        assert scores[name]["auc"]["value"] == pytest.approx(auc, abs=0.01)
        assert auc > 0.9
    module = frugalfed.resume("run").load_model()
    size = frugalfed.load("run").reader.inputs.size
    assert module(torch.zeros(1, 1, size, size)).shape == (1, 2)
