"""Heat maps: how much each place in an image adds to a class's score.

The score is the class's logit less the mean of the others', counted from that of a usual image.
A linear head over pooled places is a sum over those places, so the map is exact, as a class
activation map is (Zhou et al., 2016). What comes from a transformer's class token has no place.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from frugalfed.core.arrays import Floats, Pixels
from frugalfed.core.errors import InputError
from frugalfed.data.images import as_png, fit
from frugalfed.nn.gpu import working_on
from frugalfed.nn.models.encoder import Pooled
from frugalfed.nn.network import Network
from frugalfed.nn.predict import Predictor

DRAWN_SIDES = (448, 1024)  # the least and the most for a picture's longer side
MOST_OPACITY = 0.6
NO_PLACES = (
    "This model's score is no sum over places in the image, so it has no heat map. "
    "Those of experiment=medical have one, and so has a plain convolutional network whose last "
    "feature map is larger than 1 by 1."
)


@dataclass(frozen=True)
class HeatMap:
    name: str  # of the class
    values: Floats  # [size, size], over the image as the model sees it; above 0 speaks for it
    mapped: float  # the part of the score that has a place
    unmapped: float  # the rest
    unfamiliar: bool

    @property
    def covered(self) -> float:
        """The share of the score that the map shows."""
        return abs(self.mapped) / (abs(self.mapped) + abs(self.unmapped) or 1)

    def over(self, picture: Image.Image) -> Image.Image:
        """The picture, coloured from blue to red where it speaks for the class."""
        from matplotlib import colormaps  # slow to import

        zoom = np.clip(max(picture.size), *DRAWN_SIDES) / max(picture.size)
        size = max(1, round(zoom * picture.width)), max(1, round(zoom * picture.height))
        heat = np.asarray(Image.fromarray(self.values).resize(size)).clip(0)
        heat /= heat.max() or 1
        colours = colormaps["turbo"](heat, alpha=MOST_OPACITY * heat**0.5, bytes=True)
        below = picture.convert("RGBA").resize(size)
        return Image.alpha_composite(below, Image.fromarray(colours)).convert("RGB")


def explained(
    model: Predictor, picture: Image.Image, name: str | None = None
) -> tuple[bytes, HeatMap]:
    """A PNG of a decoded picture under its heat map, and that map."""
    inputs = model.saved.blueprint.preprocessing
    heat = heat_map(model, fit(picture, inputs.size, inputs.channels), name)
    return as_png(heat.over(picture)), heat


def heat_map(model: Predictor, pixels: Pixels, name: str | None = None) -> HeatMap:
    """Of one image, [channels, size, size], for the named class or else the model's answer."""
    network = model.network
    with working_on(network.device):
        seen = _Pass(network, pixels)
        if name is None:
            raw = network.target.probabilities(seen.logits.detach())
            answer = network.target.decide(raw, model.decision, model.classes)
            (name,) = network.target.names(answer, model.classes)
        direction, usual = _score_of(model, name)
        if isinstance(network.module, Pooled):
            maps = network.module.contributions(seen.places, direction, usual)
        else:
            maps = [seen.contributions(direction, usual)]
    features = seen.features.detach()
    mapped = sum(float(each.sum()) for each in maps)
    unmapped = float((features[0] - usual) @ direction) - mapped
    values = torch.stack([_spread(each, pixels.shape[-1]) for each in maps]).sum(dim=0)
    familiar = model.saved.familiar
    unfamiliar = familiar is not None and familiar.is_unfamiliar(features.cpu().numpy())[0]
    return HeatMap(name, values.cpu().numpy(), mapped, unmapped, bool(unfamiliar))


class _Pass:
    """One image through a network, keeping what it had last at each place."""

    places: Any = None  # the layers of an encoder's trunk, or else the last map [1, D, side, side]
    features: Tensor

    def __init__(self, network: Network, pixels: Pixels) -> None:
        module = network.module
        is_pooled = isinstance(module, Pooled)
        watched = [module.get_submodule("trunk")] if is_pooled else list(module.modules())
        hooks = [each.register_forward_hook(self._keep_places) for each in watched]
        hooks.append(network.head.register_forward_pre_hook(self._keep_features))
        try:
            with torch.set_grad_enabled(not is_pooled):
                self.logits = network.logits(torch.tensor(pixels[None], device=network.device))
        finally:
            for hook in hooks:
                hook.remove()

    def _keep_places(self, _: nn.Module, __: Any, output: Any) -> None:
        is_map = isinstance(output, Tensor) and output.ndim == 4 and output.shape[2] > 1
        if is_map or isinstance(output, list):
            self.places = output

    def _keep_features(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self.features = inputs[0]

    def contributions(self, direction: Tensor, usual: Tensor) -> Tensor:
        """[side, side], of a network that is linear from its last map on."""
        places = self.places
        is_square = isinstance(places, Tensor) and places.shape[2] == places.shape[3]
        if not (is_square and places.requires_grad):
            raise InputError(NO_PLACES)
        score = self.features[0] @ direction
        (slope,) = torch.autograd.grad(score, places)
        found: Tensor = (slope * places).detach().sum(dim=(0, 1))
        if not torch.isclose(found.sum(), score, rtol=1e-3, atol=1e-3):
            raise InputError(NO_PLACES)
        return found - usual @ direction / found.numel()


def _score_of(model: Predictor, name: str) -> tuple[Tensor, Tensor]:
    """The score's weight for each feature, and a usual image's features: both [D]."""
    head = model.network.head
    contrast = torch.full([len(model.classes)], -1 / (len(model.classes) - 1))
    contrast[model.classes.index(name)] = 1
    contrast = contrast.to(head.weight.device)
    direction = contrast @ head.weight.detach()
    if model.saved.familiar is not None:
        return direction, direction.new_tensor(model.saved.familiar.mean)
    # The shortest features for which the score is 0.
    bias = 0 if head.bias is None else contrast @ head.bias.detach()
    return direction, -bias * direction / direction.square().sum().clamp_min(1e-12)


def _spread(cells: Tensor, size: int) -> Tensor:
    """[side, side] -> [size, size], with about the same sum."""
    smooth: Tensor = functional.interpolate(cells[None, None], size, mode="bilinear")[0, 0]
    return smooth * cells.numel() / size**2
