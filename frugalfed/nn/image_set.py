"""Images as uint8 tensors on the training device."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from frugalfed.core.arrays import Inputs, Integers

GPU_MEMORY_SHARE = 0.5  # of what is free; the rest is for the model and its activations


class Images(Protocol):
    def __len__(self) -> int: ...

    def batch(self, positions: Tensor) -> Tensor:
        """[B] positions -> [B, C, H, W] pixels in 0..255, both on the training device."""


@dataclass(frozen=True)
class ImageSet:
    """Some rows of a larger array, which may be memory-mapped and shared with other sites.

    With a frozen model, `pixels` holds each image's features: [N, D].
    """

    pixels: Tensor
    rows: Tensor
    device: torch.device

    @classmethod
    def on(cls, device: torch.device, pixels: Inputs, rows: Integers | None = None) -> "ImageSet":
        rows = np.arange(len(pixels)) if rows is None else rows
        if device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(device)
            if len(rows) * pixels[:1].nbytes < free * GPU_MEMORY_SHARE:
                resident = torch.from_numpy(pixels[rows]).to(device)
                return cls(resident, torch.arange(len(rows), device=device), device)
        writable = pixels if pixels.flags.writeable else pixels.copy()  # torch insists
        return cls(torch.from_numpy(writable), torch.from_numpy(rows), device)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def are_features(self) -> bool:
        return self.pixels.ndim == 2

    def batch(self, positions: Tensor) -> Tensor:
        rows = self.rows[positions.to(self.rows.device)]
        return self.pixels.index_select(0, rows).to(self.device)

    def subset(self, positions: Tensor) -> "ImageSet":
        return ImageSet(self.pixels, self.rows[positions.to(self.rows.device)], self.device)

    def followed_by(self, other: "ImageSet") -> "ImageSet":
        """A copy of both sets' images, in one."""
        parts = [each.batch(torch.arange(len(each))) for each in (self, other)]
        rows = torch.arange(len(self) + len(other), device=self.device)
        return ImageSet(torch.cat(parts), rows, self.device)
