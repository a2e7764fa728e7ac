"""Runs on sites whose images, classes or folders change under them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import summary_of
from sites import (
    answer_requests,
    check,
    cli,
    deal_evenly,
    held_out,
    import_text,
    labels,
    make_site,
    problems,
    read_csv,
    traces_of,
    truth,
)

from frugalfed import configure
from frugalfed.client import summing
from frugalfed.client.site.folder import SiteFolder
from frugalfed.data.images import content_id
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.build import build_model

QUICK = ["device=cpu", "engine.workers=1", "dataset.size=8", "augment.padding=0", "train.epochs=1"]
PATHS = [f"{'xy'[index % 2]}/{'abc'[index % 3]}{index}.png" for index in range(40)]


def pilot(*overrides, status=3):
    usual = ["strategy=fedavg", "query=random", "query.budget=10", "rounds=1", "run_dir=run"]
    keys = {each.split("=")[0] for each in overrides}
    usual = [each for each in usual if each.split("=")[0] not in keys]
    return cli("simulate", "sites=[site]", *QUICK, *usual, *overrides, status=status)


def give(paths):
    import_text("\n".join(["image,label", *(f"{path},{truth(path)}" for path in paths)]))


def requested():
    cli("site", "export", "site", "--out", "ask.csv")
    return {row["image"] for row in read_csv("ask.csv")}


@pytest.fixture(autouse=True)
def _site():
    make_site(PATHS)


@pytest.mark.parametrize("withdrawn", [False, True])
def test_a_run_outlives_answers_that_are_all_held_out(withdrawn):
    deal_evenly()
    pilot("cycles=1")
    asked = requested()
    give(asked & held_out())
    if withdrawn:
        cli("site", "withdraw", "site")
        assert "without a label to train on" in cli("resume", "run", status=2)
    else:
        assert "outside its hold-out" in cli("resume", "run", "--no-wait", status=3)
    give(asked - held_out())
    cli("resume", "run")
    assert summary_of("run")["labels"] == 10


def test_a_run_that_asks_for_no_labels_goes_on_once_there_are_some_to_train_on():
    give(held_out())
    assert "No site has a label" in pilot("query=none", status=2)
    give(PATHS)
    cli("resume", "run")
    assert summary_of("run")["labels"] == 40


def test_a_run_stops_while_part_of_the_share_is_unmounted():
    pilot("cycles=1")
    asked = requested()
    give([path for path in asked if path.startswith("x")])
    shutil.move("site-images/y", "unmounted")
    for _ in range(2):
        assert "Images of site have vanished" in cli("resume", "run", status=2)
    assert "--accept-missing" in problems()
    assert "vanished" in pilot("run_dir=another", status=2)
    shutil.move("unmounted", "site-images/y")
    assert "vanished" not in problems()
    cli("resume", "run", status=3)
    assert requested() == {path for path in asked if path.startswith("y")}


@pytest.mark.parametrize("at_the_site", [False, True])
def test_a_flag_goes_on_without_them_and_requests_come_back_with_their_files(at_the_site):
    pilot("cycles=1")
    asked = requested()
    give(here := [path for path in asked if path.startswith("x")])
    shutil.move("site-images/y", "unmounted")
    if at_the_site:
        assert "without 20 images" in cli("site", "check", "site", "--accept-missing")
    cli("resume", "run", *([] if at_the_site else ["--accept-missing"]))
    assert summary_of("run")["labels"] == len(here) < 10
    shutil.move("unmounted", "site-images/y")
    assert requested() == asked - set(here)


@pytest.mark.parametrize("restored", ["site", "site/labels.sqlite"])
def test_a_run_notices_an_older_backup_and_the_hold_out_is_derived_again(restored):
    def put_back(copy):
        if restored == "site":
            shutil.rmtree("site")
            shutil.copytree(copy, "site")
        else:
            shutil.copy(f"{copy}/labels.sqlite", restored)

    shutil.copytree("site", "older")
    pilot("cycles=3")
    given, held = answer_requests("site"), held_out()
    cli("resume", "run", status=3)
    shutil.copytree("site", "newer")

    put_back("older")
    assert "older backup" in cli("resume", "run", status=2)
    assert (check()["requested"], "--accept-restored" in problems()) == (0, True)
    put_back("newer")
    cli("resume", "run", status=3)
    assert "--accept-restored" not in problems()

    put_back("older")
    cli("resume", "run", status=2)
    give(given)
    assert "1 run can now" in cli("site", "check", "site", "--accept-restored")
    for status in (3, 3, 0):
        cli("resume", "run", status=status)
        answer_requests("site")
    assert (held_out(), summary_of("run")["labels"]) == (held, 30)


def test_a_hold_out_that_is_dealt_again_under_a_run_holds_nothing_that_it_trained_on():
    deal_evenly()
    before = held_out()
    give(PATHS[:20])
    pilot()
    cli("site", "hold-out", "site", "--deal-again")
    assert held_out() - before
    assert "trained images could be held out" in cli("resume", "run", status=2)
    cli("site", "check", "site", "--accept-restored")
    assert held_out() <= before


def test_a_moved_site_gets_advice_that_works(tmp_path):
    pilot("cycles=1")
    answer_requests("site")
    shutil.move("site", "moved")
    shown = cli("resume", "run", status=2)
    assert "site init" not in shown
    assert f"under `sites` in {tmp_path}/run/config.yaml" in shown
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace(f"{tmp_path}/site", f"{tmp_path}/moved"))
    cli("resume", "run")


def test_after_a_split_a_new_run_starts_from_the_old_model():
    give(PATHS)
    pilot("query=none", status=0)
    cli("site", "classes", "site", "--split", "a", "one,two")
    import_text(
        "\n".join(["image,label", *(f"{p},{'one' if 'x' in p else 'two'}" for p in requested())])
    )
    old, classes = SavedModel.read(Path("run")), SiteFolder(Path("site")).config.classes
    model = build_model(configure(*QUICK, "sites=[site]", "start_from=run"), classes)
    network, start = model.network, model.start
    for name, tensor in network.layout.whole(start).items():
        if name.startswith("head."):
            assert np.array_equal(tensor[2:], old.tensors[name][1:])
            assert np.allclose(tensor[:2], old.tensors[name].mean(axis=0))
        else:
            assert np.array_equal(tensor, old.tensors[name])
    pilot("query=none", "start_from=run", "model.frozen=true", "run_dir=next", status=0)
    assert summary_of("next")["classes"] == ["one", "two", "b", "c"]
    assert summary_of("next")["labels"] == 40


def test_a_patient_who_is_forgotten_between_two_rounds_is_not_trained_on_again(monkeypatch):
    give(PATHS[:20])
    pilot("query=none", "name=before", "run_dir=before", status=0)
    path = min(set(PATHS) - held_out() - set(labels()))
    key = content_id(Path("site-images", path).read_bytes())
    shown, sizes, train = [], [], summing.train

    def forgetting(run, task, packet):
        if task.round == 2:
            (replies := Path("site/state", run.spec.id, "replies")).mkdir(exist_ok=True)
            (replies / "1").write_bytes(b"masked")
            assert traces_of([bytes.fromhex(key)])
            shown.append(cli("site", "forget", "site", "--image", path))
            assert not traces_of([key, bytes.fromhex(key), path, "masked"])
        sizes.append(len(run.training_data(task.cycle).unlabelled))
        return train(run, task, packet)

    monkeypatch.setattr(summing, "train", forgetting)
    pilot(
        "query=none",
        "strategy=flexmatch",
        "strategy.warmup_rounds=0",
        "rounds=2",
        "name=during",
        status=0,
    )
    assert sizes[1] == sizes[0] - 1
    before, during = (line for line in shown[0].splitlines() if "trained on them" in line)
    assert ("before" in before, "not finished" in before, "not finished" in during) == (
        True,
        False,
        True,
    )
    assert f"{next(Path('site/models').glob('*-before-*')).name}\n" in shown[0]
