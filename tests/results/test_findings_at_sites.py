"""A pilot of findings: what its sites send of their hold-outs, against a count of one's own."""

from pathlib import Path

import numpy as np
import pytest
from kit import summary_of, tiny
from PIL import Image
from sites import cli, held_out, read_csv, write_csv
from sklearn.datasets import load_digits
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import frugalfed
from frugalfed.targets.labels import Findings

FINDINGS = ["even", "large"]
SITES = ("east", "north", "west")
DIGITS = load_digits()
TRUTH = np.stack([DIGITS.target % 2 == 0, DIGITS.target > 6], axis=1).astype(int)
TRUTH[::7, 1] = -1


def number_of(path):
    return int(Path(path).stem)


def frozen_encoder():
    """Overrides for one that has learnt something of other digits than the sites have."""
    images = (15 * DIGITS.images[300:600]).astype(np.uint8)
    data = frugalfed.Dataset.from_arrays(images, TRUTH[300:600], classes=FINDINGS)
    start = tiny("strategy=fedavg query=random cycles=1", dataset=data).run_dir
    return ["model.frozen=true", f"start_from={start}"]


def make_sites():
    for at, site in enumerate(SITES):
        Path(f"{site}-images").mkdir()
        for number in range(100 * at, 100 * at + 100):
            pixels = (15 * DIGITS.images[number]).astype(np.uint8)
            Image.fromarray(pixels).save(f"{site}-images/{number}.png")
        cli("site", "init", site, "--images", f"{site}-images", "--findings", ",".join(FINDINGS))


def answer(site):
    """Answer the site's requests, and return the paths of those that are held out."""
    cli("site", "export", site, "--out", f"{site}.csv")
    paths = [row["image"] for row in read_csv(f"{site}.csv")]
    labels = (Findings.from_row(TRUTH[number_of(path)], FINDINGS) for path in paths)
    rows = [{"image": path, "label": str(own)} for path, own in zip(paths, labels, strict=True)]
    write_csv(f"{site}.csv", rows)
    cli("site", "import", site, f"{site}.csv")
    return [f"{site}-images/{path}" for path in held_out(site) & set(paths)]


def own_count(paths, cycle):
    """The mean AUC and the balanced accuracy, by scikit-learn."""
    model = frugalfed.load("run", cycle)
    thresholds = summary_of("run")["cycles"][cycle - 1]["thresholds"]
    probabilities = model.predict(paths).probabilities
    scores = []
    for at, name in enumerate(FINDINGS):
        truth = TRUTH[[*map(number_of, paths)], at]
        shown, known = probabilities[truth >= 0, at], truth[truth >= 0]
        balanced = balanced_accuracy_score(known, shown >= thresholds[name])
        scores.append([roc_auc_score(known, shown), balanced])
    return np.mean(scores, axis=0)


@pytest.mark.report
@pytest.mark.system
@pytest.mark.parametrize("secure", [False, True])
def test_the_sites_sums_give_the_figures_of_all_their_held_out_cases(secure):
    make_sites()
    how = "device=cpu strategy=ridge rounds=1 dataset.channels=1 engine.workers=1 cycles=2"
    how += f" query=random query.budget=24 query.hold_out=0.3 compare_alone=true secure={secure}"
    words = f"sites=[{','.join(SITES)}]", *how.split(), *frozen_encoder(), "run_dir=run"
    cli("simulate", *words, status=3)
    held = []
    for status in (3, 0):
        held += [path for site in SITES for path in answer(site)]
        shown = cli("resume", "run", status=status)

    last = summary_of("run")["cycles"][-1]
    (_, before), (auc, balanced) = own_count(held, 1), own_count(held, 2)
    assert last["evaluation"]["images"] == len(held) == 144 - sum(last["labelled"].values())
    assert (last["accuracy"], last["auc"]) == (None, pytest.approx(auc, abs=0.01))
    assert last["balanced_accuracy"] == last["over_alone"]["together"] == pytest.approx(balanced)
    assert last["gain"]["balanced_accuracy"]["value"] == pytest.approx(balanced - before)
    assert [*last["per_site"]] == [*last["over_alone_per_site"]] == ([] if secure else [*SITES])
    assert "labels changed balanced accuracy by" in shown
    page = Path("run/report.html").read_text()
    assert f"It was scored on {len(held)} held-out cases at east, north, west." in page
