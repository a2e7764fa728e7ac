"""Each shortcut against the plain layers: outputs, gradients and batch-norm statistics."""

import numpy as np
import pytest
import torch
import torchvision
from kit import network_for, noise, tiny
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

import frugalfed
from frugalfed.data.dataset import load_dataset
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.models.products import product

CLOSE = {"rtol": 1e-6, "atol": 1e-8}  # in float64, so that rounding cannot hide a mistake


def plain_convnet(model):
    layers = []
    for block in model.features[:-1]:
        conv = nn.Conv2d(block.conv.in_channels, block.conv.out_channels, 3, padding=1)
        layers += [conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU(), nn.MaxPool2d(2)]
    plain = nn.Sequential(*layers, nn.Flatten(), nn.Linear(model.head.in_features, 3))
    plain.load_state_dict(dict(zip(plain.state_dict(), model.state_dict().values(), strict=True)))
    return plain


def built(*overrides):
    """With scales of both signs in batch norm, and biases and statistics that are not trivial."""
    network = network_for(frugalfed.configure(*overrides))
    torch.manual_seed(0)
    for name, tensor in network.module.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(0.5 if "running_var" in name else -1, 1.5)
    return network


def train_then_score(model, images):
    model.double().train()
    logits = model(images)
    functional.cross_entropy(logits, torch.arange(len(images)) % 3).backward()
    return logits, model.eval()(images)


def batch(channels, size):
    images = torch.randn(3, channels, size, size, dtype=torch.float64) + 0.5
    return images.clone(memory_format=torch.channels_last)


@pytest.mark.parametrize("name", ["cnn3", "cnn4"])
@pytest.mark.parametrize(("channels", "size"), [(1, 28), (1, 17), (3, 16)])
def test_convnets(name, channels, size):
    ours = built(f"model={name} dataset.size={size} dataset.channels={channels}").module
    plain, images = plain_convnet(ours), batch(channels, size)
    torch.testing.assert_close(*(train_then_score(m, images) for m in (ours, plain)), **CLOSE)
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (ours, plain)), **CLOSE)
    torch.testing.assert_close(*(list(m.buffers()) for m in (ours, plain)), **CLOSE)


@pytest.mark.parametrize("name", ["cnn3", "cnn4"])
def test_statistics_from_patches_hold_in_float32_on_flat_and_real_images(name):
    ours = built(f"model={name}").module
    plain = plain_convnet(ours)
    digits = load_dataset(frugalfed.configure().dataset, 0).train.images
    for images in (torch.from_numpy(digits[:64]) / 64, torch.full((4, 1, 16, 16), 3.0)):
        torch.testing.assert_close(ours(images), plain(images), rtol=1e-3, atol=1e-3)


def test_equal_patches_in_a_window_do_not_multiply_the_gradient():
    ours = built("model=cnn4 dataset.size=16 dataset.channels=3").module
    plain, images = plain_convnet(ours), batch(3, 16)
    images[..., :9, :] = 0.5
    for model in (ours, plain):
        train_then_score(model, images)
    torch.testing.assert_close(*(next(m.parameters()).grad for m in (ours, plain)), **CLOSE)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_product_and_its_gradients_in_float32(transposed):
    """The other tests are in float64, which oneDNN does not have."""
    torch.manual_seed(0)
    rows, weight, grad = torch.randn(6, 6), torch.randn(6, 6), torch.randn(5, 4)
    given = [(each.T if transposed else each).requires_grad_() for each in (rows, weight)]
    results = [linear(given[0][:5], given[1][:4]) for linear in (product, functional.linear)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each, given, grad) for each in results))


@pytest.mark.parametrize(("channels", "size"), [(3, 32), (1, 28), (1, 8), (3, 40)])
def test_resnet18(channels, size):
    network = built(f"model=resnet18 dataset.size={size} dataset.channels={channels}")
    ours, layout, images = network.module, network.layout, batch(channels, size)
    plain = torchvision.models.resnet18(num_classes=3)
    plain.load_state_dict({n: torch.tensor(a) for n, a in layout.whole(network.weights()).items()})
    margins = {slot.name: slot.margins or (0, 0) for slot in layout.slots}
    torch.testing.assert_close(
        train_then_score(ours, images),
        train_then_score(plain, images.expand(-1, 3, -1, -1)),
        **CLOSE,
    )
    for name, param in ours.named_parameters():
        grad = functional.pad(param.grad, margins[name] * 2) if param.ndim == 4 else param.grad
        torch.testing.assert_close(grad, plain.get_parameter(name).grad, **CLOSE)


def test_unused_taps_stay_off_the_wire():
    small, large = (built(f"model=resnet18 dataset.size={size}") for size in (32, 224))
    assert len(small.weights().floats) < 4.3e6 < 11e6 < len(large.weights().floats)
    again = small.layout.from_whole(small.layout.whole(small.weights()))
    assert np.array_equal(again.floats, small.weights().floats)


@pytest.mark.system
def test_a_saved_resnet18_loads_into_torchvision_and_starts_another_run():
    overrides = ["model=resnet18", "strategy=fedavg", "cycles=1", "rounds=1", "train.epochs=1"]
    result = tiny(*overrides)
    plain = torchvision.models.resnet18(num_classes=10).eval()
    plain.load_state_dict(load_file(result.run_dir / "model.safetensors"))
    grey = torch.randn(2, 1, 8, 8)
    torch.testing.assert_close(result.load_model()(grey), plain(grey.repeat(1, 3, 1, 1)))
    assert tiny(*overrides, f"start_from={result.run_dir}").model_sha256 != result.model_sha256


def test_grey_images_reach_the_model_channels_last():
    network, strides = built(), []
    network.module.features[1].register_forward_pre_hook(
        lambda _, x: strides.append(x[0].stride(1))
    )
    network.score(ImageSet.on(network.device, noise(4, 16)))
    assert strides == [1]
