from pathlib import Path

import numpy as np
import pytest
from torch import nn

import frugalfed
from frugalfed.nn.build import build_model, encoder_of

CLASSES = ("a", "b", "c")


class Published:
    """A small network whose publisher pushes new weights each time that they are fetched."""

    def __init__(self):
        self.fetched = 0

    def __call__(self, channels, size, classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(size * size, 4), nn.Linear(4, classes))

    def pretrained(self, file, channels, size, classes):
        self.fetched += 1
        model = self(channels, size, classes)
        for tensor in model[1].parameters():
            nn.init.constant_(tensor, self.fetched)
        return model.state_dict()


def settings(frozen=True):
    given = frugalfed.configure("dataset.size=8")
    model = given.model.model_copy(update={"pretrained": True, "frozen": frozen})
    return given.model_copy(update={"model": model})


@pytest.mark.parametrize("frozen", [True, False])
def test_a_run_fetches_its_weights_once(frozen):
    hub = Published()
    first = build_model(settings(frozen), CLASSES, hub)
    first.keep_start(Path("models"))
    again = build_model(settings(frozen), CLASSES, hub, kept=Path("models"))
    assert hub.fetched == 1
    assert again.saved(again.start).sha256 == first.saved(first.start).sha256


def test_the_encoder_that_sites_approve_is_the_one_that_the_run_gets():
    hub = Published()
    approved = encoder_of(settings(), hub, Path("models"))
    model = build_model(settings(), CLASSES, hub, kept=Path("models"))
    assert (hub.fetched, model.encoder.name) == (1, approved)
    unbroken = build_model(settings(), CLASSES, Published())
    np.testing.assert_array_equal(model.start.floats, unbroken.start.floats)


def test_a_run_that_kept_no_start_takes_its_encoder_from_its_first_model():
    hub = Published()
    first = build_model(settings(), CLASSES, hub)
    first.saved(first.network.fresh(5).weights()).write(Path("models/cycle-1.safetensors"))
    again = build_model(settings(), CLASSES, hub, kept=Path("models"))
    assert hub.fetched == 1
    assert again.saved(again.start).sha256 == first.saved(first.start).sha256
