"""Random crops and flips, a batch at a time on the training device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from frugalfed.core.settings import AugmentSettings
from frugalfed.nn.image_set import ImageSet


@dataclass(frozen=True)
class Views:
    """One random view of each image. Asking for an image again gives the same view."""

    images: ImageSet
    settings: AugmentSettings
    draws: Tensor  # [N, 3]: the crop's top, its left, and 1 if it is flipped

    @classmethod
    def draw(cls, images: ImageSet, settings: AugmentSettings, rng: np.random.Generator) -> "Views":
        size = images.pixels.shape[-1]
        corners = (settings.resize or size) + 2 * settings.padding - size + 1
        corners = max(1, corners)  # features can be longer than `resize`, and are never cropped
        draws = rng.integers([corners, corners, 2 if settings.flip else 1], size=(len(images), 3))
        return cls(images, settings, torch.from_numpy(draws).to(images.device))

    def __len__(self) -> int:
        return len(self.images)

    def subset(self, positions: Tensor) -> "Views":
        return Views(self.images.subset(positions), self.settings, self.draws[positions])

    def batch(self, positions: Tensor) -> Tensor:
        pixels = self.images.batch(positions)
        if self.images.are_features:
            return pixels
        count, channels, size, _ = pixels.shape
        if self.settings.resize is not None:
            pixels = functional.interpolate(pixels.float(), self.settings.resize, mode="bilinear")
        pixels = functional.pad(pixels, [self.settings.padding] * 4)
        top, left, flipped = self.draws[positions].unsqueeze(2).unbind(1)
        steps = torch.arange(size, device=pixels.device)
        columns = left + torch.where(flipped.bool(), size - 1 - steps, steps)
        # One gather over the flattened picture crops and flips the whole batch.
        index = ((top + steps) * pixels.shape[-1]).unsqueeze(2) + columns.unsqueeze(1)
        index = index.view(count, 1, -1).expand(-1, channels, -1)
        return pixels.flatten(2).gather(2, index).view(count, channels, size, size)
