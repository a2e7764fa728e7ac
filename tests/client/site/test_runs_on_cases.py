"""What a run gets from a site of series, views, findings or weak labels."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from kit import configured, frozen_cnn, summary_of
from sites import (
    RUN,
    case_ids,
    cli,
    deal_evenly,
    edit_config,
    held_out,
    import_text,
    join,
    make_site,
    put_series,
    read_csv,
    write_csv,
)

from frugalfed.client.pick import Pick
from frugalfed.client.private.spending import Identities, Spending
from frugalfed.client.site.real_site import RealSite
from frugalfed.core.errors import Refusal
from frugalfed.data.cases import Form
from frugalfed.protocol.messages import RunSpec

SPENDING = Path("site/state", RUN, "spending.safetensors")
EYES = [f"p{patient}_{side}.png" for patient in range(10) for side in ("left", "right")]


def site_of_run(findings=False):
    settings = configured("dataset.size=8 model.frozen=true")
    run = RunSpec(id=RUN, settings=settings, classes=tuple("cba"), form=Form(findings=findings))
    return RealSite(Path("site"), run)


def test_a_pilot_requests_scores_and_counts_whole_series():
    for number in range(20):
        name = "ab"[number % 2]
        put_series(f"site-images/{name}{number}", number, slices=range(3), name=name)
    make_site([], classes="a,b")
    deal_evenly()
    small = "dataset.size=8 dataset.channels=1 cycles=1 query=random query.budget=12"
    start = ("simulate", "sites=[site]", "device=cpu", "engine.workers=1", *small.split())
    assert "frozen" in cli(*start, "strategy=fedavg", "run_dir=other", status=2)
    cli(*start, *frozen_cnn(), "strategy=ridge", "run_dir=run", status=3)
    cli("site", "export", "site", "--out", "ask.csv")
    rows = [row | {"label": row["image"][0]} for row in read_csv("ask.csv")]
    assert len({row["image"].partition("/")[0] for row in rows}) == len(rows) == 12
    write_csv("ask.csv", rows)
    cli("site", "import", "site", "ask.csv")
    cli("resume", "run")
    assert summary_of("run")["labels"] == 12
    assert not list(Path("site/cache").glob("*.npy"))
    with closing(sqlite3.connect("site/cache/features.sqlite")) as db:
        featured = {image for (image,) in db.execute("SELECT image FROM features")}
    assert set() < featured <= set(case_ids().values())


def test_a_cycle_keeps_its_images_when_they_are_joined_and_the_next_takes_the_cases():
    make_site(EYES)
    site = site_of_run()
    before = site.pinned(1)
    pixels = before.source.images().copy()
    ids = case_ids()
    spending = Spending()
    eyes = Identities.of([ids["p0_left.png"], ids["p0_right.png"]], np.arange(2))
    spending.charge(eyes, np.array([0.25, 0.5]))
    spending.write(SPENDING)

    join({path: (path[:2], "") for path in EYES})
    site.recall(1)
    for path in Path("site/cache").iterdir():
        path.unlink()
    assert np.array_equal(site.pinned(1).source.images(), pixels)
    after = site.pinned(2)
    assert set(after.ids) == {case_ids()[path] for path in EYES if ids[path] in before.ids}
    assert after.source.case(after.rows[0]).parts == ("left", "right")
    case = Identities.of([case_ids()["p0_left.png"]], np.arange(1))
    assert Spending.read(SPENDING).of(case).tolist() == [0.75]


def test_findings_are_pinned_in_the_runs_order_and_corrected_by_what_the_reader_knows():
    make_site(EYES, "--groups", "^(p.)_")
    edit_config("findings: false", "findings: true")
    edit_config("min_images: 5", "min_images: 1")
    first, second, *_ = (path for path in EYES if path not in held_out())
    ids = case_ids()
    site = site_of_run(findings=True)
    guess = {"a": 0.9, "b": 0.8, "c": 0.1}
    site.request(1, [Pick(ids[path], guess, 0) for path in (first, second)], "variance")
    import_text(f"image,label\n{first},a|?b\n{second},none")
    pinned = site.pinned(1)
    rows = [pinned.labels[pinned.ids.index(ids[path])].tolist() for path in (first, second)]
    assert rows == [[0, -1, 1], [0, 0, 0]]
    assert site.corrections(1) == (2, 1)
    site.recall(1)
    edit_config("findings: true", "findings: false")
    with pytest.raises(Refusal, match="findings"):
        site.pinned(2)


def test_weak_labels_reach_training_but_not_the_hold_out_or_what_a_reader_could_not_tell():
    make_site(EYES)
    deal_evenly()
    import_text(
        "\n".join(["image,label,confidence", *(f"{path},a,0.5" for path in EYES)]), "--weak"
    )
    held = sorted(held_out())
    unsure = next(path for path in EYES if path not in held)
    import_text(f"image,label\n{held[0]},b\n{unsure},cannot tell")
    site = site_of_run()
    pinned = site.pinned(1)
    has_one = np.array(pinned.ids) != case_ids()[unsure]
    assert pinned.weak.labels.tolist() == np.where(has_one, 2, -1).tolist()
    assert pinned.weak.confidence.tolist() == (0.5 * has_one).tolist()
    assert (pinned.labels == -1).all()
    scored = site.held_out(1)
    assert (scored.labels.tolist(), scored.weak.labels.tolist()) == ([1], [-1])
