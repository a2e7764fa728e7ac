"""Heat maps: how much each place in a case adds to a class's score.

The score is a finding's logit, or a class's less the mean of the others'. It is counted from that
of a usual case.
A linear head over pooled places is a sum over those places, so the map is exact, as a class
activation map is (Zhou et al., 2016). What comes from a transformer's class token has no place.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from frugalfed.core.arrays import Floats, Pixels
from frugalfed.core.errors import InputError
from frugalfed.data.frames import CaseFrames
from frugalfed.nn.adapter import Adapted
from frugalfed.nn.gpu import working_on
from frugalfed.nn.models.encoder import Pooled
from frugalfed.nn.models.trunks import Layer
from frugalfed.nn.network import Network
from frugalfed.nn.predict import Predictor, Scored
from frugalfed.targets.answers import answers_of

LEAST_SIDE, MOST_SIDE = 448, 1024  # of the longer side of a picture that is drawn
MOST_OPACITY = 0.6
NO_PLACES = (
    "This model's score is no sum over places in the image, so it has no heat map. "
    "Those of experiment=medical have one, and so has a plain convolutional network whose last "
    "feature map is larger than 1 by 1."
)


@dataclass(frozen=True)
class HeatMap:
    name: str  # of the class
    values: Floats  # over the model's view of the frames, `side_by_side`; above 0 speaks for it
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

        most = max(MOST_SIDE, *self.values.shape)
        zoom = np.clip(max(picture.size), LEAST_SIDE, most) / max(picture.size)
        size = max(1, round(zoom * picture.width)), max(1, round(zoom * picture.height))
        heat = np.asarray(Image.fromarray(self.values).resize(size)).clip(0)
        heat /= heat.max() or 1
        colours = colormaps["turbo"](heat, alpha=MOST_OPACITY * heat**0.5, bytes=True)
        below = picture.convert("RGBA").resize(size)
        return Image.alpha_composite(below, Image.fromarray(colours)).convert("RGB")


def side_by_side(frames: NDArray[Any]) -> NDArray[Any]:
    """[F, size, size, ...] -> [rows * size, columns * size, ...], in the order of reading."""
    columns = math.ceil(math.sqrt(len(frames)))
    blank = np.zeros((-len(frames) % columns, *frames.shape[1:]), frames.dtype)
    rows = np.concatenate([frames, blank]).reshape(-1, columns, *frames.shape[1:])
    return np.concatenate([np.concatenate(row, axis=1) for row in rows])


def heat_maps(model: Predictor, case: CaseFrames, name: str | None = None) -> list[HeatMap]:
    """For the named class, or else for the model's answer: its class, or each of its findings."""
    scored = model.score_cases([case])
    names = _answered(model, scored.raw) if name is None else [name]
    if not names:
        return []
    network = model.network
    scores = [_Score(model, each, case) for each in names]
    with working_on(network.device):
        for at, pixels in enumerate(case.pixels):
            seen = _Pass(network, pixels)
            for score in scores:
                score.add_frame(at, seen, pixels.shape[-1])
    return [score.heat_map(scored) for score in scores]


def _answered(model: Predictor, raw: Floats) -> list[str]:
    (answer,) = answers_of(raw, model.classes, model.decision, target=model.network.target).chosen
    return [model.classes[at] for at in (np.flatnonzero(answer) if answer.ndim else [answer])]


class _Score:
    """One class's score of one case, gathered frame by frame."""

    def __init__(self, model: Predictor, name: str, case: CaseFrames) -> None:
        if isinstance(model.network.head, Adapted):
            raise InputError(NO_PLACES)
        self._name = name
        self._direction, self._usual = _score_of(model, name)
        pooling = model.network.pooling
        self._usual_frame = self._usual.new_zeros(pooling.frame_width)
        self._usual_frame[pooling.averaged] = self._usual[: len(pooling.averaged)]
        # Pooling is linear, so its gradient gives each frame's own weights.
        frames = self._direction.new_zeros(len(case.pixels), pooling.frame_width).requires_grad_()
        with torch.enable_grad():
            score = pooling(frames, pooling.places(case.parts).to(frames.device)) @ self._direction
        (self._of_frames,) = torch.autograd.grad(score, frames)
        self._values: list[Tensor] = []
        self._mapped = 0.0

    def add_frame(self, at: int, seen: "_Pass", size: int) -> None:
        direction = self._of_frames[at]
        maps = seen.contributions(direction, self._usual_frame)
        self._mapped += sum(float(each.sum()) for each in maps)
        self._values.append(torch.stack([_spread(each, size) for each in maps]).sum(dim=0))

    def heat_map(self, scored: Scored) -> HeatMap:
        whole = float((self._usual.new_tensor(scored.features[0]) - self._usual) @ self._direction)
        values = side_by_side(torch.stack(self._values).cpu().numpy())
        unfamiliar = bool(scored.unfamiliar[0])
        return HeatMap(self._name, values, self._mapped, whole - self._mapped, unfamiliar)


class _Pass:
    """One image through a network, keeping what it had last at each place."""

    features: Tensor

    def __init__(self, network: Network, pixels: Pixels) -> None:
        module = network.module
        self._module = module
        self._layers: list[Layer] = []  # of an encoder's trunks
        self._last_map: Tensor | None = None  # of another network: [1, D, side, side]
        if isinstance(module, Pooled):
            trunks = filter(None, (module.trunk, module.beside))
            hooks = [each.register_forward_hook(self._keep_layers) for each in trunks]
        else:
            hooks = [each.register_forward_hook(self._keep_map) for each in module.modules()]
        hooks.append(network.head.register_forward_pre_hook(self._keep_features))
        try:
            with torch.set_grad_enabled(not isinstance(module, Pooled)):
                network.logits(torch.tensor(pixels[None], device=network.device))
        finally:
            for hook in hooks:
                hook.remove()

    def _keep_layers(self, _: nn.Module, __: Any, layers: list[Layer]) -> None:
        self._layers += layers

    def _keep_map(self, _: nn.Module, __: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.ndim == 4 and output.shape[2] > 1:
            self._last_map = output

    def _keep_features(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self.features = inputs[0]

    def contributions(self, direction: Tensor, usual: Tensor) -> list[Tensor]:
        """Maps [side, side] of what each place adds to `(features - usual) @ direction`."""
        if isinstance(self._module, Pooled):
            return self._module.contributions(self._layers, direction, usual)
        return [self._of_last_map(direction, usual)]

    def _of_last_map(self, direction: Tensor, usual: Tensor) -> Tensor:
        """[side, side], of a network that is linear from its last map on."""
        places = self._last_map
        if places is None or places.shape[2] != places.shape[3] or not places.requires_grad:
            raise InputError(NO_PLACES)
        score = self.features[0] @ direction
        (slope,) = torch.autograd.grad(score, places, retain_graph=True)
        found: Tensor = (slope * places).detach().sum(dim=(0, 1))
        if not torch.isclose(found.sum(), score, rtol=1e-3, atol=1e-3):
            raise InputError(NO_PLACES)
        return found - usual @ direction / found.numel()


def _score_of(model: Predictor, name: str) -> tuple[Tensor, Tensor]:
    """The score's weight for each feature, and a usual case's features: both [D]."""
    head = model.network.head
    others = 0.0 if model.saved.blueprint.form.findings else -1 / (len(model.classes) - 1)
    contrast = torch.full([len(model.classes)], others)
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
