import numpy as np
import pytest
from every_method import brief
from kit import CBAFED, requests, tiny

import frugalfed


def test_a_rerun_repeats_and_another_seed_does_not():
    assert (
        brief(*CBAFED).model_sha256
        == brief(*CBAFED).model_sha256
        != brief(*CBAFED, "seed=1").model_sha256
    )


def test_every_method_gets_the_same_sites_and_first_labels():
    first, second = brief(*CBAFED), brief("strategy=fedavg query=entropy")
    assert len({(each.run_dir / "partition.json").read_text() for each in (first, second)}) == 1
    assert requests(first)["site1", "request-1"] == requests(second)["site1", "request-1"]
    assert [each["query"] for each in requests(first).values()] == ["random", "logo"] * 2


def test_sites_of_five_images_and_a_pool_below_the_budget():
    result = brief(*CBAFED, "partition=equal dataset.train_images=10 query.budget=4 cycles=3")
    assert [cycle.labels for cycle in result.cycles] == [8, 10, 10]


def test_resnet_survives_a_last_batch_of_one():
    result = tiny(
        "model=resnet18 query.budget=9 cycles=1 train.epochs=1",
        "train.equal_batches=false strategy=fedavg rounds=0",
    )
    assert result.metrics[0]["steps"] == 2  # one per site: a batch of 8, and none of 1


def test_a_budget_can_be_a_share():
    assert tiny("partition=equal query.budget=0.29 cycles=1 rounds=0 train.epochs=1").labels == 58


def test_classes_without_a_label_are_named():
    result = brief("query.budget=2 cycles=1")
    counts = np.sum(list(result.cycles[0].label_counts.values()), axis=0)
    missing = ", ".join(map(str, np.flatnonzero(counts == 0)))
    assert f"cannot learn them: {missing}.\n" in (result.run_dir / "run.log").read_text()


def test_a_cycle_can_go_on_from_the_last_model():
    afresh, continued = (tiny(f"strategy=fedavg restart={flag}") for flag in (True, False))
    assert afresh.cycles[0] == continued.cycles[0]
    assert continued.metrics[3]["loss"] < afresh.metrics[3]["loss"]


def test_a_run_can_start_from_an_earlier_model():
    first = tiny("strategy=fedavg cycles=1")
    second = tiny("strategy=fedavg cycles=1", f"start_from={first.run_dir}")
    assert second.metrics[0]["loss"] < first.metrics[0]["loss"] / 2
    with pytest.raises(frugalfed.InputError, match="holds another model"):
        tiny("dataset.size=16", f"start_from={first.run_dir}")


def test_evaluation_is_as_often_as_asked_and_changes_nothing():
    result = brief(*CBAFED, "eval_every=2")
    assert [line["round"] for line in result.metrics if "accuracy" in line] == [2, 3, 2, 3]
    assert result.model_sha256 == brief(*CBAFED).model_sha256


def test_divergence_is_named():
    with pytest.raises(frugalfed.InputError, match=r"site0: Training diverged\. Lower train\.lr"):
        tiny("train.lr=1e30 train.clip_norm=null")
