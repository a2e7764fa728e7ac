import json
from pathlib import Path

import numpy as np
import pytest
from kit import frozen_cnn, summary_of
from PIL import Image
from sites import (
    cli,
    deal_evenly,
    held_out,
    labels,
    make_site,
    read_csv,
    write_csv,
)
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import frugalfed
from frugalfed.assess import doubts
from frugalfed.cli import page_commands
from frugalfed.nn.explain import HeatMap

pytestmark = pytest.mark.system

HOW = ["device=cpu", "engine.workers=1", "strategy=ridge", "rounds=1", "dataset.channels=1"]


def foldered(classes, count):
    return [f"{classes[at % len(classes)]}/{at}.png" for at in range(count)]


def pilot(sites, *overrides, status=0):
    words = (*HOW, *frozen_cnn(), *overrides)
    return cli("simulate", f"sites=[{sites}]", *words, "run_dir=run", status=status)


def test_the_federation_is_paired_with_what_a_run_of_one_site_gives():
    make_site(foldered("abc", 45), name="east")
    make_site(foldered("ab", 40) + [f"c/x{n}.png" for n in range(5)], name="west", start=45)
    make_site(["1.png", "2.png"], name="north", start=95)
    deal_evenly("east", "west")
    pilot("east,west", "query=none", "cycles=1")
    before = Path("west/sent.jsonl").read_bytes(), sorted(Path("west/models").iterdir())
    *warnings, text = cli("compare", "run", "east", "west", "north", "--json").splitlines()
    found = json.loads(text)
    assert warnings == ["Warning: north has no held-out label. It is left out."]
    assert before == (
        Path("west/sent.jsonl").read_bytes(),
        sorted(Path("west/models").iterdir()),
    )
    (kept,) = Path("west/models").glob("*.safetensors")
    from_file = cli("compare", kept, "west", "--json", "--settings", *HOW, "model.frozen=true")
    assert json.loads(from_file) == {"west": found["west"]}
    cli("simulate", "sites=[west]", *HOW, *frozen_cnn(), "query=none", "cycles=1", "run_dir=alone")
    scores = [
        json.loads(cli("evaluate", run, "west", "--json"))["accuracy"] for run in ("run", "alone")
    ]
    assert [found["west"]["together"], found["west"]["alone"]] == scores
    east, west, both = (each["gain"]["accuracy"]["value"] for each in found.values())
    assert west == pytest.approx(scores[0] - scores[1])
    assert both == pytest.approx((east + west) / 2)
    assert "--settings" in cli("compare", kept, "west", status=2)
    assert "On 9 held-out cases the federation's model is" in cli("compare", "run", "west")


def unlike_sites(names=("east", "north", "west")):
    """Each has hardly an image of one class."""
    for at, name in enumerate(names):
        common, rare = "abc".replace("abc"[at], ""), "abc"[at]
        paths = foldered(common, 28) + [f"{rare}/x{n}.png" for n in range(2)]
        make_site(paths, name=name, start=30 * at)
    deal_evenly(*names)
    return names


def compared(*sites):
    found = json.loads(cli("compare", "run", *sites, "--json"))
    return {name: {k: v for k, v in each.items() if k != "labels"} for name, each in found.items()}


@pytest.mark.report
def test_a_run_gives_each_sites_comparison_and_their_total_and_changes_no_model():
    names = unlike_sites()
    how = "strategy=fedavg dataset.size=8 dataset.channels=1 rounds=2 train.batch_size=8"
    words = f"{how} device=cpu engine.workers=1 query=none cycles=1 sites=[{','.join(names)}]"
    start = frozen_cnn()[1]  # the whole network trains here, and with momentum
    shown = cli("simulate", *words.split(), start, "compare_alone=true", "run_dir=run")
    (cycle,) = summary_of("run")["cycles"]
    assert cycle["over_alone_per_site"] | {"all of these": cycle["over_alone"]} == compared(*names)
    assert cycle["over_alone"]["together"] != cycle["over_alone"]["alone"]
    assert "all of these" in shown
    assert "Did the federation beat each site alone?" in Path("run/report.html").read_text()
    assert frugalfed.simulate(words, start, progress=False).model_sha256 == cycle["model_sha256"]


def test_under_secure_sums_only_the_total_of_the_comparisons_leaves_the_sites():
    names = unlike_sites()
    pilot(",".join(names), "query=none", "cycles=1", "compare_alone=true", "secure=true")
    (cycle,), expected = summary_of("run")["cycles"], compared(*names)["all of these"]
    assert cycle["over_alone_per_site"] == {}
    assert cycle["over_alone"]["gain"]["accuracy"] == expected["gain"]["accuracy"]
    assert cycle["over_alone"]["alone"] == expected["alone"]
    assert "over_alone" not in Path("west/sent.jsonl").read_text()


@pytest.mark.parametrize("secure", [True, False])
def test_a_site_with_nothing_to_train_on_is_not_compared(secure):
    names = unlike_sites()
    make_site([f"{'abc'[n % 3]}{n}.png" for n in range(25)], name="south", start=100)
    deal_evenly("south")
    write_csv("held.csv", [{"image": path, "label": path[0]} for path in held_out("south")])
    cli("site", "import", "south", "held.csv")
    how = "query=none", "cycles=1", "compare_alone=true", f"secure={secure}"
    shown, (cycle,) = pilot(",".join([*names, "south"]), *how), summary_of("run")["cycles"]
    if secure:
        assert cycle["over_alone"] is None
        assert "these have none: south." in shown
    else:
        assert (*cycle["over_alone_per_site"],) == names
        assert cycle["over_alone"]["together"] == compared(*names)["all of these"]["together"]


@pytest.mark.parametrize(
    ("words", "message"),
    [("", "Add sites="), ("sites=[a] privacy.epsilon=8", "A private run sends no scores")],
)
def test_a_comparison_that_cannot_be_made_is_refused(words, message):
    with pytest.raises(frugalfed.InputError, match=message):
        frugalfed.configure(f"compare_alone=true {words}")


def test_a_mistaken_label_comes_first_and_is_let_be_once_a_second_reader_confirms_it(monkeypatch):
    paths = [f"{'abc'[at % 3]}{at}.png" for at in range(59)] + ["a<i>.png"]
    make_site(paths)
    held = held_out()
    mistaken, scored = (
        next(p for p in paths[::-1] if p[0] == "a" and (p in held) == side)
        for side in (False, True)
    )
    rows = [{"image": p, "label": "b" if p in (mistaken, scored) else p[0]} for p in paths]
    write_csv("first.csv", rows)
    cli("site", "import", "site", "first.csv", "--by", "Ada")
    pilot("site", "query=none", "cycles=1")
    again = ("--out", "review.html", "--most", 3, "--second-reading", "again.csv")
    assert "keep it at the site" in cli("review", "run", "site", *again)
    wrong, doubted = Path("review.html").read_text().split("Labels that look mistaken")
    assert scored.replace("<i>", "&lt;i&gt;") in wrong
    assert mistaken.replace("<i>", "&lt;i&gt;") in doubted.split("</figure>")[0]
    asked = read_csv("again.csv")
    served = []
    monkeypatch.setattr(page_commands, "serve", lambda options, review: served.append(review))
    cli("review", "run", "site", "--most", 3)
    worst, looks_like = next(iter(served[0].doubted.items()))
    assert (len(served[0].doubted), looks_like) == (len(asked), "a")
    assert served[0].heat_map is None  # this network's score is no sum over places

    def bright(model, case, name):
        return [HeatMap(name, case.pixels[0, 0], mapped=3, unmapped=1, unfamiliar=False)]

    monkeypatch.setattr("frugalfed.assess.review.heat_maps", bright)
    cli("review", "run", "site")
    heat = served[1].heat_map(worst)
    assert heat.caption == "Where the model sees a. The map covers 75% of its score."
    assert (heat.values == np.array(Image.open(Path("site-images", mistaken)))).all()
    assert {row["label"] for row in asked} == {""}
    assert not {row["image"] for row in asked} & held
    write_csv("again.csv", [row | {"label": labels()[row["image"]]} for row in asked])
    cli("site", "import", "site", "again.csv", "--by", "Bo")
    assert "\n0 of " in cli("review", "run", "site", "--out", "review.html")
    count = len(asked)
    assert f"<td>Ada and Bo</td><td>{count}</td><td>{count}<" in Path("review.html").read_text()


@pytest.mark.parametrize("width", [5, 50])
def test_left_out_scores_are_those_of_refitting(width):
    rng = np.random.default_rng(0)
    features, given = rng.normal(size=(20, width)), rng.integers(3, size=20)
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    inputs = np.c_[features / np.sqrt(1.001 * width), np.ones(20)]
    head = Ridge(doubts.PENALTY, fit_intercept=False)
    expected = cross_val_predict(head, inputs, np.eye(3)[given], cv=LeaveOneOut())
    assert doubts.left_out_scores(features, given, 3) == pytest.approx(expected, abs=1e-6)


def test_few_true_labels_are_doubted_and_most_doubted_ones_are_wrong():
    """Four classes that overlap, so that a head gets about a third of the images wrong."""
    rng = np.random.default_rng(0)
    true = rng.integers(4, size=300)
    features = rng.normal(size=(300, 30)) + 1.6 * np.eye(30)[true]
    assert np.mean(doubts.left_out_scores(features, true, 4).argmax(axis=1) != true) > 0.25
    assert len(doubts.doubts(features, true, 4)) <= 15
    given = np.where(np.arange(300) < 30, (true + rng.integers(1, 4, 300)) % 4, true)
    listed = np.array([at for at, _ in doubts.doubts(features, given, 4)])
    assert np.sum(listed < 30) >= max(5, len(listed) / 2)
