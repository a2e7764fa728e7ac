import copy

import numpy as np
import pytest
import torch
from kit import local_round, noise, site_data
from torch.nn import functional

from frugalfed.client.training.augment import Views
from frugalfed.client.training.supervised import Supervised
from frugalfed.client.training.trainer import Trainer, cross_entropy, cut_into_batches
from frugalfed.core.settings import AugmentSettings
from frugalfed.nn.device import CPU
from frugalfed.nn.image_set import ImageSet


@pytest.mark.parametrize(
    ("count", "equal", "sizes"),
    [
        (65, False, [64]),
        (66, False, [64, 2]),
        (65, True, [33, 32]),
        (1, True, []),
        (0, True, []),
        (0, False, []),
    ],
)
def test_batches_of_one_are_skipped(count, equal, sizes):
    assert [len(batch) for batch in cut_into_batches(torch.arange(count), 64, equal)] == sizes


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_steps_match_torchs_own_sgd_across_a_break(momentum):
    local = local_round(site_data(6, 0), f"train.clip_norm=0.5 train.momentum={momentum}")
    network, data = local.network, local.data
    plain = copy.deepcopy(network.module)
    optimiser = torch.optim.SGD(plain.parameters(), 0.1, momentum, weight_decay=5e-4)
    inputs = (data.labelled.batch(torch.arange(6)) / 255 - 0.3) / 0.3
    kept = None
    for _ in range(3):
        trainer = Trainer(network, local.settings.train, lambda _: 0.1, kept)
        trainer.epoch(6, cross_entropy(network, data.labelled, data.labels), local.rng)
        kept = trainer.momentum()
        optimiser.zero_grad()
        functional.cross_entropy(plain(inputs), data.labels).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimiser.step()
    torch.testing.assert_close(network.module.state_dict(), plain.state_dict())


@pytest.mark.parametrize("keep", [True, False])
def test_momentum_is_kept_only_if_asked(keep):
    local = local_round(site_data(6, 0), f"train.keep_momentum={keep}")
    Supervised()(local)
    assert bool(local.state) == keep


def views(**settings):
    pixels = np.concatenate([noise(200, seed=seed) for seed in range(3)], axis=1)
    settings = AugmentSettings(**{"resize": None, "padding": 0, "flip": False} | settings)
    return torch.from_numpy(pixels), Views.draw(
        ImageSet.on(CPU, pixels), settings, np.random.default_rng(0)
    )


@pytest.mark.parametrize("settings", [{"padding": 2}, {"resize": 12}])
def test_a_view_is_a_crop_and_a_flip(settings):
    pixels, drawn = views(flip=True, **settings)
    larger = (
        functional.pad(pixels, [2] * 4)
        if "padding" in settings
        else functional.interpolate(pixels.float(), 12, mode="bilinear")
    )
    for image, view, (top, left, flipped) in zip(
        larger, drawn.batch(torch.arange(200)), drawn.draws, strict=True
    ):
        crop = image[:, top : top + 8, left : left + 8]
        assert torch.equal(view, crop.flip(2) if flipped else crop)
    assert [len(column.unique()) for column in drawn.draws.T] == [5, 5, 2]


def test_a_subset_keeps_its_views():
    _, drawn = views(padding=2, flip=True)
    kept = torch.tensor([7, 3])
    assert torch.equal(drawn.subset(kept).batch(torch.arange(2)), drawn.batch(kept))


def test_no_augmentation_changes_nothing():
    pixels, drawn = views()
    assert torch.equal(drawn.batch(torch.arange(200)), pixels)
