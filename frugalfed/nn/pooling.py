"""From the features of a case's frames to those of the case."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

MOST_CONTRASTS = 1536  # features beside the mean, since a round's sums grow with their square


@dataclass(frozen=True)
class Pooling:
    """The mean of the parts' means, and then how each part but the first differs from that.

    A part that a case lacks differs by nothing. Frames of no named part form one more part, which
    counts only in the mean. ONNX export traces it.
    """

    parts: tuple[str, ...]
    frame_width: int

    @property
    def contrast_width(self) -> int:
        """A difference takes this many of a frame's features: the first."""
        return min(self.frame_width, MOST_CONTRASTS // max(1, len(self.parts) - 1))

    @property
    def width(self) -> int:
        return self.frame_width + len(self.parts[1:]) * self.contrast_width

    def places(self, names: Sequence[str]) -> Tensor:
        """[F]: each frame's position among the parts, or their number if it is of none."""
        known = {name: at for at, name in enumerate(self.parts)}
        return torch.tensor([known.get(name, len(self.parts)) for name in names])

    def __call__(self, features: Tensor, places: Tensor) -> Tensor:
        """One case's: [F, frame_width] and [F] -> [width]."""
        every = torch.arange(len(self.parts) + 1, device=features.device)
        belongs = (every[:, None] == places).to(features.dtype)
        frames = belongs.sum(dim=1, keepdim=True)
        present = frames.clamp_max(1)
        means = belongs @ features / frames.clamp_min(1)
        mean = means.sum(dim=0) / present.sum()
        contrasts = ((means - mean) * present)[1:-1, : self.contrast_width]
        return torch.cat([mean, contrasts.flatten()])


class CaseLayer(nn.Linear):
    """The last layer of a model with named parts. It takes a lone frame as a case of no part."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(functional.pad(features, (0, self.in_features - features.shape[1])))
