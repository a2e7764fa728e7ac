"""`experiment=medical_tuned`, on a small transformer with random weights."""

from pathlib import Path

import numpy as np
import pytest
from kit import configured, frozen_vit

import frugalfed
from frugalfed import Dataset, InputError
from frugalfed.rounds.training import TrainingRound
from frugalfed.strategies.method import rounds_per_cycle


@pytest.fixture
def encoder():
    return " ".join([*frozen_vit(side=32, patch=8), "model.feature_precision=float32"])


def specks(count, seed):
    """Among patches of any colour, one that is pure red or pure blue: a mean hardly shows it."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    patches = rng.integers(60, 200, (count, 16, 3))
    patches[np.arange(count), rng.integers(16, size=count)] = np.eye(3)[2 * labels] * 255
    return patches.reshape(count, 4, 4, 3).repeat(8, 1).repeat(8, 2).astype(np.uint8), labels


def simulate(*overrides, **parts):
    images, labels = specks(100, 1)
    data = Dataset.from_arrays(*specks(160, 0), test_images=images, test_labels=labels)
    every = "query=none cycles=1 partition.labelled_share=1 partition.sites=2 engine.workers=1"
    return frugalfed.simulate(*overrides, every, dataset=data, progress=False, **parts), data


@pytest.mark.system
def test_the_adapter_learns_what_the_head_cannot_and_the_model_file_holds_both(encoder):
    ridge, _ = simulate("experiment=medical", encoder, "run_dir=ridge")
    words = "experiment=medical_tuned rounds=30 model.adapter=16 strategy.step=0.05"
    tuned, data = simulate(words, encoder, "strategy.adapter_share=0.6 run_dir=tuned")
    assert tuned.accuracy > ridge.accuracy + 0.05
    predicted = frugalfed.load("tuned").predict(list(data.test.images))
    assert np.mean(predicted.probabilities.argmax(axis=1) == data.test.labels) == tuned.accuracy
    assert predicted.unfamiliar.mean() < 0.1


def test_a_run_that_stops_while_the_adapter_trains_ends_with_the_same_model(encoder, monkeypatch):
    words = "experiment=medical_tuned rounds=5 model.adapter=4 strategy.batch=40", encoder
    unbroken, data = simulate(*words, "run_dir=unbroken")
    finish = TrainingRound.finish

    def stopping(training, replies):
        if training._round == 8:
            raise KeyboardInterrupt
        return finish(training, replies)

    with monkeypatch.context() as patch:
        patch.setattr("frugalfed.server.loop.CHECKPOINT_SECONDS", 0)
        patch.setattr(TrainingRound, "finish", stopping)
        with pytest.raises(KeyboardInterrupt):
            simulate(*words, "run_dir=stopped")
    resumed = frugalfed.resume("stopped", dataset=data, progress=False)
    assert "Going on after round 7" in Path("stopped/run.log").read_text()
    assert resumed.model_sha256 == unbroken.model_sha256


def test_no_other_strategy_leaves_an_adapter_untrained():
    with pytest.raises(InputError, match="medical_tuned"):
        rounds_per_cycle(configured("experiment=medical model.adapter=8"))
    with pytest.raises(InputError, match="medical_tuned"):
        rounds_per_cycle(configured("experiment=medical strategy=tuned"))
