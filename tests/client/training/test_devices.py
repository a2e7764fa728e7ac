"""Training in bfloat16, compiled, and on a GPU."""

import pytest
import torch
from kit import local_round, noise, site_data, tiny

from frugalfed import InputError
from frugalfed.client.training.augment import Views
from frugalfed.client.training.local_round import SiteData
from frugalfed.client.training.supervised import Supervised
from frugalfed.client.training.trainer import Trainer, cross_entropy
from frugalfed.nn.image_set import ImageSet

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=needs_gpu)])
@pytest.mark.parametrize("model", ["cnn3", "resnet18"])
def test_bf16_trains_nearly_alike_and_scores_in_float32(device, model):
    data = site_data(32, 0, device)
    plain, rough = (local_round(data, f"model={model}", bf16=flag) for flag in (False, True))
    assert torch.equal(*(each.network.score(data.labelled).probs for each in (plain, rough)))
    exact, near = (Supervised()(each).loss_sum for each in (plain, rough))
    assert exact != near == pytest.approx(exact, rel=0.1)


def test_bf16_is_refused_where_it_would_be_emulated(monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: False)
    with pytest.raises(InputError, match="no bfloat16"):
        tiny("precision=bf16")


@pytest.mark.processes
@pytest.mark.needs("c++")
def test_a_compiled_model_trains_alike():
    def linear(channels, size, classes):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(size * size, classes))

    plain, compiled = (
        tiny(f"strategy=fedavg cycles=1 compile={flag}", model=linear) for flag in (False, True)
    )
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"]
    assert compiled.metrics[-1]["loss"] == pytest.approx(plain.metrics[-1]["loss"], rel=1e-3)


@needs_gpu
@pytest.mark.parametrize("model", ["cnn4", "resnet18"])
def test_no_step_waits_for_the_gpu(model):
    images = ImageSet.on(torch.device("cuda:0"), noise(32, 16))
    data = SiteData(images, torch.arange(32, device="cuda:0") % 3, images)
    local = local_round(data, f"model={model} dataset.size=16 train.batch_size=8")
    loss = cross_entropy(
        local.network, Views.draw(data.labelled, local.settings.augment, local.rng), data.labels
    )
    trainer = Trainer(local.network, local.settings.train, lambda _: 0.1)
    try:
        trainer.epoch(32, loss, local.rng, lambda: torch.cuda.set_sync_debug_mode("error"))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.steps == 4
