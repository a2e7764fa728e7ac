"""Whole runs on a stand-in for a GPU, which fails wherever CUDA would refuse a tensor's device."""

import numpy as np
import pytest
import torch
from every_method import DRAW_ON_DEVICE, ON_DEVICES, smallest
from kit import configured, network_for, noise, site_data, tiny
from second_device import DEVICE, aten, second_device

import frugalfed
from frugalfed.client.query import pool
from frugalfed.client.training import supervised
from frugalfed.client.training.trainer import Trainer, cross_entropy
from frugalfed.data.frames import FrameArray
from frugalfed.nn.encoder import Encoder
from frugalfed.nn.image_set import ImageSet

# Their operations have no fixed order on CUDA, whatever cuDNN is told.
UNREPEATABLE = {
    aten._adaptive_avg_pool2d_backward,
    aten.adaptive_max_pool2d_backward,
    aten.grid_sampler_2d_backward,
    aten.nll_loss2d_forward,
    aten.reflection_pad2d_backward,
    aten.upsample_bilinear2d_backward,
}


def on_it(*overrides, **memory):
    with second_device(**memory) as device:
        result = tiny(*overrides, "device=auto")
    assert f"On {DEVICE}" in (result.run_dir / "run.log").read_text()
    return result, device


@pytest.mark.system
@pytest.mark.parametrize(("strategy", "query"), ON_DEVICES)
def test_every_strategy_and_query(strategy, query):
    result, device = on_it(*smallest(strategy, query), "scoring_batch=16")
    assert result.model_sha256
    assert device.ran[aten.convolution.default]
    assert device.drew() == (strategy in DRAW_ON_DEVICE)
    assert not UNREPEATABLE & {op.overloadpacket for op in device.ran}


def test_images_that_have_no_room_on_it_give_the_same_model_which_then_predicts_there():
    overrides = [*smallest("cbafed", "random"), "cycles=1 augment.resize=10"]
    (roomy, _), (full, _) = on_it(*overrides), on_it(*overrides, free=0)
    assert roomy.metrics[-1]["pseudo_labels"]
    assert roomy.model_sha256 == full.model_sha256
    images = noise(3)
    with second_device() as device:
        there = frugalfed.load(full.run_dir).predict(images).probabilities
    assert device.ran
    here = frugalfed.load(full.run_dir, device="cpu").predict(images).probabilities
    np.testing.assert_allclose(there, here, atol=1e-5)


def test_resnet18_takes_a_step():
    settings = configured("model=resnet18 dataset.size=32")
    with second_device() as device:
        network, data = network_for(settings, device=DEVICE), site_data(2, 0, DEVICE)
        pictures = ImageSet.on(DEVICE, noise(2, 32))
        trainer = Trainer(network, settings.train, lambda _: 0.1)
        trainer.epoch(2, cross_entropy(network, pictures, data.labels), np.random.default_rng(0))
        assert float(trainer.loss_sum) > 0
    assert not UNREPEATABLE & {op.overloadpacket for op in device.ran}


def test_an_encoder_gives_the_cpus_features_and_keeps_its_own(tmp_path):
    vit = "model=encoder model.architecture=test_vit model.pretrained=false dataset.size=32"

    def features(**options):
        encoder = Encoder(network_for(configured(vit), scoring_batch=2, **options))
        return encoder.features(
            tmp_path, "name", list("abc"), FrameArray(noise(3, 32)), np.arange(3)
        )

    here = features()
    with second_device() as device:
        np.testing.assert_allclose(features(device=DEVICE), here, atol=1e-4)
    assert device.ran[aten.convolution.default]  # so they were not read from the CPU's cache


def test_a_tensor_left_on_the_cpu_is_caught(monkeypatch):
    def planted(network, images, labels):
        return cross_entropy(network, images, labels.cpu())

    monkeypatch.setattr(supervised, "cross_entropy", planted)
    with pytest.raises(frugalfed.FrugalfedError, match="on the same device"):
        on_it(*smallest("fedavg", "random"))


def test_scores_left_on_the_device_are_caught(monkeypatch):
    monkeypatch.setattr(pool, "_on_cpu", lambda scores: scores)
    with pytest.raises(frugalfed.FrugalfedError, match=r"same device|numpy"):
        on_it(*smallest("fedavg", "badge"))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.ones(2)[there.long()],
        lambda there: torch.zeros(()).add_(there.sum()),
        lambda there: torch.rand(2, device=DEVICE, generator=torch.Generator()),
        lambda there: there.numpy(),
    ],
)
def test_it_refuses_what_cuda_refuses(mistake):
    with second_device():
        there = torch.ones(2, device=DEVICE)
        assert (there[torch.tensor([1])] * torch.tensor(3)).tolist() == [3]
        with pytest.raises((RuntimeError, TypeError), match=r"same device|numpy"):
            mistake(there)
