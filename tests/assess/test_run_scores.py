"""What a run's sites send of their hold-outs, and what the run makes of it."""

import json
from pathlib import Path

import numpy as np
import pytest
from kit import frozen_cnn, summary_of
from sites import answer_requests, cli, deal_evenly, edit_config, held_out, make_site, truth
from unruly_grid import Network, deploy
from unruly_grid import quick_federation as quick_federation

import frugalfed
from frugalfed.results.run_folder import RunFolder

pytestmark = pytest.mark.system

HOW = ["device=cpu", "strategy=ridge", "rounds=1", "dataset.channels=1"]
NAMES = ("east", "north", "west")


def pilot(sites, *overrides, status=0):
    words = (*HOW, "engine.workers=1", *frozen_cnn(), *overrides)
    return cli("simulate", f"sites=[{','.join(sites)}]", *words, "run_dir=run", status=status)


def answers(paths, cycle):
    """Also for the images that the model finds unfamiliar."""
    model = frugalfed.load("run", cycle)
    found = model.predict(f"site-images/{path}" for path in paths)
    return np.array(model.classes)[found.probabilities.argmax(axis=1)]


def small_sites():
    """Each holds out two images of a, two of b and one of c."""
    for at, name in enumerate(NAMES):
        paths = [f"{'ab'[n % 2]}/{n}.png" for n in range(20)] + [f"c/x{n}.png" for n in range(5)]
        make_site(paths, name=name, start=25 * at)
    deal_evenly(*NAMES)


@pytest.mark.report
def test_the_hold_out_grows_and_earlier_models_are_scored_on_it():
    paths = [f"{'abc'[at % 3]}{at // 2}_{at}.png" for at in range(120)]
    make_site(paths, "--groups", r"(\d+)_")
    deal_evenly()
    pilot(["site"], "query=random", "query.budget=12", "query.hold_out=0.25", "cycles=3", status=3)
    asked = set()
    for status in (3, 3, 0):
        asked |= set(answer_requests("site"))
        shown = cli("resume", "run", status=status)
    last = summary_of("run")["cycles"][-1]
    held = held_out()
    scored = sorted(asked & held)
    right = [answers(scored, cycle) == [truth(path) for path in scored] for cycle in (1, 2, 3)]
    for name, earlier in (("since_first", right[0]), ("gain", right[1])):
        assert last[name]["images"] == len(scored) > 8
        assert last[name]["accuracy"]["value"] == pytest.approx(right[2].mean() - earlier.mean())
    here = json.loads(cli("evaluate", "run", "site", "--json"))["evaluation"]
    assert last["evaluation"]["accuracy"] == here["accuracy"]
    pool = sorted(set(paths) - held)
    assert last["changed"] == [np.sum(answers(pool, 2) != answers(pool, 3)), len(pool)]
    assert last["by_patient"]
    page = Path("run/report.html").read_text()
    assert f"<span>--request</span> <span>{len(held) - len(scored)}</span></code>" in page
    assert "Since cycle 1, on the same cases" in page
    forecast = f"The next {last['forecast']['labels']} labels are likely"
    assert forecast in shown
    assert page.index(forecast) < page.index("<details>") < page.index("Model card")
    first = json.loads(cli("compare", "run", "site", "--cycle", 1, "--json"))["site"]
    assert first["labels"] == sum(summary_of("run")["cycles"][0]["label_counts"]["site"])
    assert first["alone"] == first["together"]  # the only site, with the same labels

    cli("site", "hold-out", "site", "--request", len(held) - len(scored))
    answer_requests("site")
    assert f"{len(held)} held-out cases" in cli("resume", "run", "--score")
    again = summary_of("run")
    assert (again["status"], again["model_sha256"]) == ("finished", last["model_sha256"])
    assert again["accuracy"] == np.mean(answers(held, 3) == [truth(path) for path in held])
    assert again["cycles"][-1]["since_first"]["images"] == len(held)
    assert f"of {len(held)} held-out cases" in Path("run/report.html").read_text()


@pytest.mark.parametrize("secure", [True, False])
def test_a_pilot_withholds_nothing(secure):
    small_sites()
    pilot(NAMES, "query=none", "cycles=1", f"secure={secure}")
    (cycle,) = summary_of("run")["cycles"]
    counts = [each["images"] for each in cycle["evaluation"]["per_class"].values()]
    assert (counts, cycle["withheld"]) == ([6, 6, 3], 0)
    assert not cycle["by_patient"]
    pooled = json.loads(cli("evaluate", "run", "--json"))
    assert (pooled["evaluation"]["confusion"], pooled["patients"]) == (
        cycle["evaluation"]["confusion"],
        15,
    )
    assert "own report" in cli("evaluate", "run", "--out", "run/report.html", status=2)


@pytest.mark.parametrize("secure", [True, False])
def test_a_deployed_site_with_too_few_patients_sends_nothing_and_no_total_is_given(secure):
    for at, (name, per_patient) in enumerate(zip(NAMES, (1, 1, 3), strict=True)):
        paths = [f"{'abc'[n // per_patient % 3]}/{n // per_patient}_{n}.png" for n in range(30)]
        make_site(paths, "--groups", r"(\d+)_", name=name, start=30 * at)
    deal_evenly(*NAMES)  # six images each, which at west are of two patients
    how = (*HOW, *frozen_cnn(), "query=none", "cycles=1", f"secure={secure}", "run_dir=run")
    folder = RunFolder.create(frugalfed.configure("superlink=fed sites=[east,north,west]", *how))
    (cycle,) = deploy(Network(names=NAMES)).summary().cycles
    assert (cycle.withheld, cycle.accuracy, cycle.evaluation.images) == (6, None, 0)
    if not secure:
        assert cycle.withheld_by == ["west"]
        assert {site: sum(map(sum, e.confusion)) for site, e in cycle.per_site.items()} == {
            "east": 6,
            "north": 6,
        }

    edit_config("min_images: 5", "min_images: 2", "west")
    folder.ask_to_score_again()
    (again,) = deploy(Network(names=NAMES)).summary().cycles
    assert (again.withheld, again.evaluation.images) == (0, 18)


def test_a_private_run_is_not_scored_again():
    words = "experiment=medical sites=[a,b] privacy.epsilon=8 run_dir=run"
    folder = RunFolder.create(frugalfed.configure(words))
    with pytest.raises(frugalfed.InputError, match="A private run cannot be scored again"):
        folder.ask_to_score_again()
