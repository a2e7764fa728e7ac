"""From the features of a case's frames to those of the case."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

MOST_CONTRASTS = 1536  # features beside the mean, since a round's sums grow with their square


class Block(NamedTuple):
    """Features that come from one layer of an encoder."""

    width: int
    pooling: str  # how they sum up the layer's cells
    is_middle: bool = False  # whether the layer is not the last


@dataclass(frozen=True)
class Pooling:
    """The mean of the parts' means, and then how each part but the first differs from that.

    A part that a case lacks differs by nothing. Frames of no named part form one more part, which
    counts only in the mean. ONNX export traces it.
    """

    parts: tuple[str, ...]
    blocks: tuple[Block, ...]  # of a frame's features

    @property
    def frame_width(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def averaged(self) -> list[int]:
        """Which of a frame's features the mean takes. With parts, it leaves room for those."""
        centred = self._features([block.pooling == "centre" for block in self.blocks])
        return centred if centred and self.parts[1:] else list(range(self.frame_width))

    @property
    def contrasted(self) -> list[int]:
        """Which a difference takes. Middle layers keep the shapes that tell two phases apart."""
        wanted = [block.pooling == "centre" and block.is_middle for block in self.blocks]
        features = self._features(wanted) or self.averaged
        return features[:: math.ceil(len(features) * max(1, len(self.parts[1:])) / MOST_CONTRASTS)]

    @property
    def width(self) -> int:
        return len(self.averaged) + len(self.parts[1:]) * len(self.contrasted)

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
        if not self.parts[1:]:
            return mean
        contrasts = ((means - mean) * present)[1:-1, self.contrasted]
        return torch.cat([mean[self.averaged], contrasts.flatten()])

    def _features(self, wanted: list[bool]) -> list[int]:
        pairs = zip(self.blocks, wanted, strict=True)
        each = [is_wanted for block, is_wanted in pairs for _ in range(block.width)]
        return [at for at, is_wanted in enumerate(each) if is_wanted]


class CaseLayer(nn.Linear):
    """The last layer of a model with named parts. It takes a lone frame as a case of no part."""

    def __init__(self, pooling: Pooling, classes: int, bias: bool) -> None:
        super().__init__(pooling.width, classes, bias)
        self._averaged = pooling.averaged

    def forward(self, frames: Tensor) -> Tensor:
        mean = frames[:, self._averaged]
        return self.of_cases(functional.pad(mean, (0, self.in_features - mean.shape[1])))

    def of_cases(self, features: Tensor) -> Tensor:
        return super().forward(features)


def case_logits(head: nn.Linear, features: Tensor) -> Tensor:
    """From pooled features [N, width]."""
    return head.of_cases(features) if isinstance(head, CaseLayer) else head(features)
