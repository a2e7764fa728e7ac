from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from kit import configured, network_for, noise
from PIL import Image
from sites import cli, read_csv
from torch import nn

from frugalfed import InputError
from frugalfed.data.frames import CaseFrames
from frugalfed.nn.explain import heat_maps
from frugalfed.nn.familiar import Familiar
from frugalfed.nn.model import Model
from frugalfed.nn.models.encoder import Pooled
from frugalfed.nn.models.trunks import Layer
from frugalfed.nn.predict import Predictor


def predictor(factory, classes=2, size=8):
    network = network_for(configured(f"dataset.size={size}"), classes, factory=factory)
    return Predictor(Model(network).saved(network.weights()), factory=factory)


def heat_map(model, pixels, name=None):
    (heat,) = heat_maps(model, CaseFrames.of_image(pixels), name)
    return heat


class Patches(nn.Module):
    """Sixteen patches, each described by its four pixels. The first is also the class token."""

    def forward(self, images):
        cells = nn.functional.unfold(images[:, :1], 2, stride=2).mT
        return [Layer(cells, cells[:, 0])] * 6


class Cells(nn.Module):
    """Four cells, and no class token."""

    def forward(self, images):
        return [Layer(nn.functional.unfold(images[:, :1], 4, stride=4).mT, None)] * 4


def test_a_map_and_the_class_tokens_part_add_up_to_the_score():
    model = predictor(lambda _, size, classes: Pooled(Patches(), size, classes, middle=True))
    images = noise(20)
    scored = model.score(images)
    usual = Familiar.of_moments(scored.features.mean(axis=0), 1)
    model.saved = replace(model.saved, familiar=usual)
    odds = np.log(scored.raw[:, 1] / scored.raw[:, 0])
    heat = heat_map(model, images[0], "1")
    assert heat.values.sum() == pytest.approx(heat.mapped, abs=1e-5)
    assert heat.mapped + heat.unmapped == pytest.approx(odds[0] - odds.mean(), abs=1e-5)
    weights = np.diff(model.network.head.weight.detach(), axis=0)[0]
    by_part = ((scored.features[0] - usual.mean) * weights).reshape(6, 4).sum(axis=1)
    assert heat.unmapped == pytest.approx(by_part[0] + by_part[4], abs=1e-5)  # the class tokens


def test_a_map_covers_the_trunk_beside_too():
    model = predictor(lambda _, size, classes: Pooled(Patches(), size, classes, True, Cells()))
    with torch.no_grad():
        model.network.head.weight[:, :24] = 0  # the first trunk's features
    image = noise(1)
    raw = model.score(image).raw[0]
    heat = heat_map(model, image[0], "1")
    assert heat.mapped == pytest.approx(np.log(raw[1] / raw[0]), abs=1e-5)
    assert heat.covered == pytest.approx(1, abs=1e-3)


def convolutional(*after):
    def build(channels, size, classes):
        pooled = nn.Conv2d(1, 1, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
        return nn.Sequential(*pooled, *after, nn.Linear(1, classes))

    return build


def test_a_convolutional_network_is_hottest_where_it_finds_its_class():
    model = predictor(convolutional())
    with torch.no_grad():
        model.network.module[0].weight.fill_(1)
        model.network.head.weight.copy_(torch.tensor([[-9.0], [9.0]]))
    image = np.zeros((1, 8, 8), np.uint8)
    image[0, 1, 6] = 255
    heat = heat_map(model, image, "1")
    assert np.unravel_index(heat.values.argmax(), (8, 8)) == (1, 6)
    assert heat.covered == pytest.approx(1, abs=1e-4)
    drawn = np.asarray(heat.over(Image.new("L", (80, 40))))
    assert drawn.shape == (224, 448, 3)
    assert drawn[42, 364].any()
    with pytest.raises(InputError, match="no sum over places"):
        heat_map(predictor(convolutional(nn.Sigmoid())), image)


def test_explain_draws_each_image_for_the_class_that_predict_gives():
    predictor(None, classes=3, size=16).saved.write(Path("model"))
    Path("images/inner").mkdir(parents=True)
    Image.fromarray(noise(1, 30)[0, 0]).save("images/inner/one.jpg")
    Path("images/broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    assert "broken.png cannot be read" in cli("explain", "model", "images", "--out", "maps")
    cli("predict", "model", "images", "--out", "out.csv")
    broken, row = read_csv("maps/heat-maps.csv")
    assert (broken["heat_map"], row["class"]) == ("", read_csv("out.csv")[1]["label"])
    assert Image.open(Path("maps", row["heat_map"])).size == (448, 448)
    assert "inside" in cli("explain", "model", "images", "--out", "images/maps", status=2)
    assert "no class" in cli("explain", "model", "images", "--out", "m", "--class", "x", status=2)
