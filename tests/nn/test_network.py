import numpy as np
import pytest
import torch
from kit import config_names, network_for, noise
from torch import nn

import frugalfed
from frugalfed.nn.image_set import ImageSet
from frugalfed.protocol.weights import RunningMean, Weights, mix


def network(*overrides, **options):
    return network_for(frugalfed.configure(*overrides), **options)


def by_size(name):
    return name if name.startswith("cnn") else pytest.param(name, marks=pytest.mark.system)


@pytest.mark.parametrize("name", [by_size(name) for name in config_names("model")])
def test_flat_weights_carry_the_whole_model(name):
    first, second = network(f"model={name}"), network(f"model={name}", seed=1)
    images = ImageSet.on(first.device, noise(4, 16))
    first.module.train()
    first.logits(images.batch(torch.arange(4)))  # moves the batch-norm statistics
    assert not torch.equal(first.score(images).probs, second.score(images).probs)
    second.load(first.weights())
    assert torch.equal(first.score(images).probs, second.score(images).probs)


@pytest.mark.parametrize(
    ("model", "size", "width"),
    [("cnn3", 28, 576), ("cnn4", 28, 64), ("cnn4", 32, 256), ("resnet18", 32, 512)],
)
def test_features_are_what_enters_the_head(model, size, width):
    built = network(f"model={model} dataset.size={size}")
    scores = built.score(ImageSet.on(built.device, noise(200, size)), features=True)
    assert scores.features.shape == (200, width)
    torch.testing.assert_close(built.head(scores.features).softmax(1), scores.probs)


def test_building_a_model_leaves_the_callers_generator_alone():
    before = torch.get_rng_state()
    network()
    assert torch.equal(torch.get_rng_state(), before)


def test_the_digest_covers_tensors_classes_and_preprocessing():
    others = [network("model=cnn4"), network(classes=4), network("dataset.mean=[0.1]")]
    assert network(seed=1).digest == network().digest
    assert len({each.digest for each in [network(), *others]}) == 4


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Flatten(), "must end in"),
        (nn.Linear(5, 7), "3 outputs"),
        (nn.Linear(5, 3), "fails on a batch"),
    ],
)
def test_an_unfit_model_is_refused(module, message):
    with pytest.raises(frugalfed.InputError, match=message):
        network(factory=lambda *_: module).check()


def test_counters_are_copied_and_never_averaged():
    first = Weights(np.float32([0]), np.int64([7]))
    second = Weights(np.float32([4]), np.int64([10]))
    mean = RunningMean()
    mean.add(first, 1)
    mean.add(second, 3)
    assert (mean.mean().floats.tolist(), mean.mean().integers.tolist()) == ([3], [7])
    mixed = mix(first, second, 0.75)
    assert (mixed.floats.tolist(), mixed.integers.tolist()) == ([1], [10])
