import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from kit import CBAFED, noise, tiny
from scipy.stats import ttest_rel
from sites import cli, read_csv

import frugalfed


@pytest.mark.report
@pytest.mark.system
def test_a_runs_page_in_which_names_stay_text():
    names = ["<script>", r"$\bad{$", "=1+1"]
    data = frugalfed.Dataset.from_arrays(noise(300), names * 100)
    result = tiny(*CBAFED, dataset=data)
    cli("report", result.run_dir, "--out", "one.html")
    page = Path("one.html").read_text()
    assert page == (result.run_dir / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "://" not in page
    wanted = ["learning-curve", "class-mix", "thresholds-per-class", "pseudo-label-precision"]
    assert set(wanted) <= {path.stem for path in Path("one_files").glob("*.svg")}
    assert set(names) <= set(
        ElementTree.parse("one_files/confusion-matrix.svg").getroot().itertext()
    )
    assert read_csv("one_files/classes.csv")[2]["Class"] == "'=1+1"


@pytest.mark.system
def test_a_comparison_pairs_by_seed_and_names_the_rest():
    def run(name, *overrides):
        return tiny("strategy=fedavg train.epochs=1", *overrides, f"run_dir=runs/deep/{name}")

    last = {
        query: [run(f"{query}{s}", f"query={query} seed={s}").accuracy for s in (1, 2)]
        for query in ("margin", "random")
    }
    run("lonely", "query=random seed=3")
    run("elsewhere", "query=random seed=1 partition.alpha=5")
    shutil.copytree("runs/deep/random1", "runs/deep/twin")
    with pytest.raises(frugalfed.InputError):
        run("diverged", "train.lr=1e30 train.clip_norm=null")
    cli("report", "runs", "--out", "all.html")

    margin, random = read_csv("all_files/last-models.csv")
    mean, spread = np.mean(last["margin"]) * 100, np.std(last["margin"], ddof=1) * 100
    assert (margin["Method"], margin["Accuracy"]) == ("query=margin", f"{mean:.1f} ± {spread:.1f}")
    assert (margin["Seeds"], random["Seeds"]) == ("2", "3")
    scores = read_csv("all_files/paired-t-scores.csv")
    expected = ttest_rel(last["margin"], last["random"]).statistic
    assert [float(scores[0]["2"]), -float(scores[1]["1"])] == pytest.approx(
        [expected] * 2, abs=0.01
    )
    assert [row["Method"] for row in read_csv("all_files/labels-saved.csv")] == ["query=margin"]
    left = {row["Run"] for row in read_csv("all_files/runs-that-cannot-be-paired.csv")}
    assert left == {"lonely", "elsewhere", "twin", "diverged"}
    assert "partition.alpha=5.0" in Path("all.html").read_text()

    cli("report", "runs/deep/margin1", "runs/deep/random1", "--out", "all.html")
    assert not Path("all_files/paired-t-scores.csv").exists()
    assert "own report" in cli("report", "runs", "--out", "runs/deep/margin1/report.html", status=2)
    Path("notes.html").write_text("mine")
    assert "no earlier report" in cli("report", "runs", "--out", "notes.html", status=2)
